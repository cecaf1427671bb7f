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
from envlock.cache.backends import Backend
from envlock.cache.signing import is_authentic
from envlock.inputs.files import KEY_SIZES, is_signing_key
from envlock.net.transfer import TooLarge, Transfer
from envlock.store import records
from envlock.store.contents import files_of, has_content, tree_name
from envlock.store.downloads import is_intact
from envlock.store.store import Store
from envlock.store.substitutes import StepResult


class Upload(msgspec.Struct):
    downloads: set[str] = set()  # By id.
    trees: set[str] = set()  # By content.
    results: list[StepResult] = []

    def add_objects(self, names: Iterable[str]) -> None:
        for name in names:
            (self.downloads if name.startswith("downloads/") else self.trees).add(
                name.partition("/")[2].removeprefix("content-")
            )


class Sent(msgspec.Struct):
    sent: int
    present: int
    bytes: int


def _refuse_key(path: Path, size: int, label: str) -> None:
    if size in KEY_SIZES and is_signing_key(path.read_bytes()):
        raise EnvlockError(
            f"{label} is a signing key, so it is not sent", "take it out of its source, and make a new key"
        )


def send(store: Store, backend: Backend, upload: Upload, force: bool = False, connections: int = 8) -> Sent:
    """Results go last, so that none is seen before what it names. `force` replaces damaged entries."""

    def file(download_id: str) -> int | None:
        path, name = store.path(f"downloads/{download_id}"), layout.file_entry(download_id)
        if not force and backend.size(name) in (-1, path.stat().st_size):
            return None
        if not is_intact(path):
            raise EnvlockError(f"the store's {download_id} is damaged", "run `envlock store verify --repair`")
        _refuse_key(path, path.stat().st_size, f"the source {download_id}")
        backend.put(name, path)
        return path.stat().st_size

    def tree(content: str) -> int | None:
        if (not force and backend.size(layout.tree_entry(content)) is not None) or not has_content(store, content):
            return None
        for entry in records.read_listing(store.path(tree_name(content))):
            _refuse_key(files_of(store, content) / entry.path, entry.size, entry.path)
        with store.scratch() as packed:
            with packed.open("wb") as sink:
                layout.write_tree(store, content, sink)
            backend.put(layout.tree_entry(content), packed)
            return packed.stat().st_size

    def send_result(result: StepResult) -> int | None:
        # Of two signers who push at once one may be lost, until that one pushes again.
        name, sink, others = layout.step_entry(result.key), io.BytesIO(), []
        if backend.size(name) is not None:
            with suppress(TooLarge):
                backend.get(name, Transfer(sink, limit=layout.MAX_RESULTS_BYTES))
            with suppress(EnvlockError):
                others = [each for each in layout.decode_results(sink.getvalue()) if is_authentic(each, result.key)]
        if result in others:
            return None
        with store.scratch() as path:
            path.write_bytes(layout.encode_results([*others, result]))
            backend.put(name, path)
            return path.stat().st_size

    store.hold(f"downloads/{each}" for each in upload.downloads)
    present = sorted(each for each in upload.downloads if store.path(f"downloads/{each}").exists())
    sizes = workers.in_threads(file, present, connections) + workers.in_threads(tree, sorted(upload.trees), connections)
    sizes += workers.in_threads(send_result, list(dict.fromkeys(upload.results)), connections)
    return Sent(sum(size is not None for size in sizes), sizes.count(None), sum(filter(None, sizes)))


def prune(backend: Backend, days: float, dry_run: bool = False) -> list[tuple[str, int]]:
    """Remove entries that were pushed more than `days` ago; results first, as they name trees."""
    old = [entry for entry in backend.entries() if time.time() - entry.time > days * 24 * 3600]
    for is_result in () if dry_run else (True, False):
        workers.in_threads(backend.delete, [entry.name for entry in old if ("/steps/" in entry.name) == is_result], 8)
    return sorted((entry.name, entry.size) for entry in old)
