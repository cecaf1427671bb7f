"""A channel's subdirs: plain, compressed or sharded repodata, read one package name at a time."""

import threading
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import urljoin

import msgspec

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.index.conda_records import Group, Record, parse_lines
from envlock.index.documents import document, head_and_body
from envlock.index.repodata import FORM, SHARD_INDEX, Contents, shard_converter, subdir_converter
from envlock.net.client import refusal
from envlock.net.transfer import FetchError
from envlock.net.urls import channel_url, child_url, local_path

_FILES = (SHARD_INDEX, "repodata.json.zst", "repodata.json.bz2", "repodata.json")
_decode_groups = msgspec.msgpack.Decoder(list[Group]).decode


class Subdir:
    def __init__(self, context: Context, channel: str, url: str, name: str) -> None:
        self.channel = channel
        self.name = name
        self._context = context
        self._url = child_url(url, name) + "/"
        self._groups: dict[str, list[Group]] = {}
        self._contents = Contents()
        self._body = memoryview(b"")
        kept = self._load()
        self.exists = kept is not None
        if kept is not None:
            head, self._body = head_and_body(kept)
            self._contents = msgspec.msgpack.decode(head, type=Contents)
        self.names: Collection[str] = self._contents.shards or self._contents.spans

    def _load(self) -> memoryview | None:
        """The first form of repodata that the channel has."""
        # In a folder the plain file is the quickest, and the one that people regenerate.
        filenames = _FILES[::-1] if local_path(self._url) else _FILES
        refused = None
        for filename in filenames:
            url = self._url + filename
            try:
                return document(self._context, url, FORM, subdir_converter(url))
            except FetchError as error:
                # S3 answers 403 for a missing file, and offline any form that is kept will do.
                if error.status == 403 or (self._context.client.offline and not error.status):
                    refused = error
                elif not error.missing:
                    raise
        if refused is not None:
            self._raise_unless_absent(refused)
        return None

    def _raise_unless_absent(self, refused: FetchError) -> None:
        """Every channel has noarch. For another subdir, some servers' 403 means only that it is not there."""
        if self.name == "noarch" or not refused.status:
            raise refused
        channel = self._url.removesuffix(f"{self.name}/")
        if not self._context.client.forbids_what_it_lacks(channel):
            raise refusal(refused, channel)

    def file_url(self, filename: str) -> str:
        return child_url(urljoin(self._url, self._contents.info.base_url or ""), filename)

    def prefetch(self, names: Iterable[str]) -> None:
        wanted = [name for name in names if name in self._contents.shards and name not in self._groups]
        workers.in_threads(self.groups, wanted, self._context.settings.network.connections)

    def groups(self, name: str) -> list[Group]:
        if name not in self._groups:
            if span := self._contents.spans.get(name):
                start, end = span
                self._groups[name] = _decode_groups(self._body[start:end])
            elif digest := self._contents.shards.get(name):
                self._groups[name] = _decode_groups(self._shard(name, digest))
        return self._groups.get(name, [])

    def _shard(self, name: str, digest: bytes) -> memoryview:
        folder = urljoin(self._url, self._contents.info.shards_base_url or "")
        url = child_url(folder, f"{digest.hex()}.msgpack.zst")
        return document(self._context, url, FORM, shard_converter(url, name, digest), immutable=True)

    def record(self, name: str, filename: str) -> Record | None:
        """Only the one line is parsed, as a package can have thousands."""
        marker = msgspec.json.encode(filename) + b":"
        for group in self.groups(name):
            start = group.lines.find(marker)
            if start < 0:
                continue
            end = group.lines.find(b",\n", start)
            line = group.lines[start:end] if end > 0 else group.lines[start:]
            return parse_lines(line).get(filename)
        return None


class Channels:
    """Subdirs by channel, each loaded once for all the cells of a lock."""

    def __init__(self, context: Context, root: Path) -> None:
        self._context = context
        self._root = root
        self._subdirs: dict[tuple[str, str], Subdir] = {}
        self._loading = threading.Lock()

    def subdirs(self, channels: Iterable[str], platform: str) -> list[Subdir]:
        """Each channel's subdir for the platform, then its noarch."""
        channels = list(channels)
        keys = [(channel, name) for channel in channels for name in (platform, "noarch")]
        with self._loading:
            self._load([key for key in keys if key not in self._subdirs])
        for channel in channels:
            self._check_exists(channel, platform)
        return [self._subdirs[key] for key in keys]

    def _load(self, keys: list[tuple[str, str]]) -> None:
        urls = {channel: channel_url(channel, self._root) for channel, _ in keys}

        def load(key: tuple[str, str]) -> Subdir:
            channel, name = key
            return Subdir(self._context, channel, urls[channel], name)

        remote = not all(map(local_path, urls.values()))
        loaded = workers.in_threads(load, keys, 8 if remote else 1)
        self._subdirs.update(zip(keys, loaded, strict=True))

    def _check_exists(self, channel: str, platform: str) -> None:
        if self._subdirs[channel, platform].exists or self._subdirs[channel, "noarch"].exists:
            return
        asked = self._context.client.addresses(channel_url(channel, self._root))
        raise EnvlockError(
            f"the channel {channel} has no repodata for {platform} or noarch at {' or '.join(asked)}",
            "check its spelling and any mirrors in your settings; a folder is written as ./folder",
        )
