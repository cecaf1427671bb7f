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
        self._client = client
        self._url = url
        self._position = 0
        self._size = 0
        self._pieces: list[tuple[int, bytes]] = []
        self._fetch(f"-{_STEP}", _STEP)

    def _fetch(self, span: str, length: int) -> None:
        sink = io.BytesIO()
        headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"}
        try:
            reply = self._client.get_from(self._url, Transfer(sink, headers, limit=length))
        except FetchError:
            raise NoRanges from None
        data = sink.getvalue()
        if part := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("content-range", "")):
            self._pieces.append((int(part[1]), data))
            self._size = int(part[2])
        else:
            self._pieces.append((0, data))
            self._size = len(data)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        if start >= end:
            return b""
        data = self._fetched(start, end)
        if data is None:
            stop = min(max(end, start + _STEP), self._size)
            self._fetch(f"{start}-{stop - 1}", stop - start)
            data = self._fetched(start, end)
        if data is None:
            raise NoRanges
        self._position = end
        return data

    def _fetched(self, start: int, end: int) -> bytes | None:
        for offset, data in self._pieces:
            if offset <= start and end <= offset + len(data):
                return data[start - offset : end - offset]
        return None


@contextmanager
def open_remote(client: Client, url: str) -> Iterator[zipfile.ZipFile]:
    address = client.addresses(url)[0]
    path = local_path(address)
    if path and not path.is_file():
        raise NoRanges
    source: Any = path or _Ranged(client, address)
    with zipfile.ZipFile(source) as archive:
        yield archive
