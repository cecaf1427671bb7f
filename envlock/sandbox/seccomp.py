"""A filter for the system calls that Landlock does not cover: those for sockets, and for the user's keyrings."""

import ctypes
import os
import struct
from typing import NamedTuple


class _Processor(NamedTuple):
    """Its audit id, and its numbers for system calls."""

    audit_id: int
    socket: int
    socketpair: int
    connect: int
    seccomp: int
    refused: tuple[int, ...]  # add_key(), request_key(), keyctl(), and socketcall() where there is one.


_PROCESSORS = {
    "x86_64": _Processor(0xC000003E, 41, 53, 42, 317, (248, 249, 250)),
    "aarch64": _Processor(0xC00000B7, 198, 199, 203, 277, (217, 218, 219)),
    "ppc64le": _Processor(0xC0000015, 326, 333, 328, 358, (269, 270, 271, 102)),
}
_IO_URING_SETUP = 425
_X32_CALLS = 1 << 30  # From here up, the same calls have other numbers.
_AF_UNIX = 1
_SOCK_STREAM = 1
_SOCK_SEQPACKET = 5
_SOCKET_TYPE_BITS = 0xF

# Options of prctl() and seccomp().
_SET_SECCOMP = 22
_FILTER_MODE = 2
_SET_FILTER = 1
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5  # Without it, a signal can make a call start again, and so connect twice.


def knows_this_processor() -> bool:
    return os.uname().machine in _PROCESSORS


def install(gpu: bool) -> int | None:
    """Gives the listener, a descriptor on which each connect() waits for an answer.

    An old kernel has none to give, nor does one under a container's own listener. Then connect() is refused.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    processor = _PROCESSORS[os.uname().machine]
    program = _for_kernel(_filter(processor, gpu, has_listener=True))
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        listener: int = libc.syscall(processor.seccomp, _SET_FILTER, flags, ctypes.byref(program))
        if listener >= 0:
            return listener
    program = _for_kernel(_filter(processor, gpu, has_listener=False))
    if libc.prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.byref(program), 0, 0) < 0:
        raise OSError(ctypes.get_errno(), "cannot confine the command")
    return None


class _Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("code", ctypes.c_char_p)]


def _for_kernel(instructions: list[bytes]) -> _Program:
    return _Program(len(instructions), b"".join(instructions))


def _instruction(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    """One instruction of classic BPF. A test may skip the instructions that follow it."""
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)


# BPF's operations.
_LOAD = 0x20
_MASK = 0x54
_IS_EQUAL = 0x15
_IS_AT_LEAST = 0x35
_HAS_BITS = 0x45
_RETURN = 0x06

_LOAD_CALL = _instruction(_LOAD, 0)
_LOAD_AUDIT_ID = _instruction(_LOAD, 4)
_LOAD_FIRST_ARGUMENT = _instruction(_LOAD, 16)
_LOAD_SECOND_ARGUMENT = _instruction(_LOAD, 24)
_ALLOW = _instruction(_RETURN, 0x7FFF0000)
_ASK_LISTENER = _instruction(_RETURN, 0x7FC00000)
_REFUSE = _instruction(_RETURN, 0x00050000 | 101)  # "Network is unreachable".


def _when(test: int, operand: int, verdict: bytes) -> list[bytes]:
    return [_instruction(test, operand, skip_if_false=1), verdict]


def _unless(test: int, operand: int, verdict: bytes) -> list[bytes]:
    return [_instruction(test, operand, skip_if_true=1), verdict]


def _for_call(call: int, rule: list[bytes]) -> list[bytes]:
    """`rule` must end in a verdict. Other calls skip it."""
    return [_instruction(_IS_EQUAL, call, skip_if_false=len(rule)), *rule]


def _only_unix(socket_types: list[int]) -> list[bytes]:
    rule = [_LOAD_FIRST_ARGUMENT, *_unless(_IS_EQUAL, _AF_UNIX, _REFUSE)]
    rule += [_LOAD_SECOND_ARGUMENT, _instruction(_MASK, _SOCKET_TYPE_BITS)]
    for socket_type in socket_types:
        rule += _when(_IS_EQUAL, socket_type, _ALLOW)
    return [*rule, _REFUSE]


def _filter(processor: _Processor, gpu: bool, has_listener: bool) -> list[bytes]:
    socket_types = []
    if has_listener:
        socket_types.append(_SOCK_STREAM)
    if gpu:  # CUDA listens on such a socket. The supervisor connects only streams, so it reaches nothing.
        socket_types.append(_SOCK_SEQPACKET)

    program = [_LOAD_AUDIT_ID, *_unless(_IS_EQUAL, processor.audit_id, _REFUSE)]
    program += [_LOAD_CALL, *_when(_IS_AT_LEAST, _X32_CALLS, _REFUSE)]
    for call in (*processor.refused, _IO_URING_SETUP):
        program += _when(_IS_EQUAL, call, _REFUSE)
    program += _when(_IS_EQUAL, processor.connect, _ASK_LISTENER if has_listener else _REFUSE)
    program += _for_call(processor.socket, _only_unix(socket_types))
    # A datagram socket, even one of a pair, can send to any address with no connect().
    program += _for_call(processor.socketpair, _only_unix([_SOCK_STREAM, _SOCK_SEQPACKET]))
    # With a listener of its own, a command that outlived the supervisor could allow its own connect().
    program += _for_call(processor.seccomp, [_LOAD_SECOND_ARGUMENT, *_when(_HAS_BITS, _NEW_LISTENER, _REFUSE), _ALLOW])
    return [*program, _ALLOW]
