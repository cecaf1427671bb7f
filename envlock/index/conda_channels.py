"""A channel's subdirs: plain, compressed or sharded repodata, read one package name at a time."""

import bz2
import hashlib
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import msgspec
import zstandard

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.index.conda_records import Group, Record, group_records, parse_lines
from envlock.index.documents import MAX_DOCUMENT_BYTES, document
from envlock.net.client import refusal
from envlock.net.transfer import FetchError, Reply
from envlock.net.urls import channel_url, child_url, local_path

_FORM = "conda-2"
_SHARDED = "repodata_shards.msgpack.zst"
_FILES = (_SHARDED, "repodata.json.zst", "repodata.json.bz2", "repodata.json")
_decode_groups = msgspec.msgpack.Decoder(list[Group]).decode


class _Info(msgspec.Struct):
    base_url: str | None = None
    shards_base_url: str | None = None


class _Repodata(msgspec.Struct):
    info: _Info | None = None
    packages: dict[str, msgspec.Raw] = {}
    newer: dict[str, msgspec.Raw] = msgspec.field(default_factory=dict, name="packages.conda")
    removed: list[str] = []
    shards: dict[str, bytes | list[int]] = {}


class _Contents(msgspec.Struct):
    """The head of a kept subdir. Its groups follow it, unless they are in shards."""

    info: _Info = msgspec.field(default_factory=_Info)
    spans: dict[str, tuple[int, int]] = {}
    shards: dict[str, bytes] = {}


class Subdir:
    def __init__(self, context: Context, channel: str, url: str, name: str) -> None:
        self.channel, self.name = channel, name
        self._context = context
        self._url = child_url(url, name) + "/"
        self._groups: dict[str, list[Group]] = {}
        kept = self._load()
        self.exists = kept is not None
        self._contents, self._body = _Contents(), memoryview(b"")
        if kept is not None:
            end = 4 + int.from_bytes(kept[:4])
            self._contents, self._body = msgspec.msgpack.decode(kept[4:end], type=_Contents), kept[end:]
        self.names: Collection[str] = self._contents.shards or self._contents.spans

    def _load(self) -> memoryview | None:
        refusals = []
        # In a folder the plain file is the quickest, and the one that people regenerate.
        for filename in reversed(_FILES) if local_path(self._url) else _FILES:
            try:
                return document(self._context, self._url + filename, _FORM, _converter(self._url + filename))
            except FetchError as error:
                # S3 answers 403 for a missing file, and offline any form that is kept will do.
                if error.status == 403 or (self._context.client.offline and not error.status):
                    refusals.append(error)
                elif not error.missing:
                    raise
        if refusals and (self.name == "noarch" or not refusals[-1].status):
            raise refusals[-1]
        channel = self._url.removesuffix(f"{self.name}/")
        if refusals and not self._context.client.forbids_what_it_lacks(channel):
            raise refusal(refusals[-1], channel)
        return None

    def file_url(self, filename: str) -> str:
        return child_url(urljoin(self._url, self._contents.info.base_url or ""), filename)

    def prefetch(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name in self._contents.shards and name not in self._groups]
        workers.in_threads(self.groups, wanted, self._context.settings.network.connections)

    def groups(self, name: str) -> list[Group]:
        if name not in self._groups:
            if span := self._contents.spans.get(name):
                self._groups[name] = _decode_groups(self._body[span[0] : span[1]])
            elif digest := self._contents.shards.get(name):
                folder = urljoin(self._url, self._contents.info.shards_base_url or "")
                url = child_url(folder, f"{digest.hex()}.msgpack.zst")
                kept = document(self._context, url, _FORM, _shard_converter(url, name, digest), immutable=True)
                self._groups[name] = _decode_groups(kept)
        return self._groups.get(name, [])

    def record(self, name: str, filename: str) -> Record | None:
        marker = msgspec.json.encode(filename) + b":"
        for group in self.groups(name):
            if (start := group.lines.find(marker)) >= 0:
                end = group.lines.find(b",\n", start)
                return parse_lines(group.lines[start : end if end > 0 else None]).get(filename)
        return None


