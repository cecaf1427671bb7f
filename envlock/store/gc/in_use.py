"""Environments that gc must keep though no project may link to them: those in use, here or on another host."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from envlock.base import host
from envlock.store.gc.roots import entry_marks
from envlock.store.leases import LATELY_SECONDS
from envlock.store.store import ObjectKind, Store


def environments_in_use(store: Store) -> set[str]:
    return {*_used_by_programs(store), *_entered_lately_elsewhere(store)}


def _used_by_programs(store: Store) -> Iterator[str]:
    inside = f"{store.path(ObjectKind.ENVIRONMENT)}/"
    for path in _paths_of_programs():
        if path and path.startswith(inside):
            key = path.removeprefix(inside).partition("/")[0]
            yield ObjectKind.ENVIRONMENT.named(key)


def _paths_of_programs() -> Iterator[str | None]:
    """Every path by which a running program may depend on an environment. What cannot be read is None."""
    import psutil  # It is slow to import, and the other `store` commands do without.

    for process in psutil.process_iter(["environ", "exe", "cwd", "cmdline"]):
        facts = process.info
        if facts["environ"]:
            yield facts["environ"].get("CONDA_PREFIX")
        yield facts["exe"]
        yield facts["cwd"]
        if facts["cmdline"]:
            yield facts["cmdline"][0]
        yield from _open_files(process.pid)


def _open_files(process: int) -> Iterator[str]:
    """A shell keeps its script open, whatever link led to it. psutil's list would stat each, and can hang on NFS."""
    with suppress(OSError):
        for name in os.listdir(f"/proc/{process}/fd"):
            with suppress(OSError):
                yield os.readlink(f"/proc/{process}/fd/{name}")


def _entered_lately_elsewhere(store: Store) -> Iterator[str]:
    for name in store.objects(ObjectKind.ENVIRONMENT):
        for mark in entry_marks(store, name):
            with suppress(FileNotFoundError):
                if mark.name != host.name() and time.time() - mark.stat().st_mtime < LATELY_SECONDS:
                    yield name
