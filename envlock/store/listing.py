"""What a folder should hold, and comparing it with what it does hold."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import msgspec
from blake3 import blake3

from envlock.inputs.files import file_digest

CHUNK = 1 << 20
FIXED_TIME = 315532800  # 1980-01-01, the earliest that a zip file can hold.
Kind = Literal["file", "program", "link", "folder"]


class Entry(msgspec.Struct, array_like=True, gc=False):
    path: str
    kind: Kind
    size: int = 0
    mtime: int = 0
    content: bytes = b""  # A file's BLAKE3 digest, or a link's target.

    @property
    def target(self) -> str:
        return os.fsdecode(self.content)


encode_listing = msgspec.msgpack.encode
decode_listing = msgspec.msgpack.Decoder(list[Entry]).decode


def write_file(path: str, name: str, chunks: Iterable[bytes], executable: bool, mtime: int) -> Entry:
    """Make a new read-only file, hashing it on the way."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o555 if executable else 0o444)
    try:
        digest = blake3()
        size = 0
        for chunk in chunks:
            digest.update(chunk)
            size += len(chunk)
            while (written := os.write(descriptor, chunk)) < len(chunk):
                chunk = chunk[written:]
        os.utime(descriptor, (time.time(), mtime))  # Scratch space is purged by the time of last access.
    finally:
        os.close(descriptor)
    return Entry(name, "program" if executable else "file", size, mtime, digest.digest())


def read_chunks(path: str | os.PathLike[str]) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def differences(folder: str, entries: Iterable[Entry], thorough: bool) -> Iterator[tuple[str, str]]:
    """Each entry that is not as listed. Unless `thorough`, a file of the listed size and time passes."""
    try:
        top = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        yield "its folder", "is missing"
        return
    try:
        for entry in entries:
            try:
                found = os.stat(entry.path, dir_fd=top, follow_symlinks=False)
            except (FileNotFoundError, NotADirectoryError):
                yield entry.path, "is missing"
                continue
            if entry.kind == "link":
                same = stat.S_ISLNK(found.st_mode) and os.readlink(entry.path, dir_fd=top) == entry.target
            elif entry.kind == "folder":
                same = stat.S_ISDIR(found.st_mode)
            else:
                same = (
                    found.st_mode & 0o170722 == (0o100500 if entry.kind == "program" else 0o100400)
                    and found.st_size == entry.size
                    and (
                        (found.st_mtime_ns == entry.mtime * 1_000_000_000 and not thorough)
                        or file_digest(f"{folder}/{entry.path}") == entry.content
                    )
                )
            if not same:
                yield entry.path, "was changed"
    finally:
        os.close(top)


def walk(folder: str, below: str = "", keep: Callable[[str], bool] = bool) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything in a folder by relative path, in order, without following links."""
    with os.scandir(f"{folder}/{below}") as scan:
        children = sorted(scan, key=lambda child: child.name)
    for child in (child for child in children if keep(below + child.name)):
        yield below + child.name, child
        if child.is_dir(follow_symlinks=False):
            yield from walk(folder, f"{below}{child.name}/", keep)
