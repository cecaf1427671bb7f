"""Confining with Landlock, which needs no namespace. Run as a script, it confines itself and then execs."""

import ctypes
import json
import os
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from envlock.sandbox.jail import Jail

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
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
_AF_UNIX, _SOCK_SEQPACKET = 1, 5
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/bin/sh", "/bin/bash", "/usr/bin/env", "/proc", "/sys/devices")
_ETC = ("/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm")


def _abi() -> int:
    return int(ctypes.CDLL(None).syscall(_CREATE, None, 0, 1))


class Landlock:
    level, fixes_paths = "landlock", False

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
    _checked(libc.prctl(38, 1, 0, 0, 0))  # No new privileges.
    # Root's powers would let it read any process's variables, whatever Landlock says.
    _checked(libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))
    _checked(libc.syscall(_RESTRICT, ruleset, 0))
    program = _seccomp_filter(_PROCESSORS[os.uname().machine], gpu)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    _checked(libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0))


def _ruleset(libc: ctypes.CDLL, readable: list[str], writable: list[str]) -> int:
    abi = _abi()
    every = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    handled = struct.pack("QQQ", every, 0, 0b11)[: 24 if abi >= 6 else 8]  # From 6: signals and abstract sockets.
    ruleset = _checked(libc.syscall(_CREATE, handled, len(handled), 0))
    for paths, rights in ((readable, _READ), (writable, every)):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            allowed = rights if os.path.isdir(path) else rights & _ON_FILES
            _checked(libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0))
    return ruleset


def _seccomp_filter(processor: _Processor, gpu: bool) -> list[tuple[int, int, int, int]]:
    """Landlock does not cover UDP, named sockets or the user's keyrings, so this refuses those calls.

    A line is an operation, how many lines to skip if it is true and if it is false, and its operand.
    """
    load, mask, if_equal, if_at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    number, audit_id, first_argument, second_argument = 0, 4, 16, 24
    allow = (give, 0, 0, 0x7FFF0000)
    refuse = (give, 0, 0, 0x00050000 | 101)  # "Network is unreachable".
    program = [(load, 0, 0, audit_id), (if_equal, 1, 0, processor.audit_id), refuse]
    program += [(load, 0, 0, number), (if_at_least, 0, 1, 1 << 30), refuse]
    for call in (processor.connect, *processor.refused, _IO_URING_SETUP):
        program += [(if_equal, 0, 1, call), refuse]
    program += [(if_equal, 1, 0, processor.socket), allow]
    if gpu:  # CUDA listens on such a socket. With no connect(), it reaches nothing.
        program += [(load, 0, 0, first_argument), (if_equal, 1, 0, _AF_UNIX), refuse]
        program += [(load, 0, 0, second_argument), (mask, 0, 0, 0xF), (if_equal, 0, 1, _SOCK_SEQPACKET), allow]
    return [*program, refuse]


if __name__ == "__main__":
    import signal

    _confine(*json.loads(sys.argv[1]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
