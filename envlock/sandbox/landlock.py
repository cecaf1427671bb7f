"""Confining with Landlock, which needs no namespace. Run as a script, it confines itself and then execs."""

import ctypes
import json
import os
import struct
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envlock.sandbox.jail import Jail

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_READ = 0b1101  # Execute, read a file, read a folder.
_ON_FILES = 0b1100_0000_0000_0111  # The rights that a rule on a single file may name.
_RIGHTS_BY_ABI = {2: 14, 3: 15, 4: 15}  # Later versions have 16.
# Each processor's audit id, and its number for socket().
_SOCKET_CALL = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198), "ppc64le": (0xC0000015, 326)}
_IO_URING_SETUP = 425
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/bin/sh", "/bin/bash", "/usr/bin/env", "/proc", "/sys/devices")
_ETC = ("/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm")


def _abi() -> int:
    return int(ctypes.CDLL(None).syscall(_CREATE, None, 0, 1))


class Landlock:
    level, fixes_paths = "landlock", False

    def works(self) -> bool:
        # Under version 1 a file cannot move between folders, which builds need.
        return sys.platform == "linux" and os.uname().machine in _SOCKET_CALL and _abi() >= 2

    def wrap(self, jail: "Jail", command: list[str]) -> list[str]:
        from envlock.sandbox.bubblewrap import HOST_FOLDERS
        from envlock.sandbox.jail import gpu_devices

        readable = [*jail.readable.values(), *_SYSTEM, *_ETC, *(HOST_FOLDERS if jail.host else ())]
        writable = [*jail.writable.values(), *_DEVICES, *([*gpu_devices(), "/proc"] if jail.gpu else ())]
        return [sys.executable, "-I", "-S", __file__, json.dumps([readable + ["/sys"] * jail.gpu, writable]), *command]


def _confine(readable: list[str], writable: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), "cannot confine the command")
        return result

    abi = _abi()
    every = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    handled = struct.pack("QQQ", every, 0, 0b11)[: 24 if abi >= 6 else 8]  # From 6: signals and abstract sockets.
    ruleset = checked(libc.syscall(_CREATE, handled, len(handled), 0))
    for paths, rights in ((readable, _READ), (writable, every)):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            allowed = rights if os.path.isdir(path) else rights & _ON_FILES
            checked(libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0))
    checked(libc.prctl(38, 1, 0, 0, 0))  # No new privileges.
    libc.prctl(1, 9, 0, 0, 0)  # Be killed with the parent.
    checked(libc.syscall(_RESTRICT, ruleset, 0))
    # Landlock does not cover UDP or named sockets, so a seccomp filter refuses all sockets.
    processor, socket_call = _SOCKET_CALL[os.uname().machine]
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    program = [
        (load, 0, 0, 4), (if_equal, 0, 5, processor), (load, 0, 0, 0), (if_at_least, 3, 0, 1 << 30),
        (if_equal, 2, 0, socket_call), (if_equal, 1, 0, _IO_URING_SETUP), (give, 0, 0, 0x7FFF0000),
        (give, 0, 0, 0x00050000 | 101),  # "Network is unreachable".
    ]  # fmt: skip
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    checked(libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0))


if __name__ == "__main__":
    import signal

    _confine(*json.loads(sys.argv[1]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
