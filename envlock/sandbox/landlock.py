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
# Each processor's audit id, and its numbers for socket(), add_key(), request_key() and keyctl().
_REFUSED_CALLS = {
    "x86_64": (0xC000003E, (41, 248, 249, 250)),
    "aarch64": (0xC00000B7, (198, 217, 218, 219)),
    "ppc64le": (0xC0000015, (326, 269, 270, 271)),
}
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
        return sys.platform == "linux" and os.uname().machine in _REFUSED_CALLS and _abi() >= 2

    def wrap(self, jail: "Jail", command: list[str]) -> list[str]:
        from envlock.sandbox.bubblewrap import HOST_FOLDERS
        from envlock.sandbox.jail import gpu_devices

        readable = [*jail.readable.values(), *_SYSTEM, *_ETC, *(HOST_FOLDERS if jail.host else ())]
        writable = [*jail.writable.values(), *_DEVICES, *(gpu_devices() if jail.gpu else ())]
        # CUDA names its threads through /proc. Root could rewrite the kernel's settings there.
        if jail.gpu and os.geteuid() != 0:
            writable.append("/proc")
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
    # Root's powers would let it read any process's variables, whatever Landlock says.
    checked(libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))
    checked(libc.syscall(_RESTRICT, ruleset, 0))
    # Landlock does not cover UDP, named sockets or the user's keyrings, so a seccomp filter refuses those calls.
    processor, calls = _REFUSED_CALLS[os.uname().machine]
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    refuse = (give, 0, 0, 0x00050000 | 101)  # "Network is unreachable".
    program = [
        (load, 0, 0, 4),
        (if_equal, 1, 0, processor),
        refuse,
        (load, 0, 0, 0),
        (if_at_least, 0, 1, 1 << 30),
        refuse,
    ]
    for call in (*calls, _IO_URING_SETUP):
        program += [(if_equal, 0, 1, call), refuse]
    program.append((give, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    checked(libc.prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0))


if __name__ == "__main__":
    import signal

    _confine(*json.loads(sys.argv[1]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])
