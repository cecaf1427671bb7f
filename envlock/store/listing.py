"""What a folder should hold, and comparing it with what it does hold."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec
from blake3 import blake3

from envlock.inputs.files import file_digest

CHUNK = 1 << 20
FIXED_TIME = 315532800  # 1980-01-01, the earliest that a zip file can hold.
Kind = Literal["file", "program", "link", "folder"]

# The bits of a mode that no umask changes: the file's type, its owner's rights, and others' right to write.
MODE_BITS = 0o170722
FILE_MODES = {"file": stat.S_IFREG | 0o400, "program": stat.S_IFREG | 0o500}


class Entry(msgspec.Struct, array_like=True, gc=False):
    path: str
    kind: Kind
    size: int = 0
    mtime: int = 0
    content: bytes = b""  # A file's BLAKE3 digest, or a link's target.

    @property
    def target(self) -> str:
        return os.fsdecode(self.content)


class Change(StrEnum):
    MISSING = "is missing"
    CHANGED = "was changed"
    ADDED = "was added"


class Difference(NamedTuple):
    path: str
    change: Change

    def __str__(self) -> str:
        return f"{self.path} {self.change}"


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
            while chunk:
                written = os.write(descriptor, chunk)
                chunk = chunk[written:]
        os.utime(descriptor, (time.time(), mtime))  # Scratch space is purged by the time of last access.
    finally:
        os.close(descriptor)
    return Entry(name, "program" if executable else "file", size, mtime, digest.digest())


def read_chunks(path: str | os.PathLike[str]) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def differences(folder: str, entries: Iterable[Entry], thorough: bool) -> Iterator[Difference]:
    """Each entry that is not as listed. Unless `thorough`, a file of the listed size and time passes."""
    try:
        top = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        yield Difference("its folder", Change.MISSING)
        return
    try:
        for entry in entries:
            try:
                found = os.stat(entry.path, dir_fd=top, follow_symlinks=False)
            except (FileNotFoundError, NotADirectoryError):
                yield Difference(entry.path, Change.MISSING)
                continue
            if entry.kind == "link":
                same = stat.S_ISLNK(found.st_mode) and os.readlink(entry.path, dir_fd=top) == entry.target
            elif entry.kind == "folder":
                same = stat.S_ISDIR(found.st_mode)
            elif found.st_mode & MODE_BITS != FILE_MODES[entry.kind] or found.st_size != entry.size:
                same = False
            elif not thorough and found.st_mtime_ns == entry.mtime * 1_000_000_000:
                same = True
            else:
                same = file_digest(f"{folder}/{entry.path}") == entry.content
            if not same:
                yield Difference(entry.path, Change.CHANGED)
    finally:
        os.close(top)


def walk(folder: str, below: str = "", keep: Callable[[str], bool] = bool) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything in a folder by relative path, in order, without following links."""
    with os.scandir(f"{folder}/{below}") as scan:
        children = sorted(scan, key=lambda child: child.name)
    for child in children:
        path = below + child.name
        if not keep(path):
            continue
        yield path, child
        if child.is_dir(follow_symlinks=False):
            yield from walk(folder, f"{path}/", keep)
