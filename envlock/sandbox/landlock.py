"""Confining with Landlock, which needs no namespace. Run as a script, it confines itself and then execs."""

import ctypes
import json
import os
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from envlock.sandbox.jail import Jail

# Landlock's system calls.
_CREATE = 444
_ADD_RULE = 445
_RESTRICT = 446

# Options of prctl().
_SET_SECCOMP = 22
_SET_NO_NEW_PRIVILEGES = 38

_SECCOMP_FILTER_MODE = 2
_CAPABILITIES_VERSION = 0x20080522
_ASK_VERSION = 1
_PATH_RULE = 1
_SCOPES = 0b11  # Signals and abstract sockets.
_READ = 0b1101  # Execute, read a file, read a folder.
_ON_FILES = 0b1100_0000_0000_0111  # The rights that a rule on a single file may name.
_RIGHTS_BY_ABI = {2: 14, 3: 15, 4: 15}  # Later versions have 16.


class _Processor(NamedTuple):
    """Its audit id, and its numbers for system calls."""

    audit_id: int
    socket: int
    connect: int
    refused: tuple[int, ...]  # add_key(), request_key(), keyctl(), and socketcall() where there is one.


_PROCESSORS = {
    "x86_64": _Processor(0xC000003E, 41, 42, (248, 249, 250)),
    "aarch64": _Processor(0xC00000B7, 198, 203, (217, 218, 219)),
    "ppc64le": _Processor(0xC0000015, 326, 328, (269, 270, 271, 102)),
}
_IO_URING_SETUP = 425
_X32_CALLS = 1 << 30  # From here up, the same calls have other numbers.
_AF_UNIX = 1
_SOCK_SEQPACKET = 5
_SOCKET_TYPE_BITS = 0xF
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/bin/sh", "/bin/bash", "/usr/bin/env", "/proc", "/sys/devices")
_ETC = ("/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm")


def _abi() -> int:
    return int(ctypes.CDLL(None).syscall(_CREATE, None, 0, _ASK_VERSION))


class Landlock:
    level = "landlock"
    fixes_paths = False

    def works(self) -> bool:
        # Under version 1 a file cannot move between folders, which builds need.
        return sys.platform == "linux" and os.uname().machine in _PROCESSORS and _abi() >= 2

    def wrap(self, jail: "Jail", command: list[str]) -> list[str]:
        readable = [*jail.readable.values(), *_SYSTEM, *_ETC, *jail.host_folders()]
        writable = [*jail.writable.values(), *_DEVICES, *jail.gpu_devices()]
        if jail.gpu:
            readable.append("/sys")
        if jail.gpu and _is_proc_safe_to_write():
            writable.append("/proc")  # CUDA names its threads there, and fails if it cannot.
        return [sys.executable, "-I", "-S", __file__, json.dumps([readable, writable, jail.gpu]), *command]


def _is_proc_safe_to_write() -> bool:
    """Root could change the kernel's settings there, unless they are mounted read-only, as in a container."""
    return not any(os.access(path, os.W_OK) for path in ("/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger"))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "cannot confine the command")
    return result


def _confine(readable: list[str], writable: list[str], gpu: bool) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    ruleset = _ruleset(libc, readable, writable)
    _checked(libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    # Root's powers would let it read any process's variables, whatever Landlock says.
    _checked(libc.capset(struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24)))
    _checked(libc.syscall(_RESTRICT, ruleset, 0))
    program = _seccomp_filter(_PROCESSORS[os.uname().machine], gpu)
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _checked(libc.prctl(_SET_SECCOMP, _SECCOMP_FILTER_MODE, header, 0, 0))


def _ruleset(libc: ctypes.CDLL, readable: list[str], writable: list[str]) -> int:
    abi = _abi()
    every = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    handled = struct.pack("Q", every)
    if abi >= 6:
        handled += struct.pack("QQ", 0, _SCOPES)  # The first is for TCP, which the seccomp filter covers.
    ruleset = _checked(libc.syscall(_CREATE, handled, len(handled), 0))
    for paths, rights in ((readable, _READ), (writable, every)):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            allowed = rights if os.path.isdir(path) else rights & _ON_FILES
            _checked(libc.syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", allowed, descriptor), 0))
    return ruleset


def _instruction(operation: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    """One instruction of classic BPF. A test may skip the instructions that follow it."""
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)


# BPF's operations.
_LOAD = 0x20
_MASK = 0x54
_IS_EQUAL = 0x15
_IS_AT_LEAST = 0x35
_RETURN = 0x06

_LOAD_CALL = _instruction(_LOAD, 0)
_LOAD_AUDIT_ID = _instruction(_LOAD, 4)
_LOAD_FIRST_ARGUMENT = _instruction(_LOAD, 16)
_LOAD_SECOND_ARGUMENT = _instruction(_LOAD, 24)
_ALLOW = _instruction(_RETURN, 0x7FFF0000)
_REFUSE = _instruction(_RETURN, 0x00050000 | 101)  # "Network is unreachable".


def _when(test: int, operand: int, verdict: bytes) -> list[bytes]:
    return [_instruction(test, operand, skip_if_false=1), verdict]


def _unless(test: int, operand: int, verdict: bytes) -> list[bytes]:
    return [_instruction(test, operand, skip_if_true=1), verdict]


def _seccomp_filter(processor: _Processor, gpu: bool) -> list[bytes]:
    """Landlock does not cover UDP, named sockets or the user's keyrings, so this refuses those calls."""
    program = [_LOAD_AUDIT_ID, *_unless(_IS_EQUAL, processor.audit_id, _REFUSE)]
    program += [_LOAD_CALL, *_when(_IS_AT_LEAST, _X32_CALLS, _REFUSE)]
    for call in (processor.connect, *processor.refused, _IO_URING_SETUP):
        program += _when(_IS_EQUAL, call, _REFUSE)
    program += _unless(_IS_EQUAL, processor.socket, _ALLOW)
    if gpu:  # CUDA listens on such a socket. With no connect(), it reaches nothing.
        program += [_LOAD_FIRST_ARGUMENT, *_unless(_IS_EQUAL, _AF_UNIX, _REFUSE)]
        program += [_LOAD_SECOND_ARGUMENT, _instruction(_MASK, _SOCKET_TYPE_BITS)]
        program += _when(_IS_EQUAL, _SOCK_SEQPACKET, _ALLOW)
    return [*program, _REFUSE]


if __name__ == "__main__":
    import signal

    _confine(*json.loads(sys.argv[1]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
