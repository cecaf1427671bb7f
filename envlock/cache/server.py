"""A cache over HTTP. Its folder is a cache as it stands, so any static server can serve reads too."""

import asyncio
import base64
import hmac
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web

from envlock.base.errors import EnvlockError
from envlock.cache import layout
from envlock.cache.backends import Folder
from envlock.cache.backends.interface import Listed
from envlock.cache.check_incoming import check_entry
from envlock.cache.connections import accept_within_limit
from envlock.cache.layout import Entry, StepEntry, parse_entry
from envlock.cache.signing import is_authentic
from envlock.store.leases import is_alive
from envlock.store.store import Store, is_disk_full

_SILENCE_SECONDS = 60
_PLAIN = {"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff"}


class Policy(msgspec.Struct, frozen=True):
    read_token: str
    write_token: str
    open_writes: bool  # With no write token, on loopback only.
    max_object: int
    max_total: int | None


class CacheServer:
    def __init__(self, folder: Path, policy: Policy) -> None:
        self._folder = Folder(folder)
        self._policy = policy
        folder.mkdir(parents=True, exist_ok=True)
        self._staging = Store(folder / ".staging")
        for name in self._staging.objects("work"):
            if not is_alive(self._staging.path(name)):
                self._staging.discard(name)
        self._used = sum(entry.size for entry in self._folder.entries())
        self._checking = asyncio.Semaphore(4)

    def serve(self, listener: socket.socket) -> None:
        try:
            asyncio.run(self._serve(listener))
        finally:
            self._staging.close()

    async def _serve(self, listener: socket.socket) -> None:
        application = web.Application()
        application.router.add_route("*", "/{name:.*}", self._handle)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
        await runner.setup()
        assert runner.server is not None
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        accepting = asyncio.create_task(accept_within_limit(listener, runner.server))
        await stopped.wait()
        accepting.cancel()
        await runner.cleanup()

    def _authorise(self, request: web.Request, writing: bool) -> None:
        policy = self._policy
        token = _token_of(request)
        has_read_token = _is_token(token, policy.read_token)
        has_write_token = _is_token(token, policy.write_token)
        may_read = has_read_token or has_write_token or not policy.read_token
        may_write = may_read and (has_write_token or policy.open_writes)
        if may_write or (may_read and not writing):
            return
        if has_read_token:
            raise web.HTTPForbidden(text="this token cannot write")
        raise web.HTTPUnauthorized(text="give a token")

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"]
        self._authorise(request, writing=request.method not in ("GET", "HEAD"))
        if name == f"{layout.TOP}/" and request.method == "GET":
            entries = await asyncio.to_thread(self._listing)
            return web.Response(body=msgspec.json.encode(entries), content_type="application/json")
        entry = parse_entry(name)
        if not entry:
            raise web.HTTPNotFound
        if request.method in ("GET", "HEAD"):
            return web.FileResponse(self._folder.path / name, headers=_PLAIN)
        if request.method == "DELETE":
            self._used -= self._folder.size(name) or 0
            self._folder.delete(name)
        elif request.method == "PUT":
            await self._take(request, entry)
        else:
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD", "PUT", "DELETE"])
        return web.Response(status=204)

    def _listing(self) -> list[Listed]:
        """Without what killed pushes left."""
        return [listed for listed in self._folder.entries() if parse_entry(listed.name)]

    async def _take(self, request: web.Request, entry: Entry) -> None:
        policy = self._policy
        size = request.content_length
        if size is None:
            raise web.HTTPLengthRequired
        if size > policy.max_object:
            raise web.HTTPRequestEntityTooLarge(policy.max_object, size)
        if policy.max_total is not None and self._used + size > policy.max_total:
            raise web.HTTPInsufficientStorage(text="the cache is full")
        self._used += size  # Reserved now, so that uploads side by side cannot pass the limit.
        try:
            with self._staging.scratch() as top:
                top.mkdir()
                upload = top / "upload"
                await _receive(request, upload)
                async with self._checking:
                    await asyncio.to_thread(_check_and_sync, entry, upload, top / "trial")
                self._publish(entry, upload)
        except EnvlockError as error:
            raise web.HTTPBadRequest(text=error.message) from None
        except OSError as error:
            if is_disk_full(error):
                raise web.HTTPInsufficientStorage(text="the disk is full") from None
            raise web.HTTPBadRequest from None
        finally:
            self._used -= size

    def _publish(self, entry: Entry, upload: Path) -> None:
        """It runs on the event loop alone, so two signers of one step cannot lose each other's results."""
        path = self._folder.path / entry.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(entry, StepEntry):
            with suppress(FileNotFoundError, EnvlockError):
                older = layout.decode_results(path.read_bytes())
                kept = [result for result in older if is_authentic(result, entry.key)]
                new = layout.decode_results(upload.read_bytes())
                upload.write_bytes(layout.encode_results(kept + new))
        self._used += upload.stat().st_size - (self._folder.size(entry.name) or 0)
        upload.replace(path)


def _token_of(request: web.Request) -> bytes:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    token = given.encode(errors="replace")
    if scheme.lower() == "basic":  # As a netrc file sends it: any user, with the token as password.
        with suppress(ValueError):
            return base64.b64decode(token).partition(b":")[2]
    return token


def _is_token(given: bytes, expected: str) -> bool:
    return bool(expected) and hmac.compare_digest(given, expected.encode())


async def _receive(request: web.Request, path: Path) -> None:
    with path.open("wb") as sink:
        while chunk := await asyncio.wait_for(request.content.read(1 << 18), _SILENCE_SECONDS):
            sink.write(chunk)


def _check_and_sync(entry: Entry, upload: Path, trial_store: Path) -> None:
    check_entry(Store(trial_store), entry, upload)
    with upload.open("rb") as file:
        os.fsync(file.fileno())
