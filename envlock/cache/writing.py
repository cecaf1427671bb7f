"""Sending to a cache what it lacks, and pruning it."""

import io
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.cache import layout
from envlock.cache.backends.interface import UNKNOWN_SIZE, Backend
from envlock.cache.layout import FileEntry, StepEntry, TreeEntry, parse_entry
from envlock.cache.signing import is_authentic
from envlock.inputs.files import KEY_SIZES, is_signing_key
from envlock.net.transfer import TooLarge, Transfer
from envlock.store import records
from envlock.store.contents import files_of, has_content
from envlock.store.downloads import is_intact
from envlock.store.store import Store
from envlock.store.substitutes import StepResult


class Upload(msgspec.Struct):
    downloads: set[str] = set()  # By id.
    trees: set[str] = set()  # By content.
    results: list[StepResult] = []

    def add_objects(self, names: Iterable[str]) -> None:
        """By their names in the store."""
        for name in names:
            folder, _, key = name.partition("/")
            if folder == "downloads":
                self.downloads.add(key)
            else:
                self.trees.add(key.removeprefix("content-"))


class Sent(msgspec.Struct):
    sent: int
    present: int
    bytes: int


def send(store: Store, backend: Backend, upload: Upload, force: bool = False, connections: int = 8) -> Sent:
    """Results go last, so that none is seen before what it names. `force` replaces damaged entries."""
    files = [FileEntry(download_id) for download_id in sorted(upload.downloads)]
    store.hold(file.store_name for file in files)
    files = [file for file in files if store.path(file.store_name).exists()]
    trees = [TreeEntry(content) for content in sorted(upload.trees)]
    sender = _Sender(store, backend, force)
    outcomes = workers.in_threads(sender.send_file, files, connections)
    outcomes += workers.in_threads(sender.send_tree, trees, connections)
    outcomes += workers.in_threads(sender.send_result, dict.fromkeys(upload.results), connections)
    sizes = [size for size in outcomes if size is not None]
    return Sent(sent=len(sizes), present=len(outcomes) - len(sizes), bytes=sum(sizes))


class _Sender(msgspec.Struct):
    """Each of its `send_` methods gives the size of what it sent, or None if there was no need."""

    store: Store
    backend: Backend
    force: bool

    def send_file(self, entry: FileEntry) -> int | None:
        path = self.store.path(entry.store_name)
        if not self.force and self.backend.size(entry.name) in (UNKNOWN_SIZE, path.stat().st_size):
            return None
        if not is_intact(path):
            raise EnvlockError(f"the store's {entry.download_id} is damaged", "run `envlock store verify --repair`")
        _refuse_key(path, path.stat().st_size, f"the source {entry.download_id}")
        return self._put(entry.name, path)

    def send_tree(self, entry: TreeEntry) -> int | None:
        if not self.force and self.backend.size(entry.name) is not None:
            return None
        if not has_content(self.store, entry.content):
            return None
        folder = files_of(self.store, entry.content)
        for file in records.read_listing(self.store.path(entry.store_name)):
            _refuse_key(folder / file.path, file.size, file.path)
        with self.store.scratch() as packed:
            with packed.open("wb") as sink:
                layout.write_tree(self.store, entry.content, sink)
            return self._put(entry.name, packed)

    def send_result(self, result: StepResult) -> int | None:
        """Of two signers who push at once one may be lost, until that one pushes again."""
        entry = StepEntry(result.key)
        others = self._results_there(entry)
        if result in others:
            return None
        with self.store.scratch() as path:
            path.write_bytes(layout.encode_results([*others, result]))
            return self._put(entry.name, path)

    def _results_there(self, entry: StepEntry) -> list[StepResult]:
        """A damaged entry has none, and is replaced."""
        if self.backend.size(entry.name) is None:
            return []
        sink = io.BytesIO()
        with suppress(TooLarge):
            self.backend.get(entry.name, Transfer(sink, limit=layout.MAX_RESULTS_BYTES))
        with suppress(EnvlockError):
            return [result for result in layout.decode_results(sink.getvalue()) if is_authentic(result, entry.key)]
        return []

    def _put(self, name: str, path: Path) -> int:
        self.backend.put(name, path)
        return path.stat().st_size


def _refuse_key(path: Path, size: int, label: str) -> None:
    if size in KEY_SIZES and is_signing_key(path.read_bytes()):
        hint = "take it out of its source, and make a new key"
        raise EnvlockError(f"{label} is a signing key, so it is not sent", hint)


def prune(backend: Backend, days: float, dry_run: bool = False) -> list[tuple[str, int]]:
    """Remove entries that were pushed more than `days` ago. Gives the name and size of each."""
    old = [entry for entry in backend.entries() if time.time() - entry.time > days * 24 * 3600]
    if not dry_run:
        results = {entry.name for entry in old if isinstance(parse_entry(entry.name), StepEntry)}
        others = [entry.name for entry in old if entry.name not in results]
        workers.in_threads(backend.delete, sorted(results), 8)  # First, as they name trees.
        workers.in_threads(backend.delete, others, 8)
    return sorted((entry.name, entry.size) for entry in old)
