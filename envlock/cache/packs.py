"""A pack: a cache in one tar file, for a machine with no network."""

import io
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from envlock.base.errors import EnvlockError
from envlock.cache import layout
from envlock.cache.backends.interface import UNKNOWN_SIZE, Listed
from envlock.cache.check_incoming import check_file, checked_results
from envlock.cache.layout import Entry, FileEntry, StepEntry, TreeEntry, parse_entry
from envlock.net.transfer import MAX_DOWNLOAD_BYTES, Transfer
from envlock.store.store import Store
from envlock.store.substitutes import StepResult
from envlock.store.unpack import chunks_of, reading, tar_members

FORMAT_VERSION = 1
_HEAD = "envlock-pack.json"
_TAIL = "envlock-pack.end"


class _Head(msgspec.Struct):
    version: int


class _Tail(msgspec.Struct):
    held: list[str]
    assumed: list[str]  # Left out, since an earlier pack held them.


class PackWriter:
    """A backend that can only be added to, by one thread."""

    url = "the pack"

    def __init__(self, sink: IO[bytes], earlier: Collection[str]) -> None:
        self._archive = tarfile.TarFile(fileobj=sink, mode="w", copybufsize=1 << 20)
        self._earlier = earlier
        self._tail = _Tail(held=[], assumed=[])
        self._add_note(_HEAD, _Head(FORMAT_VERSION))

    def _add_note(self, name: str, value: object) -> None:
        data = msgspec.json.encode(value)
        member = tarfile.TarInfo(name)
        member.size = len(data)
        self._archive.addfile(member, io.BytesIO(data))

    def size(self, name: str) -> int | None:
        if name in self._earlier and not isinstance(parse_entry(name), StepEntry):
            self._tail.assumed.append(name)
            return UNKNOWN_SIZE
        return None

    def put(self, name: str, path: Path) -> None:
        member = tarfile.TarInfo(name)
        member.size = path.stat().st_size
        with path.open("rb") as file:
            self._archive.addfile(member, file)
        self._tail.held.append(name)

    def get(self, name: str, transfer: Transfer) -> bool:
        return False

    def entries(self) -> Iterator[Listed]:
        return iter(())

    def delete(self, name: str) -> None:
        raise EnvlockError("nothing can be taken out of a pack")

    def finish(self) -> None:
        self._add_note(_TAIL, self._tail)
        self._archive.close()


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """What goes wrong while it is read is told as damage to the pack."""
    with reading(str(path), "if it is a pack, copy it again"), path.open("rb") as stream:
        yield stream


def _members(path: Path, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Those after the head, up to and with the tail. At each, the stream is at the start of its data."""
    members = tar_members(stream)
    head = next(members, None)
    if head is None or head.name != _HEAD:
        raise EnvlockError(f"{path} is not a pack", "make one with `envlock pack`")
    stream.seek(head.offset_data)
    if msgspec.json.decode(stream.read(min(head.size, 1000)), type=_Head).version > FORMAT_VERSION:
        raise EnvlockError(f"{path} is from a newer envlock", "upgrade envlock")
    for member in members:
        if not member.isreg() or member.size > MAX_DOWNLOAD_BYTES:
            raise ValueError(f"{member.name} is not a file of a fair size")
        stream.seek(member.offset_data)
        yield member
        if member.name == _TAIL:
            return
    raise EOFError("it ends early")


def _tail(member: tarfile.TarInfo, stream: IO[bytes]) -> _Tail:
    return msgspec.json.decode(stream.read(min(member.size, 1 << 28)), type=_Tail)


def starts_a_pack(start: bytes) -> bool:
    return start.startswith(f"{_HEAD}\0".encode())


def entries_of(path: Path) -> set[str]:
    """What a machine has once it has unpacked this pack and those before it."""
    with _opened(path) as stream:
        [tail] = [_tail(member, stream) for member in _members(path, stream) if member.name == _TAIL]
    return {*tail.held, *tail.assumed}


class Unpacked(NamedTuple):
    objects: list[str]  # By their names in the store.
    results: list[StepResult]
    lacking: list[str]  # Entries that the pack assumes are here, and that are not.


def read_pack(store: Store, path: Path) -> Unpacked:
    """Check each entry and store it."""
    unpacked = Unpacked([], [], [])
    assumed = []
    with _opened(path) as stream:
        for member in _members(path, stream):
            if member.name == _TAIL:
                assumed = _tail(member, stream).assumed
                continue
            entry = parse_entry(member.name)
            if not entry:
                raise ValueError(f"{member.name!r} is not a cache entry")
            with store.scratch() as staged:
                with staged.open("wb") as sink:
                    sink.writelines(chunks_of(stream, member.size))
                try:
                    _take(store, entry, staged, unpacked)
                except EnvlockError as error:
                    raise ValueError(f"{member.name}: {error.message}") from None
    unpacked.lacking.extend(name for name in assumed if _lacks(store, name))
    return unpacked


def _take(store: Store, entry: Entry, staged: Path, unpacked: Unpacked) -> None:
    match entry:
        case FileEntry():
            check_file(entry, staged)
            staged.chmod(0o444)
            store.hold([entry.store_name])
            store.publish(staged, entry.store_name)
            unpacked.objects.append(entry.store_name)
        case TreeEntry():
            layout.read_tree(store, entry.content, staged)
            unpacked.objects.append(entry.store_name)
        case StepEntry():
            unpacked.results.extend(checked_results(entry, staged))


def _lacks(store: Store, name: str) -> bool:
    entry = parse_entry(name)
    return isinstance(entry, FileEntry | TreeEntry) and not store.path(entry.store_name).exists()
