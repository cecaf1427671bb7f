"""Reading a few members of a zip file without downloading all of it."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from envlock.net.client import Client
from envlock.net.transfer import FetchError, Transfer
from envlock.net.urls import local_path

_STEP = 1 << 17


class NoRanges(Exception):
    """The server sends whole files only."""


class _Ranged(io.RawIOBase):
    def __init__(self, client: Client, url: str) -> None:
        self._client, self._url = client, url
        self._position = self._size = 0
        self._pieces: list[tuple[int, bytes]] = []
        self._fetch(f"-{_STEP}", _STEP)

    def _fetch(self, span: str, length: int) -> None:
        sink = io.BytesIO()
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        try:
            reply = self._client.get_from(self._url, Transfer(sink, headers, limit=length))
        except FetchError:
            raise NoRanges from None
        found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("content-range", ""))
        start, self._size = (int(found[1]), int(found[2])) if found else (0, len(sink.getvalue()))
        self._pieces.append((start, sink.getvalue()))

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if start >= end:
            return b""
        for attempt in range(2):
            for offset, data in self._pieces:
                if offset <= start and end <= offset + len(data):
                    self._position = end
                    return data[start - offset : end - offset]
            if not attempt:
                last = min(max(end, start + _STEP), self._size)
                self._fetch(f"{start}-{last - 1}", last - start)
        raise NoRanges


@contextmanager
def open_remote(client: Client, url: str) -> Iterator[zipfile.ZipFile]:
    address = client.addresses(url)[0]
    path = local_path(address)
    if path and not path.is_file():
        raise NoRanges
    source: Any = path or _Ranged(client, address)
    with zipfile.ZipFile(source) as archive:
        yield archive
