"""This machine's store, settings and network, opened together."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

from envlock import inputs
from envlock.base import workers
from envlock.base.settings import CacheTable, load_settings, settings_path
from envlock.base.trust import ProjectTrust, Trust
from envlock.store.location import store_folder
from envlock.store.store import Store
from envlock.store.substitutes import Substitutes

if TYPE_CHECKING:
    from envlock.net.client import Client


class Context:
    def __init__(self, offline: bool = False, secret_urls: Iterable[str] = (), manifest: Path | None = None) -> None:
        """`manifest` is that of the project whose asks need the user's consent."""
        self.settings = load_settings()
        self.store = Store(store_folder())
        self.trust = ProjectTrust(manifest, self.store.path("memos")) if manifest else Trust()
        self.forbidding: list[str] = []  # The project's own `forbidden-means-missing`.
        self._offline = offline
        self._secret_urls = list(secret_urls)
        self._client: Client | None = None
        self.build_environments: set[str] = set()  # Those that builds have run in.
        self.cache_tables: list[tuple[CacheTable, Path]] = []  # Each with the folder that its paths start from.
        self._open_caches: Callable[[], Substitutes] | None = None
        self._caches: Substitutes | None = None
        self._opening = threading.RLock()

    @property
    def client(self) -> "Client":
        with self._opening:
            if self._client is None:
                from envlock.net.client import Client  # Most commands fetch nothing, and mirrors load py-rattler.

                self._client = Client(self.settings, self.trust, self._offline, self._secret_urls)
                self._client.forbidding += self.forbidding
            return self._client

    @property
    def signing_key(self) -> Path | None:
        if named := inputs.variable("ENVLOCK_SIGNING_KEY"):
            return Path(inputs.expand_user(named))
        if named := self.settings.signing_key:
            return settings_path().parent / inputs.expand_user(named)
        return None

    def use_caches(self, tables: list[tuple[CacheTable, Path]], opener: Callable[[], Substitutes]) -> None:
        """`opener` is called when a cache is first needed. A table with no address only names keys to trust."""
        self.cache_tables = tables
        has_address = any(table.url for table, _ in tables)
        self._open_caches = opener if has_address else None

    @property
    def substitutes(self) -> Substitutes | None:
        with self._opening:
            if self._caches is None and self._open_caches:
                self._caches = self._open_caches()
            return self._caches

    def trusts(self, signer: str) -> bool:
        return any(signer in table.trusted_keys for table, _ in self.cache_tables)

    def close(self, wait: bool = True) -> None:
        workers.stop_processes(wait)
        if self._client:
            self._client.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(wait=not isinstance(error, KeyboardInterrupt))
