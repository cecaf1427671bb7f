"""This machine's store, settings and network, opened together."""

from collections.abc import Iterable
from types import TracebackType
from typing import Self

from envlock.base import workers
from envlock.base.settings import load_settings
from envlock.net.client import Client
from envlock.store.location import store_folder
from envlock.store.store import Store


class Site:
    def __init__(self, offline: bool = False, secret_urls: Iterable[str] = ()) -> None:
        self.settings = load_settings()
        self.store = Store(store_folder())
        self.client = Client(self.settings, offline, secret_urls)

    def close(self, wait: bool = True) -> None:
        workers.stop_processes(wait)
        self.client.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close(wait=not isinstance(error, KeyboardInterrupt))
