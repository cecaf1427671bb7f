"""A pack: a cache in one tar file, for a machine with no network."""

import io
import tarfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from envlock.base.errors import EnvlockError
from envlock.cache import layout
from envlock.cache.backends import Listed
from envlock.cache.signing import is_authentic
from envlock.net.transfer import MAX_DOWNLOAD_BYTES, Transfer
from envlock.store.contents import tree_name
from envlock.store.downloads import Artifact, check_hashes
from envlock.store.store import Store
from envlock.store.substitutes import StepResult
from envlock.store.unpack import chunks_of, reading, tar_members

FORMAT_VERSION = 1
_HEAD, _TAIL = "envlock-pack.json", "envlock-pack.end"


class _Head(msgspec.Struct):
    version: int


class _Tail(msgspec.Struct):
    held: list[str]
    assumed: list[str]  # Left out, since an earlier pack held them.


class PackWriter:
    """A back end that can only be added to, by one thread."""

    url = "the pack"

    def __init__(self, sink: IO[bytes], earlier: Collection[str]) -> None:
        self._archive = tarfile.TarFile(fileobj=sink, mode="w", copybufsize=1 << 20)
        self._earlier, self._tail = earlier, _Tail([], [])
        self._add_note(_HEAD, _Head(FORMAT_VERSION))

    def _add_note(self, name: str, value: object) -> None:
        data = msgspec.json.encode(value)
        member = tarfile.TarInfo(name)
        member.size = len(data)
        self._archive.addfile(member, io.BytesIO(data))

    def size(self, name: str) -> int | None:
        if name in self._earlier and "/steps/" not in name:
            self._tail.assumed.append(name)
            return -1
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
def _members(path: Path) -> Iterator[Iterator[tuple[tarfile.TarInfo, IO[bytes]]]]:
    with reading(str(path), "if it is a pack, copy it again"), path.open("rb") as stream:
        members = tar_members(stream)
        head = next(members, None)
        if head is None or head.name != _HEAD:
            raise EnvlockError(f"{path} is not a pack", "make one with `envlock pack`")
        stream.seek(head.offset_data)
        if msgspec.json.decode(stream.read(min(head.size, 1000)), type=_Head).version > FORMAT_VERSION:
            raise EnvlockError(f"{path} is from a newer envlock", "upgrade envlock")

        def positioned() -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
            for member in members:
                if not member.isreg() or member.size > MAX_DOWNLOAD_BYTES:
                    raise ValueError(f"{member.name} is not a file of a fair size")
                stream.seek(member.offset_data)
                yield member, stream
                if member.name == _TAIL:
                    return
            raise EOFError("it ends early")

        yield positioned()


def _tail(member: tarfile.TarInfo, stream: IO[bytes]) -> _Tail:
    return msgspec.json.decode(stream.read(min(member.size, 1 << 28)), type=_Tail)


def starts_a_pack(start: bytes) -> bool:
    return start.startswith(f"{_HEAD}\0".encode())


def entries_of(path: Path) -> set[str]:
    """What a machine has once it has unpacked this pack and those before it."""
    with _members(path) as members:
        [tail] = [_tail(member, stream) for member, stream in members if member.name == _TAIL]
    return {*tail.held, *tail.assumed}


def read_pack(store: Store, path: Path) -> tuple[list[str], list[StepResult], list[str]]:
    """Check each entry and store it. Gives the objects, the results, and entries that it assumes are here."""
    objects: list[str] = []
    results, assumed = [], []
    with _members(path) as members:
        for member, stream in members:
            if member.name == _TAIL:
                assumed = _tail(member, stream).assumed
                continue
            if not (entry := layout.ENTRY.fullmatch(member.name)):
                raise ValueError(f"{member.name!r} is not a cache entry")
            with store.scratch() as staged:
                with staged.open("wb") as sink:
                    sink.writelines(chunks_of(stream, member.size))
                try:
                    results += accept(store, member.name, staged)
                except EnvlockError as error:
                    raise ValueError(f"{member.name}: {error.message}") from None
                if entry[1]:
                    staged.chmod(0o444)
                    store.hold([f"downloads/{entry[1]}"])
                    store.publish(staged, f"downloads/{entry[1]}")
            objects += filter(None, [object_of(member.name)])
    return objects, results, [name for name in assumed if (own := object_of(name)) and not store.path(own).exists()]


def object_of(name: str) -> str | None:
    entry = layout.ENTRY.fullmatch(name)
    return (f"downloads/{entry[1]}" if entry[1] else tree_name(entry[2]) if entry[2] else None) if entry else None


def accept(store: Store, name: str, path: Path) -> list[StepResult]:
    """Refuse an entry that is not what its name says. A tree is unpacked into the store to see that."""
    entry = layout.ENTRY.fullmatch(name)
    assert entry is not None
    if entry[1]:
        algorithm, _, digest = entry[1].partition("-")
        check_hashes(path, Artifact("it", {algorithm: digest}))
    elif entry[2]:
        layout.read_tree(store, entry[2], path)
    else:
        results = layout.decode_results(path.read_bytes()) if path.stat().st_size <= layout.MAX_RESULTS_BYTES else []
        if not results or not all(is_authentic(result, entry[3]) for result in results):
            raise EnvlockError("it has no valid signature")
        return results
    return []
