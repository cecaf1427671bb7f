"""Taking from caches. Whatever goes wrong with one costs a warning, and the work goes on."""

import io
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from envlock.base import report, workers
from envlock.base.errors import EnvlockError
from envlock.base.settings import CacheTable
from envlock.base.trust import Untrusted
from envlock.cache import layout
from envlock.cache.backends import Backend, Folder, open_backend
from envlock.cache.layout import FileEntry, StepEntry, TreeEntry
from envlock.context import Context
from envlock.net.transfer import FetchError, TooLarge, Transfer
from envlock.net.urls import is_folder, without_secrets
from envlock.store.downloads import WrongHash
from envlock.store.substitutes import StepResult


class Caches:
    def __init__(self, context: Context, tables: list[tuple[CacheTable, Path]]) -> None:
        self._context = context
        self._backends: list[Backend] = []
        self._missed: set[str] = set()
        self._dropping = threading.Lock()
        for table, root in tables:
            is_remote = "://" in table.url and not is_folder(table.url)
            if table.url and not (is_remote and context.client.offline):
                self._open(table, root)
        self._backends.sort(key=lambda backend: not isinstance(backend, Folder))  # Folders answer soonest.

    def _open(self, table: CacheTable, root: Path) -> None:
        try:
            backend = open_backend(self._context, table, root)
            if isinstance(backend, Folder) and not table.push and not backend.path.is_dir():
                raise EnvlockError("there is no such folder", "check its path")
            self._backends.append(backend)
        except Untrusted:
            raise
        except EnvlockError as error:
            report.warn(f"the cache {without_secrets(table.url)} is not used: {error.message}; {error.hint}")

    def _get(self, backend: Backend, name: str, transfer: Transfer) -> bool:
        try:
            return backend in self._backends and backend.get(name, transfer)
        except TooLarge:
            _refuse(backend, name, "it is too large")
        except EnvlockError as error:
            reason = error.message.rpartition(f"{name}: ")[2]
            if isinstance(error, FetchError) and error.status == 403:
                # A static bucket answers so for what it lacks, and may well hold the next entry.
                report.warn(f"the cache {backend.url} refuses some requests: {reason}")
            else:
                self._drop(backend, reason)
        except OSError as error:
            if not isinstance(backend, Folder):
                raise  # It is this machine's disk.
            self._drop(backend, error.strerror)
        return False

    def _drop(self, backend: Backend, reason: str | None) -> None:
        with self._dropping:
            if backend in self._backends:
                self._backends.remove(backend)
                report.warn(f"the cache {backend.url} is not used: {reason}")

    def _having(self, name: str, transfer: Transfer) -> Iterator[Backend]:
        """Fills the transfer from each cache that has the entry. With several, all are asked at once first."""
        if name in self._missed:
            return
        backends = list(self._backends)
        if len(backends) > 1:
            found = workers.in_threads(lambda backend: self._may_have(backend, name), backends)
            backends = [backend for backend, has in zip(backends, found, strict=True) if has]
        for backend in backends:
            transfer.restart()
            if self._get(backend, name, transfer):
                yield backend
        transfer.restart()
        self._missed.add(name)

    def _may_have(self, backend: Backend, name: str) -> bool:
        try:
            return backend.size(name) is not None
        except (EnvlockError, OSError):
            return True  # The fetch will say what is wrong.

    def get_file(self, download_id: str, transfer: Transfer, check: Callable[[], None]) -> bool:
        name = FileEntry(download_id).name
        for backend in self._having(name, transfer):
            try:
                check()
            except WrongHash as error:
                _refuse(backend, name, error.message.partition("\n")[0])
            else:
                return True
        return False

    def get_tree(self, content: str) -> bool:
        name = TreeEntry(content).name
        with self._context.store.scratch() as packed, packed.open("wb") as sink:
            for backend in self._having(name, Transfer(sink, resume=True)):
                sink.flush()
                try:
                    layout.read_tree(self._context.store, content, packed)
                except EnvlockError as error:
                    _refuse(backend, name, f"{error.message}; `envlock cache push --force` replaces it")
                else:
                    return True
        return False

    def get_result(self, key: str) -> StepResult | None:
        from envlock.cache.signing import is_authentic  # Only builds should wait for cryptography.

        name = StepEntry(key).name
        sink = io.BytesIO()
        for backend in self._having(name, Transfer(sink, limit=layout.MAX_RESULTS_BYTES)):
            try:
                results = [result for result in layout.decode_results(sink.getvalue()) if is_authentic(result, key)]
            except EnvlockError as error:
                _refuse(backend, name, error.message)
                continue
            for result in results:
                if self._context.trusts(result.signer):
                    return result
            if results:
                _refuse(backend, name, f"it is signed by {results[0].signer}, which is not in trusted-keys")
            else:
                _refuse(backend, name, "it has no valid signature")
        return None


def _refuse(backend: Backend, name: str, reason: str) -> None:
    report.warn(f"{backend.url}/{name} is not used: {reason}")
