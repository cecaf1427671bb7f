"""Reading tar and zip archives into a `TreeWriter`."""

import bz2
import gzip
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import zstandard

from envlock.store.listing import CHUNK
from envlock.store.tree_writer import HINT, BadArchive, TreeWriter, naming_faults

MAX_HEADER_BYTES = 1 << 20
_LATEST_TIME = 2**31 - 1
_LONGEST_LINK = 4096

# By the bytes that a compressed stream starts with.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x28\xb5\x2f\xfd": lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, CHUNK, read_across_frames=True
    ),
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BROKEN = (tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, lzma.LZMAError, zlib.error, EOFError)


@contextmanager
def reading(name: str, hint: str = HINT) -> Iterator[None]:
    """Turn whatever is wrong with an archive into an error that names it."""
    with naming_faults(name, hint):
        try:
            yield
        except _BROKEN as error:
            raise ValueError(error) from None


class _Headers:
    """What tarfile reads for itself. It would load an extended header of any size."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.seek = stream.seek
        self.tell = stream.tell
        self._read = stream.read
        self.allowance = MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        self.allowance -= size
        if self.allowance < 0 or size < 0:
            raise BadArchive("one of its headers is too large")
        return self._read(size)


def tar_members(stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    headers: Any = _Headers(stream)
    archive: Any = tarfile.TarFile(fileobj=headers, encoding="utf-8")
    while member := archive.next():
        headers.allowance = MAX_HEADER_BYTES
        archive.members.clear()  # tarfile would keep them all.
        yield member


def _decompressed(packed: IO[bytes]) -> Any:
    start = packed.read(8)
    packed.seek(0)
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            return opener(packed)
    return packed


def unpack_tar(packed: IO[bytes], writer: TreeWriter, keep: Callable[[str], bool] = bool) -> None:
    stream = _decompressed(packed)
    for member in tar_members(stream):
        path = writer.admit(member.name, member.size)
        if not keep(path):
            continue
        if member.isreg() and not member.issparse():
            stream.seek(member.offset_data)
            # Shipped bytecode is valid only for the source's own time.
            mtime = min(max(int(member.mtime), 0), _LATEST_TIME)
            writer.file(path, chunks_of(stream, member.size), bool(member.mode & 0o111), mtime)
        elif member.isdir():
            writer.folder(path)
        elif member.issym():
            writer.link(path, member.linkname)
        elif member.islnk():
            writer.same_file(path, member.linkname)
        else:
            raise BadArchive(f"{path} is a device, a pipe or a sparse file")


def unpack_zip(packed: Path, writer: TreeWriter, links: bool = True) -> None:
    with zipfile.ZipFile(packed) as archive:
        members = archive.infolist()
        # A zip file lists its members up front, so all are checked before any is written.
        paths = [writer.admit(member.filename, member.file_size) for member in members]
        for member, path in zip(members, paths, strict=True):
            mode = member.external_attr >> 16
            if member.is_dir():
                writer.folder(path)
                continue
            with archive.open(member) as stream:
                if links and stat.S_ISLNK(mode):
                    writer.link(path, os.fsdecode(stream.read(_LONGEST_LINK)))
                else:
                    writer.file(path, chunks_of(stream, member.file_size), bool(mode & 0o111))


def is_archive(path: Path) -> bool:
    try:
        return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)
    except EOFError:
        return False


def unpack_by_name(packed: Path, filename: str, writer: TreeWriter) -> None:
    if filename.endswith((".zip", ".whl")) and zipfile.is_zipfile(packed):
        unpack_zip(packed, writer)
        return
    with packed.open("rb") as stream:
        unpack_tar(stream, writer)


def chunks_of(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, CHUNK))
        if not chunk:
            raise EOFError("it ends early")
        size -= len(chunk)
        yield chunk
