"""Measuring the store, and removing what nothing uses."""

import errno
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base import workers
from envlock.base.files import remove
from envlock.inputs.selection import EDITABLES
from envlock.store import leases, records
from envlock.store.gc.roots import GRACE_DAYS, Roots, environments_in_use, read_roots
from envlock.store.store import KINDS, Store

# What can be fetched or worked out again, and goes once it is old.
CACHES = ("index", "memos", "logs", "failed", "partial", "traces")


class Rules(msgspec.Struct, frozen=True):
    grace_days: float = GRACE_DAYS
    added: bool = False  # Also let go of what `store add` and `unpack` brought.


class Collection(msgspec.Struct):
    objects: list[str]
    bytes: int


def disk_usage(paths: Iterable[Path], freed: bool = False) -> int:
    """Bytes on disk, a hard-linked file once. With `freed`, only files that have no other link."""
    seen: dict[int, int] = {}
    total = 0
    waiting = [str(path) for path in paths]
    while waiting:
        path = waiting.pop()
        with suppress(FileNotFoundError, PermissionError):
            stat = os.lstat(path)
            is_folder = stat.st_mode & 0o170000 == 0o040000
            count = seen[stat.st_ino] = seen.get(stat.st_ino, 0) + 1
            if count == (stat.st_nlink if freed and not is_folder else 1):
                total += stat.st_blocks * 512
            if is_folder:
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return total


def collect(store: Store, rules: Rules) -> Collection:
    try:
        return _sweep(store, rules)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
    # Sweeping needs a few inodes of its own. These can go at any time, with no announcement.
    dead = [name for name in store.objects("work") if not leases.is_alive(store.path(name))]
    for name in (*dead, "memos", "index"):
        remove(store.path(name))
    return _sweep(store, rules)


def _sweep(store: Store, rules: Rules) -> Collection:
    with store.scratch() as bin_folder:
        bin_folder.mkdir()
        with store.lease().sweeping() as marker:
            names, roots = garbage(store, rules)
            for number, name in enumerate(names):
                store.retire(name, bin_folder / str(number))
                if number % 100 == 0:
                    marker.touch()
        for name in roots.current:  # If its disk is away next time, the grace period starts from now.
            with suppress(OSError):
                os.utime(store.path(name))
        # Out of sight, it can be deleted while others go on.
        size = disk_usage(bin_folder.iterdir(), freed=True)
        workers.in_threads(remove, bin_folder.iterdir(), 4)
    return Collection(only_objects(names), size)


def only_objects(names: list[str]) -> list[str]:
    return [name for name in names if name.startswith((*KINDS, EDITABLES))]


def with_refs(store: Store, names: Iterable[str]) -> set[str]:
    """The objects, and all that they keep."""
    found = set(names)
    waiting = list(found)
    while waiting:
        with suppress(records.Unreadable):
            refs = set(records.read_record(store.path(waiting.pop())).refs) - found
            found |= refs
            waiting += refs
    return found


def garbage(store: Store, rules: Rules) -> tuple[list[str], Roots]:
    # In the order in which a command passes its claim on: lease, project link, running program.
    live = leases.held_objects(store.path("work"))
    roots = read_roots(store, rules.grace_days)
    live.update(name for root in roots.holding() for name in root.objects)
    live.update(environments_in_use(store))
    live.update(_marked(name) for name in store.objects("added") if not rules.added)
    live = with_refs(store, live)
    names = [name for kind in (*KINDS, EDITABLES) for name in store.objects(kind)]
    names += roots.lapsed
    names += [name for name in store.objects("work") if not leases.is_alive(store.path(name))]
    names += [name for kind in CACHES for name in store.objects(kind) if _is_old(store.path(name))]
    names += [name for name in store.objects("added") if _marked(name) not in live]
    return [name for name in names if name not in live], roots


def _marked(mark: str) -> str:
    return mark.removeprefix("added/").replace("+", "/")


def _is_old(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime > leases.LATELY_SECONDS
    return False
