"""Putting this process, and all that it starts, under Landlock."""

import ctypes
import os
import struct
from typing import NamedTuple

# Landlock's system calls.
_CREATE = 444
_ADD_RULE = 445
_RESTRICT = 446

_SET_NO_NEW_PRIVILEGES = 38  # An option of prctl().
_CAPABILITIES_VERSION = 0x20080522
_ASK_VERSION = 1
_PATH_RULE = 1
_SCOPES = 0b11  # Signals and abstract sockets.
_READ = 0b1101  # Execute, read a file, read a folder.
_ON_FILES = 0b1100_0000_0000_0111  # The rights that a rule on a single file may name.
_RIGHTS_BY_ABI = {2: 14, 3: 15, 4: 15}  # Later versions have 16.


class Rules(NamedTuple):
    readable: list[str]
    writable: list[str]
    own_folders: list[str]  # The writable folders that no other program shares, as /dev/shm is shared.
    gpu: bool


def abi() -> int:
    return int(ctypes.CDLL(None).syscall(_CREATE, None, 0, _ASK_VERSION))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "cannot confine the command")
    return result


def apply(rules: Rules) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    ruleset = _ruleset(libc, rules.readable, rules.writable)
    _checked(libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
    # Root's powers would let it read any process's variables, whatever Landlock says.
    _checked(libc.capset(struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24)))
    _checked(libc.syscall(_RESTRICT, ruleset, 0))


def _ruleset(libc: ctypes.CDLL, readable: list[str], writable: list[str]) -> int:
    version = abi()
    every = (1 << _RIGHTS_BY_ABI.get(version, 16)) - 1
    handled = struct.pack("Q", every)
    if version >= 6:
        handled += struct.pack("QQ", 0, _SCOPES)  # The first is for TCP, which the seccomp filter covers.
    ruleset = _checked(libc.syscall(_CREATE, handled, len(handled), 0))
    for paths, rights in ((readable, _READ), (writable, every)):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            allowed = rights if os.path.isdir(path) else rights & _ON_FILES
            _checked(libc.syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", allowed, descriptor), 0))
    return ruleset
