"""Measuring the store, and removing what nothing uses."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base import workers
from envlock.base.files import remove
from envlock.inputs.selection import EDITABLES
from envlock.store import leases, records
from envlock.store.downloads import kept_for_good
from envlock.store.gc.in_use import environments_in_use
from envlock.store.gc.roots import GRACE_DAYS, Roots, read_roots
from envlock.store.store import KINDS, Store, is_disk_full

# What can be fetched or worked out again, and goes once it is old.
CACHES = ("index", "memos", "logs", "failed", "partial", "traces", "compiled")


class Rules(msgspec.Struct, frozen=True):
    grace_days: float = GRACE_DAYS
    added: bool = False  # Also let go of what `store add` and `unpack` brought.


class Collection(msgspec.Struct):
    objects: list[str]
    bytes: int


class Garbage(NamedTuple):
    objects: list[str]
    leftovers: list[str]  # Lapsed roots, dead commands' folders, old caches, and marks that hold nothing.
    roots: Roots  # As they were read to find it.

    @property
    def names(self) -> list[str]:
        return self.objects + self.leftovers


def disk_usage(paths: Iterable[Path], freed: bool = False) -> int:
    """Bytes on disk, a hard-linked file once. With `freed`, only files that have no other link."""
    times_seen: dict[int, int] = {}  # By inode.
    total = 0
    waiting = [str(path) for path in paths]
    while waiting:
        path = waiting.pop()
        with suppress(FileNotFoundError, PermissionError):
            found = os.lstat(path)
            is_folder = stat.S_ISDIR(found.st_mode)
            seen = times_seen.get(found.st_ino, 0) + 1
            times_seen[found.st_ino] = seen
            # A file is freed only with the last of its links.
            counts_at = found.st_nlink if freed and not is_folder else 1
            if seen == counts_at:
                total += found.st_blocks * 512
            if is_folder:
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
    return total


def collect(store: Store, rules: Rules) -> Collection:
    try:
        return _sweep(store, rules)
    except OSError as error:
        if not is_disk_full(error):
            raise
    # Sweeping needs a few inodes of its own. These can go at any time, with no announcement.
    for name in (*_dead_leases(store), "memos", "index"):
        remove(store.path(name))
    return _sweep(store, rules)


def _sweep(store: Store, rules: Rules) -> Collection:
    with store.scratch() as bin_folder:
        bin_folder.mkdir()
        garbage = _retire_garbage(store, rules, bin_folder)
        for name in garbage.roots.current:  # If its disk is away next time, the grace period starts from now.
            with suppress(OSError):
                os.utime(store.path(name))
        # Out of sight, it can be deleted while others go on.
        size = disk_usage(bin_folder.iterdir(), freed=True)
        workers.in_threads(remove, bin_folder.iterdir(), limit=4)
    return Collection(garbage.objects, size)


def _retire_garbage(store: Store, rules: Rules, bin_folder: Path) -> Garbage:
    """Other commands wait while this runs."""
    with store.lease().sweeping() as marker:
        garbage = find_garbage(store, rules)
        for number, name in enumerate(garbage.names):
            store.retire(name, bin_folder / str(number))
            if number % 100 == 0:
                marker.touch()  # So that they go on waiting.
    return garbage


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


def find_garbage(store: Store, rules: Rules) -> Garbage:
    # In the order in which a command passes its claim on: lease, project link, running program.
    live = leases.held_objects(store.path("work"))
    roots = read_roots(store, rules.grace_days)
    for root in roots.holding():
        live.update(root.objects)
    live.update(environments_in_use(store))
    if not rules.added:
        live.update(kept_for_good(store).values())
    live = with_refs(store, live)

    objects = _contents(store, (*KINDS, EDITABLES))
    old_caches = [name for name in _contents(store, CACHES) if _is_old(store.path(name))]
    idle_marks = [mark for mark, name in kept_for_good(store).items() if name not in live]
    leftovers = [*roots.lapsed, *_dead_leases(store), *old_caches, *idle_marks]
    return Garbage(
        objects=[name for name in objects if name not in live],
        leftovers=[name for name in leftovers if name not in live],
        roots=roots,
    )


def _contents(store: Store, folders: Iterable[str]) -> list[str]:
    return [name for folder in folders for name in store.objects(folder)]


def _dead_leases(store: Store) -> list[str]:
    return [name for name in store.objects("work") if not leases.is_alive(store.path(name))]


def _is_old(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime > leases.LATELY_SECONDS
    return False
