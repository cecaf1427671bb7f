"""Index documents, kept in the store in a form that is quick to use, and revalidated."""

import mmap
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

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


def document(
    context: Context, url: str, form: str, convert: Converter, accept: str = "", immutable: bool = False
) -> memoryview:
    """The converted document. `form` names the converter's format, and changes with it."""
    addresses = context.client.addresses(url)
    path = context.store.path(f"index/{key_of(addresses, form)}")
    header, body, age = _read(path)
    remote = not all(map(local_path, addresses))
    if header and not header.digest:
        if remote and context.client.offline:
            raise FetchError(f"{url} was not there when it was last asked for", status=404)
        header = None
    if header and (immutable or 0 <= age < header.max_age or (remote and context.client.offline)):
        return body
    with context.store.scratch() as fetched:
        headers = {"Accept": accept} if accept else {}
        try:
            with fetched.open("wb") as sink:
                transfer = Transfer(sink, headers | (header.validators if header else {}), limit=MAX_DOCUMENT_BYTES)
                reply = context.client.get([url], transfer)
        except FetchError as error:
            if error.missing and (header or remote):
                # Kept, so that offline an index that lacks a name is told from one never asked.
                write_atomic(path, *_with_header(_Header({}, 0, b"")), durable=False)
            raise
        if header and reply.status == 304:
            _touch(path)
            return body
        new = _Header(_validators(reply), _max_age(reply), file_digest(fetched))
        if new == header:
            _touch(path)
            return body
        parts = [bytes(body)] if header and header.digest == new.digest else convert(fetched, reply)
        write_atomic(path, *_with_header(new), *parts)
    return _read(path)[1]


def _with_header(header: _Header) -> tuple[bytes, bytes]:
    encoded = msgspec.msgpack.encode(header)
    return len(encoded).to_bytes(4), encoded


def _touch(path: Path) -> None:
    with suppress(OSError):
        path.touch()


def _read(path: Path) -> tuple[_Header | None, memoryview, float]:
    try:
        with path.open("rb") as file:
            stat = path.stat()
            # A mapping holds a descriptor, so only the few large documents get one.
            large = stat.st_size > 4 << 20
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read())
        end = 4 + int.from_bytes(data[:4])
        return msgspec.msgpack.decode(data[4:end], type=_Header), data[end:], time.time() - stat.st_mtime
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return None, memoryview(b""), 0


def _validators(reply: Reply) -> dict[str, str]:
    if tag := reply.headers.get("etag"):
        return {"If-None-Match": tag}
    modified, now = reply.headers.get("last-modified"), reply.headers.get("date")
    # A time cannot tell apart two changes within the second that it names.
    return {"If-Modified-Since": modified} if modified and modified != now else {}


def _max_age(reply: Reply) -> int:
    control = reply.headers.get("cache-control", "")
    age = re.search(r"max-age=(\d{1,9})", control)
    return min(int(age[1]), LONGEST_TRUST_SECONDS) if age and "no-" not in control else 0
