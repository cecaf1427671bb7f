"""Facts about this machine. The fast path imports this, so it uses `os` alone."""

import os

_SUBDIRS = {
    ("Linux", "x86_64"): "linux-64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}


def subdir() -> str:
    system = os.uname()
    return _SUBDIRS.get((system.sysname, system.machine), f"{system.sysname.lower()}-{system.machine}")


def name() -> str:
    return os.uname().nodename.replace("/", "_")


def glibc() -> str:
    """The C library's version, or "" where it is not glibc."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    except (ValueError, OSError):
        return ""


def boot() -> str:
    """An id that changes when the machine restarts, or "" where the system has none."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            return file.read().decode().strip()
    except OSError:
        return ""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
