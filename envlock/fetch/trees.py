"""Trees: archives unpacked once, read-only, with a listing."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base import report, workers
from envlock.base.files import write_atomic
from envlock.context import Context
from envlock.store import records
from envlock.store.contents import has_content
from envlock.store.downloads import Artifact
from envlock.store.location import LAST_EDIT
from envlock.store.store import Store

_RENEWAL_SECONDS = 24 * 3600

# Fills and records the staged folder from the download. It runs in a worker process.
Unpacker = Callable[[Path, Path, Artifact], None]
Fetcher = Callable[[report.Advance], Path]


class Wanted(msgspec.Struct, frozen=True):
    """A tree, and how to make it if the store lacks it."""

    name: str
    artifact: Artifact
    fetch: Fetcher
    unpack: Unpacker


def ensure_trees(context: Context, wanted: Sequence[Wanted]) -> None:
    """Have each tree present and unedited, fetching and unpacking side by side."""
    store = context.store
    store.hold(name for tree in wanted for name in (tree.name, tree.artifact.download))
    missing = _missing(store, wanted)
    if not missing:
        return
    store.lease()  # A store that cannot be written to fails here, before any progress is shown.
    # The largest go first, so that none is left to finish alone.
    missing.sort(key=_size, reverse=True)
    total = sum(map(_size, missing))
    with report.listener().progress(_activity(store, missing), total) as advance:
        workers.in_threads(lambda tree: _make(context, tree, advance), missing, context.settings.network.connections)


def _size(tree: Wanted) -> int:
    return tree.artifact.size or 0


def _missing(store: Store, wanted: Sequence[Wanted]) -> list[Wanted]:
    """Those that are absent or were edited."""
    present = [tree.name for tree in wanted if store.path(tree.name).exists()]
    verdicts = workers.in_processes(_is_whole_and_renewed, [store.path(name) for name in present])
    whole = {name for name, is_whole in zip(present, verdicts, strict=True) if is_whole}
    return [tree for tree in wanted if tree.name not in whole]


def _activity(store: Store, missing: list[Wanted]) -> str:
    are_downloaded = all(store.path(tree.artifact.download).exists() for tree in missing)
    verb = "unpacking" if are_downloaded else "fetching"
    what = missing[0].artifact.filename if len(missing) == 1 else f"{len(missing)} packages"
    return f"{verb} {what}"


def _is_whole_and_renewed(tree: Path) -> bool:
    if not records.is_whole(tree):
        return False
    with suppress(OSError):
        _renew(tree)
    return True


def _renew(tree: Path) -> None:
    """A new environment shares a tree's files, and must not look long unread to a scratch purge."""
    listing = tree / records.RECORD_FOLDER / "listing"
    if time.time() - listing.stat().st_mtime <= _RENEWAL_SECONDS:
        return
    for entry in records.read_listing(tree):
        if entry.kind in ("file", "program"):
            path = f"{tree}/files/{entry.path}"
            os.utime(path, ns=(time.time_ns(), os.stat(path).st_mtime_ns))
    os.utime(listing)


def _make(context: Context, tree: Wanted, advance: report.Advance) -> None:
    store = context.store
    with store.lock(tree.name):
        is_there = store.path(tree.name).exists()
        if is_there and records.is_whole(store.path(tree.name)):
            return  # Another process has just made it.
        packed = tree.fetch(advance)
        with store.scratch() as staged:
            workers.in_process(tree.unpack, packed, staged, tree.artifact)
            if is_there:
                report.warn(f"the store's copy of {tree.artifact.filename} was changed; it is unpacked again")
                store.discard(tree.name)
                write_atomic(store.path(LAST_EDIT), os.urandom(8).hex().encode(), durable=False)
            store.publish(staged, tree.name)


def obtain_content(context: Context, content: str) -> bool:
    """Whether a content tree is in the store, once the caches have been asked for it."""
    if has_content(context.store, content):
        return True
    caches = context.substitutes
    return caches is not None and caches.get_tree(content)
