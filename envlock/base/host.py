"""Facts about this machine."""

import os

from envlock.inputs import Recording, machine

_SUBDIRS = {
    ("Linux", "x86_64"): "linux-64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}


def subdir() -> str:
    kernel, processor = machine.system()
    return _SUBDIRS.get((kernel, processor), f"{kernel.lower()}-{processor}")


def name() -> str:
    return machine.host_name()


def glibc() -> str:
    """The C library's version, or "" where it is not glibc."""
    return machine.libc().removeprefix("glibc ")


def boot() -> str:
    """Unrecorded: it says whether the store's objects are on disk, which no result depends on."""
    with Recording(apart=True):
        return machine.boot()


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