class Channels:
    """Subdirs by channel, each loaded once for all the cells of a lock."""

    def __init__(self, context: Context, root: Path) -> None:
        self._context, self._root = context, root
        self._subdirs: dict[tuple[str, str], Subdir] = {}
        self._loading = threading.Lock()

    def subdirs(self, channels: Iterable[str], platform: str) -> list[Subdir]:
        keys = [(channel, name) for channel in channels for name in (platform, "noarch")]
        with self._loading:
            new = [key for key in keys if key not in self._subdirs]
            urls = {channel: channel_url(channel, self._root) for channel, _ in new}
            remote = not all(map(local_path, urls.values()))
            loaded = workers.in_threads(
                lambda key: Subdir(self._context, key[0], urls[key[0]], key[1]), new, 8 if remote else 1
            )
            self._subdirs.update(zip(new, loaded, strict=True))
        for channel, _ in keys:
            if not (self._subdirs[channel, platform].exists or self._subdirs[channel, "noarch"].exists):
                asked = self._context.client.addresses(channel_url(channel, self._root))
                raise EnvlockError(
                    f"the channel {channel} has no repodata for {platform} or noarch at {' or '.join(asked)}",
                    "check its spelling and any mirrors in your settings; a folder is written as ./folder",
                )
        return [self._subdirs[key] for key in keys]


@contextmanager
def _decoding(url: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, zstandard.ZstdError, EOFError, OSError, ValueError, RecursionError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise EnvlockError(f"{url} is not valid repodata: {error}", "check the channel's address") from None


def _content(path: Path, url: str) -> bytes:
    opener: Any = zstandard.open if url.endswith(".zst") else bz2.open if url.endswith(".bz2") else open
    data = bytearray()
    with opener(path, "rb") as stream:
        while chunk := stream.read(1 << 22):
            data += chunk
            if len(data) > min(MAX_DOCUMENT_BYTES, max(64 << 20, 200 * path.stat().st_size)):
                raise ValueError("it unpacks past the limit")
    return data  # type: ignore[return-value]


def _converter(url: str) -> Callable[[Path, Reply], list[bytes]]:
    def convert(path: Path, reply: Reply) -> list[bytes]:
        with _decoding(url):
            decoder = msgspec.msgpack if url.endswith(_SHARDED) else msgspec.json
            repodata: _Repodata = decoder.decode(_content(path, url) or b"{}", type=_Repodata)
            contents = _Contents(repodata.info or _Info(), shards={k: bytes(v) for k, v in repodata.shards.items()})
            grouped = group_records(repodata.packages | repodata.newer, repodata.removed)
        del repodata
        parts, offset = [], 0
        for name in list(grouped):
            parts.append(msgspec.msgpack.encode(grouped.pop(name)))
            contents.spans[name] = offset, (offset := offset + len(parts[-1]))
        head = msgspec.msgpack.encode(contents)
        return [len(head).to_bytes(4), head, *parts]

    return convert


def _shard_converter(url: str, name: str, digest: bytes) -> Callable[[Path, Reply], list[bytes]]:
    def convert(path: Path, reply: Reply) -> list[bytes]:
        with _decoding(url):
            if hashlib.sha256(path.read_bytes()).digest() != digest:
                raise ValueError("it has the wrong hash")
            shard = msgspec.msgpack.decode(_content(path, url), type=_Repodata)
            records = {}
            for filename, raw in (shard.packages | shard.newer).items():
                record = msgspec.msgpack.decode(raw, type=dict[str, Any])
                for key, value in record.items():
                    if key.endswith(("md5", "sha256")) and isinstance(value, bytes | list):
                        record[key] = bytes(value).hex()
                records[filename] = msgspec.Raw(msgspec.json.encode(record))
        return [msgspec.msgpack.encode(group_records(records, shard.removed).get(name, []))]

    return convert
