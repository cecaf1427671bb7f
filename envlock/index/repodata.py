"""Turning a channel's repodata, plain, compressed or sharded, into the form that the store keeps."""

import bz2
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from envlock.base.errors import EnvlockError
from envlock.index.conda_records import group_records
from envlock.index.documents import MAX_DOCUMENT_BYTES, Converter, framed
from envlock.net.transfer import Reply
from envlock.store.downloads import hashes_of

FORM = "conda-2"
SHARD_INDEX = "repodata_shards.msgpack.zst"


class _Info(msgspec.Struct):
    base_url: str | None = None
    shards_base_url: str | None = None


class _Repodata(msgspec.Struct):
    info: _Info | None = None
    packages: dict[str, msgspec.Raw] = {}
    newer: dict[str, msgspec.Raw] = msgspec.field(default_factory=dict, name="packages.conda")
    removed: list[str] = []
    shards: dict[str, bytes | list[int]] = {}


class Contents(msgspec.Struct):
    """The head of a kept subdir. Its groups follow it, unless they are in shards."""

    info: _Info = msgspec.field(default_factory=_Info)
    spans: dict[str, tuple[int, int]] = {}
    shards: dict[str, bytes] = {}


def subdir_converter(url: str) -> Converter:
    def convert(path: Path, reply: Reply) -> list[bytes]:
        with _decoding(url):
            decoder = msgspec.msgpack if url.endswith(SHARD_INDEX) else msgspec.json
            repodata: _Repodata = decoder.decode(_decompressed(path, url) or b"{}", type=_Repodata)
            shards = {name: bytes(digest) for name, digest in repodata.shards.items()}
            contents = Contents(repodata.info or _Info(), shards=shards)
            grouped = group_records(repodata.packages | repodata.newer, repodata.removed)
        # A large channel takes gigabytes, so each form is dropped as soon as the next is made.
        del repodata
        parts = []
        start = 0
        for name in list(grouped):
            part = msgspec.msgpack.encode(grouped.pop(name))
            parts.append(part)
            contents.spans[name] = start, start + len(part)
            start += len(part)
        return [*framed(contents), *parts]

    return convert


def shard_converter(url: str, name: str, digest: bytes) -> Converter:
    def convert(path: Path, reply: Reply) -> list[bytes]:
        with _decoding(url):
            if hashes_of(path)["sha256"] != digest.hex():
                raise ValueError("it has the wrong hash")
            shard = msgspec.msgpack.decode(_decompressed(path, url), type=_Repodata)
            records = {filename: _as_json(record) for filename, record in (shard.packages | shard.newer).items()}
        groups = group_records(records, shard.removed).get(name, [])
        return [msgspec.msgpack.encode(groups)]

    return convert


def _as_json(packed: msgspec.Raw) -> msgspec.Raw:
    """A shard's record as plain repodata has it, with hashes in hex."""
    record = msgspec.msgpack.decode(packed, type=dict[str, Any])
    for key, value in record.items():
        if key.endswith(("md5", "sha256")) and isinstance(value, bytes | list):
            record[key] = bytes(value).hex()
    return msgspec.Raw(msgspec.json.encode(record))


@contextmanager
def _decoding(url: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, zstandard.ZstdError, EOFError, OSError, ValueError, RecursionError) as error:
        # bz2 reports bad data as an OSError with no number. One with a number is this machine's trouble.
        if isinstance(error, OSError) and error.errno:
            raise
        raise EnvlockError(f"{url} is not valid repodata: {error}", "check the channel's address") from None


def _decompressed(path: Path, url: str) -> bytes:
    limit = min(MAX_DOCUMENT_BYTES, max(64 << 20, 200 * path.stat().st_size))
    data = bytearray()
    with _opened(path, url) as stream:
        while chunk := stream.read(1 << 22):
            data += chunk
            if len(data) > limit:
                raise ValueError("it unpacks past the limit")
    return data  # type: ignore[return-value]


def _opened(path: Path, url: str) -> Any:
    if url.endswith(".zst"):
        return zstandard.open(path, "rb")
    if url.endswith(".bz2"):
        return bz2.open(path, "rb")
    return path.open("rb")
