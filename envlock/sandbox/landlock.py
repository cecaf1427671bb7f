"""Confining with Landlock, which needs no namespace."""

import os
import sys

from envlock.sandbox import restrict, seccomp
from envlock.sandbox.jail import Jail, supervised

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/bin/sh", "/bin/bash", "/usr/bin/env", "/proc", "/sys/devices")
_ETC = ("/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm")


class Landlock:
    level = "landlock"
    fixes_paths = False

    def works(self) -> bool:
        # Under version 1 a file cannot move between folders, which builds need.
        return sys.platform == "linux" and seccomp.knows_this_processor() and restrict.abi() >= 2

    def wrap(self, jail: Jail, command: list[str]) -> list[str]:
        readable = [*jail.readable.values(), *_SYSTEM, *_ETC, *jail.host_folders()]
        writable = [*jail.writable.values(), *_DEVICES, *jail.gpu_devices()]
        if jail.gpu:
            readable.append("/sys")
        if jail.gpu and _is_proc_safe_to_write():
            writable.append("/proc")  # CUDA names its threads there, and fails if it cannot.
        own_folders = list(jail.writable.values())
        return supervised(command, restrict.Rules(readable, writable, own_folders, jail.gpu))


def _is_proc_safe_to_write() -> bool:
    """Root could change the kernel's settings there, unless they are mounted read-only, as in a container."""
    return not any(os.access(path, os.W_OK) for path in ("/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger"))
