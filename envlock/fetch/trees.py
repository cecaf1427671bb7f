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

_RENEWAL_SECONDS = 24 * 3600

# Fills and records the staged folder from the download. It runs in a worker process.
Unpacker = Callable[[Path, Path, Artifact], None]
Fetcher = Callable[[report.Advance], Path]


class Wanted(msgspec.Struct, frozen=True):
    name: str
    artifact: Artifact
    fetch: Fetcher
    unpack: Unpacker


def ensure_trees(context: Context, wanted: Sequence[Wanted]) -> None:
    """Have each tree present and unedited, fetching and unpacking side by side."""
    store = context.store
    store.hold(name for tree in wanted for name in (tree.name, tree.artifact.download))
    present = [tree.name for tree in wanted if store.path(tree.name).exists()]
    whole = workers.in_processes(_is_whole_and_renewed, [store.path(name) for name in present])
    good = {name for name, verdict in zip(present, whole, strict=True) if verdict}
    # The largest go first, so that none is left to finish alone.
    missing = sorted((tree for tree in wanted if tree.name not in good), key=lambda t: -(t.artifact.size or 0))
    if not missing:
        return
    store.lease()
    here = all(store.path(tree.artifact.download).exists() for tree in missing)
    total = sum(tree.artifact.size or 0 for tree in missing)
    what = missing[0].artifact.filename if len(missing) == 1 else f"{len(missing)} packages"
    with report.listener().progress(f"{'unpacking' if here else 'fetching'} {what}", total) as advance:
        workers.in_threads(lambda tree: _make(context, tree, advance), missing, context.settings.network.connections)


def _is_whole_and_renewed(tree: Path) -> bool:
    """A new environment shares a tree's files, and must not look long unread to a scratch purge."""
    if not records.is_whole(tree):
        return False
    listing, now = tree / records.RECORD_FOLDER / "listing", time.time()
    with suppress(OSError):
        if now - listing.stat().st_mtime > _RENEWAL_SECONDS:
            for entry in records.read_listing(tree):
                if entry.kind in ("file", "program"):
                    path = f"{tree}/files/{entry.path}"
                    os.utime(path, ns=(time.time_ns(), os.stat(path).st_mtime_ns))
            os.utime(listing)
    return True


def _make(context: Context, tree: Wanted, advance: report.Advance) -> None:
    store = context.store
    with store.lock(tree.name):
        edited = store.path(tree.name).exists()
        if edited and records.is_whole(store.path(tree.name)):
            return
        packed = tree.fetch(advance)
        with store.scratch() as staged:
            workers.in_process(tree.unpack, packed, staged, tree.artifact)
            if edited:
                report.warn(f"the store's copy of {tree.artifact.filename} was changed; it is unpacked again")
                store.discard(tree.name)
                write_atomic(store.path(LAST_EDIT), os.urandom(8).hex().encode(), durable=False)
            store.publish(staged, tree.name)


def obtain_content(context: Context, content: str) -> bool:
    return has_content(context.store, content) or bool(context.substitutes and context.substitutes.get_tree(content))
