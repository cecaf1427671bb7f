"""Index documents, kept in the store in a form that is quick to use, and revalidated."""

import mmap
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base.digest import key_of
from envlock.base.files import write_atomic
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.net.transfer import FetchError, Reply, Transfer
from envlock.net.urls import local_path

MAX_DOCUMENT_BYTES = 4 << 30
LONGEST_TRUST_SECONDS = 600

# Turns the fetched file into the bytes to keep.
Converter = Callable[[Path, Reply], Iterable[bytes]]


class _Header(msgspec.Struct):
    validators: dict[str, str]
    max_age: int
    digest: bytes


class _Kept(NamedTuple):
    header: _Header
    body: memoryview
    age: float


# Kept for a missing document, so that offline an index that lacks a name is told from one never asked.
_MISSING = _Header({}, 0, b"")


def document(
    context: Context, url: str, form: str, convert: Converter, accept: str = "", immutable: bool = False
) -> memoryview:
    """The converted document. `form` names the converter's format, and changes with it."""
    addresses = context.client.addresses(url)
    path = context.store.path(f"index/{key_of(addresses, form)}")
    remote = not all(map(local_path, addresses))
    out_of_reach = remote and context.client.offline
    kept = _read(path)
    if kept and kept.header == _MISSING:
        if out_of_reach:
            raise FetchError(f"{url} was not there when it was last asked for", status=404)
        kept = None
    if kept and (immutable or out_of_reach or 0 <= kept.age < kept.header.max_age):
        return kept.body
    with context.store.scratch() as fetched:
        try:
            reply = _download(context, url, accept, kept, fetched)
        except FetchError as error:
            if error.missing and (kept or remote):
                write_atomic(path, *framed(_MISSING), durable=False)
            raise
        return _keep(path, kept, reply, fetched, convert)


def _download(context: Context, url: str, accept: str, kept: _Kept | None, target: Path) -> Reply:
    headers = {"Accept": accept} if accept else {}
    if kept:
        headers |= kept.header.validators
    with target.open("wb") as sink:
        return context.client.get([url], Transfer(sink, headers, limit=MAX_DOCUMENT_BYTES))


def _keep(path: Path, kept: _Kept | None, reply: Reply, fetched: Path, convert: Converter) -> memoryview:
    """Bring the kept document up to date, converting only if its content changed."""
    if kept and reply.status == 304:
        _touch(path)
        return kept.body
    header = _Header(_validators(reply), _max_age(reply), file_digest(fetched))
    if kept and kept.header == header:
        _touch(path)
        return kept.body
    if kept and kept.header.digest == header.digest:
        write_atomic(path, *framed(header), bytes(kept.body))
    else:
        write_atomic(path, *framed(header), *convert(fetched, reply))
    written = _read(path)
    return written.body if written else memoryview(b"")


def framed(head: msgspec.Struct) -> tuple[bytes, bytes]:
    """A head's length and the head, to be written before a body."""
    encoded = msgspec.msgpack.encode(head)
    return len(encoded).to_bytes(4), encoded


def head_and_body(data: memoryview) -> tuple[memoryview, memoryview]:
    end = 4 + int.from_bytes(data[:4])
    return data[4:end], data[end:]


def _touch(path: Path) -> None:
    with suppress(OSError):
        path.touch()


def _read(path: Path) -> _Kept | None:
    try:
        with path.open("rb") as file:
            stat = path.stat()
            # A mapping holds a descriptor, so only the few large documents get one.
            large = stat.st_size > 4 << 20
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read())
        head, body = head_and_body(data)
        return _Kept(msgspec.msgpack.decode(head, type=_Header), body, time.time() - stat.st_mtime)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None


def _validators(reply: Reply) -> dict[str, str]:
    if tag := reply.headers.get("etag"):
        return {"If-None-Match": tag}
    modified = reply.headers.get("last-modified")
    now = reply.headers.get("date")
    # A time cannot tell apart two changes within the second that it names.
    return {"If-Modified-Since": modified} if modified and modified != now else {}


def _max_age(reply: Reply) -> int:
    control = reply.headers.get("cache-control", "")
    age = re.search(r"max-age=(\d{1,9})", control)
    if age is None or "no-" in control:  # no-cache or no-store
        return 0
    return min(int(age[1]), LONGEST_TRUST_SECONDS)
