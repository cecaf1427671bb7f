"""Checking an entry from a pack or an upload, before it is kept."""

from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.cache import layout
from envlock.cache.layout import Entry, FileEntry, StepEntry, TreeEntry
from envlock.cache.signing import is_authentic
from envlock.store.downloads import Artifact, check_hashes
from envlock.store.store import Store
from envlock.store.substitutes import StepResult


def check_entry(store: Store, entry: Entry, path: Path) -> None:
    """Refuse one that is not what its name says. A tree is unpacked into the store to see that."""
    match entry:
        case FileEntry():
            check_file(entry, path)
        case TreeEntry():
            layout.read_tree(store, entry.content, path)
        case StepEntry():
            checked_results(entry, path)


def check_file(entry: FileEntry, path: Path) -> None:
    algorithm, _, digest = entry.download_id.partition("-")
    check_hashes(path, Artifact("it", {algorithm: digest}))


def checked_results(entry: StepEntry, path: Path) -> list[StepResult]:
    """Every one has to be signed, by whomever."""
    results = []
    if path.stat().st_size <= layout.MAX_RESULTS_BYTES:
        results = layout.decode_results(path.read_bytes())
    if not results or not all(is_authentic(result, entry.key) for result in results):
        raise EnvlockError("it has no valid signature")
    return results
