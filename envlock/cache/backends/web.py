"""A cache on an HTTP server: envlock's own, or any static one for reading."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.base.settings import CacheTable, Settings
from envlock.cache.backends.interface import PATIENCE_SECONDS, SLOWEST_BYTES_A_SECOND, UNKNOWN_SIZE, Listed
from envlock.cache.layout import TOP
from envlock.context import Context
from envlock.net.client import Client
from envlock.net.credentials import fill_address
from envlock.net.transfer import FetchError, Reply, Transfer


class Web:
    def __init__(self, context: Context, url: str, table: CacheTable) -> None:
        self.url = url
        settings = _settings_for(context.settings, url, table.token)
        self._client = Client(settings, context.trust, context.client.offline, slowest=SLOWEST_BYTES_A_SECOND)
        self._client.credentials.learn(fill_address(table.url), own=True)  # `open_backend` has asked.

    def get(self, name: str, transfer: Transfer) -> bool:
        try:
            self._client.get_from(f"{self.url}/{name}", transfer)
        except FetchError as error:
            if not error.missing:
                raise
            return False
        return True

    def _send(self, method: str, name: str, body: Path | None = None) -> Reply:
        try:
            return self._client.http(self.url).send(method, f"{self.url}/{name}", body)
        except FetchError as error:
            if error.status not in (401, 403):
                raise
            hint = "give its write token, as `token` in the cache's table or in ENVLOCK_CACHE_TOKEN"
            raise FetchError(error.message, hint, error.status) from None

    def size(self, name: str) -> int | None:
        reply = self._send("HEAD", name)
        if reply.status == 404:
            return None
        length = reply.headers.get("content-length", "")
        return int(length) if length.isdecimal() else UNKNOWN_SIZE

    def put(self, name: str, path: Path) -> None:
        if self._send("PUT", name, path).status == 404:
            raise EnvlockError(f"{self.url} takes no uploads", "serve it with `envlock cache serve`")

    def entries(self) -> Iterator[Listed]:
        sink = io.BytesIO()
        with suppress(msgspec.DecodeError):
            if self.get(f"{TOP}/", Transfer(sink, limit=1 << 30)):
                return iter(msgspec.json.decode(sink.getvalue(), type=list[Listed]))
        raise EnvlockError(f"{self.url} cannot list its entries", "prune its folder instead")

    def delete(self, name: str) -> None:
        self._send("DELETE", name)


def _settings_for(settings: Settings, url: str, token: str) -> Settings:
    """The user's, with less patience, no mirrors, and the cache's token."""
    network = settings.network
    impatient = replace(network, timeout=min(network.timeout, PATIENCE_SECONDS), retries=min(network.retries, 1))
    tokens = dict(settings.tokens)
    if token:
        tokens[url] = token
    return replace(settings, network=impatient, tokens=tokens, mirrors={})
