"""Where a cache's entries live: a folder, an HTTP server or S3."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec.structs import replace

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import write_atomic
from envlock.base.settings import CacheTable, ManifestCache
from envlock.base.trust import Push, UseOfVariables
from envlock.cache.layout import ENTRY, TOP
from envlock.context import Context
from envlock.net.client import Client
from envlock.net.credentials import fill_address, variables_in
from envlock.net.transfer import FetchError, Reply, Transfer
from envlock.net.urls import local_path, location_url, without_secrets
from envlock.store.listing import read_chunks

# A cache is only a short cut, so it gets less patience than an origin.
PATIENCE_SECONDS = 5
SLOWEST_BYTES_A_SECOND = 16 << 10
# What a push that was killed leaves.
_LEFTOVER = re.compile(rf"{TOP}/(files|trees|steps)/\.(\w+-)?[0-9a-f]{{32,}}[.a-z]*\.[0-9a-f]{{12}}\.tmp")


class Listed(msgspec.Struct):
    name: str
    size: int
    time: float


class Backend(Protocol):
    """`put` shows an entry whole or not at all. Failures are EnvlockError or OSError."""

    url: str

    def get(self, name: str, transfer: Transfer) -> bool: ...

    def size(self, name: str) -> int | None: ...

    def put(self, name: str, path: Path) -> None: ...

    def entries(self) -> Iterator[Listed]: ...

    def delete(self, name: str) -> None: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.url = path, str(path)

    def get(self, name: str, transfer: Transfer) -> bool:
        transfer.restart()
        with suppress(FileNotFoundError):
            for chunk in read_chunks(self.path / name):
                transfer.write(chunk, name)
            return True
        return False

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return (self.path / name).stat().st_size
        return None

    def put(self, name: str, path: Path) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        # Whoever may use the top folder may use what is in it, whatever each pusher's umask.
        mode = self.path.stat().st_mode & 0o7777
        for folder in (self.path / TOP, (self.path / name).parent):
            with suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(mode)
        write_atomic(self.path / name, read_chunks(path), mode=mode & 0o644, follow=False)

    def entries(self) -> Iterator[Listed]:
        self.path.stat()
        for path in self.path.glob(f"{TOP}/*/*"):
            name = str(path.relative_to(self.path))
            with suppress(FileNotFoundError):
                if ENTRY.fullmatch(name) or _LEFTOVER.fullmatch(name):
                    yield Listed(name, path.stat().st_size, path.stat().st_mtime)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)


class Web:
    def __init__(self, context: Context, url: str, table: CacheTable) -> None:
        self.url = url
        network = context.settings.network
        network = replace(network, timeout=min(network.timeout, PATIENCE_SECONDS), retries=min(network.retries, 1))
        tokens = context.settings.tokens | ({url: table.token} if table.token else {})
        settings = replace(context.settings, network=network, tokens=tokens, mirrors={})
        self._client = Client(settings, context.trust, context.client.offline, (), SLOWEST_BYTES_A_SECOND)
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
        length = reply.headers.get("content-length", "")
        return None if reply.status == 404 else int(length) if length.isdecimal() else -1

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


def use_of_variables(table: CacheTable) -> UseOfVariables | None:
    """What a manifest asks for by naming a cache. An S3 endpoint gets the AWS variables without naming them."""
    names = variables_in(f"{table.url} {table.token} {table.endpoint}")
    names += ("AWS_*",) if table.endpoint else ()
    return UseOfVariables(names, _shown_address(table)) if names and table.url else None


def push_to(table: CacheTable) -> Push:
    return Push(_shown_address(table))


def _shown_address(table: CacheTable) -> str:
    return without_secrets(f"{table.url} at {table.endpoint}" if table.endpoint else table.url)


def open_backend(context: Context, table: CacheTable, root: Path) -> Backend:
    if isinstance(table, ManifestCache):
        context.trust.require(use_of_variables(table))
    for name in variables_in(f"{table.url} {table.token} {table.endpoint}"):
        if name not in inputs.passed_on():
            raise EnvlockError(f"the cache's table names ${name}, which is not set", "set it")
    if not table.url:
        raise EnvlockError("this cache's table has no url", "give it one, or name another cache")
    url = location_url(fill_address(table.url), root)
    if path := local_path(url):
        return Folder(path)
    if url.startswith(("http://", "https://")):
        return Web(context, url, table)
    if not url.startswith("s3://"):
        raise EnvlockError(f"{url} cannot be a cache", "give a folder, or an http, https or s3 address")
    if context.client.offline:
        raise EnvlockError(f"cannot reach {url}: envlock is offline")
    try:
        from envlock.cache.s3 import S3
    except ImportError:
        raise EnvlockError("S3 caches need obstore", "install envlock with its s3 extra: pip install '.[s3]'") from None
    return S3(url, table)
