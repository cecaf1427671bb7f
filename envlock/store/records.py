"""The record that an unpacked object carries: its listing, its origin, and whether it is on disk.

Flushing every file would cost a third of an install. An object instead names the boot that wrote
it. In that boot the kernel's cache vouches for it; in any other it is hashed once before use.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from blake3 import blake3

from envlock.base import host
from envlock.base.digest import key_of
from envlock.store.listing import Change, Difference, Entry, decode_listing, differences, walk
from envlock.store.store import ObjectKind

RECORD_FOLDER = ".envlock"


class Record(msgspec.Struct):
    boot: str
    listing: str  # The BLAKE3 digest of the listing file.
    refs: list[str]  # Objects that gc keeps with this one.
    details: msgspec.Raw  # What its maker needs to use it, or to make it again.
    checksum: str  # Of refs and details.


class Unreadable(Exception):
    """The record or listing is missing or damaged."""


def _is_environment(folder: Path) -> bool:
    return folder.parent.name == ObjectKind.ENVIRONMENT


def files_folder(folder: Path) -> Path:
    """An environment is its own top folder; a tree keeps its files apart from its record."""
    return folder if _is_environment(folder) else folder / "files"


def write_record(folder: Path, listings: list[bytes], refs: list[str], details: object) -> None:
    """`listings` are encoded lists of entries; for one path, the last entry counts."""
    listing = msgspec.msgpack.encode(listings)
    encoded = msgspec.Raw(msgspec.json.encode(details))
    record = Record(
        boot=host.boot(),
        listing=blake3(listing).hexdigest(),
        refs=refs,
        details=encoded,
        checksum=key_of(refs, bytes(encoded)),
    )
    (folder / RECORD_FOLDER).mkdir(exist_ok=True)
    (folder / RECORD_FOLDER / "listing").write_bytes(listing)
    (folder / RECORD_FOLDER / "record").write_bytes(msgspec.json.encode(record))
    if not record.boot:  # This system cannot tell one boot from the next.
        os.sync()
        mark_settled(folder)


def read_record(folder: Path) -> Record:
    with suppress(FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        record = msgspec.json.decode((folder / RECORD_FOLDER / "record").read_bytes(), type=Record)
        if record.checksum == key_of(record.refs, bytes(record.details)):
            return record
    raise Unreadable("its record is missing or damaged")


def read_listing(folder: Path) -> list[Entry]:
    return joined(listing_parts(folder))


def listing_parts(folder: Path) -> list[bytes]:
    with suppress(FileNotFoundError):
        listing = (folder / RECORD_FOLDER / "listing").read_bytes()
        if blake3(listing).hexdigest() == read_record(folder).listing:
            return msgspec.msgpack.decode(listing, type=list[bytes])
    raise Unreadable("its listing is missing or damaged")


def joined(listings: list[bytes]) -> list[Entry]:
    """One listing from several. For one path, the last entry counts."""
    if len(listings) == 1:
        return decode_listing(listings[0])
    by_path: dict[str, Entry] = {}
    for listing in listings:
        for entry in decode_listing(listing):
            by_path[entry.path] = entry
    return list(by_path.values())


def adopt_record(folder: Path, staged: Path) -> None:
    """Give an object the record of a fresh copy, once it holds the same files."""
    (folder / RECORD_FOLDER / "settled").unlink(missing_ok=True)
    for name in sorted(os.listdir(staged / RECORD_FOLDER)):
        if (staged / RECORD_FOLDER / name).is_file():
            os.utime(staged / RECORD_FOLDER / name)
            os.replace(staged / RECORD_FOLDER / name, folder / RECORD_FOLDER / name)


def is_settled(folder: Path) -> bool:
    """Whether it is known to have reached the disk."""
    return (folder / RECORD_FOLDER / "settled").exists()


def mark_settled(folder: Path) -> None:
    with suppress(OSError):
        (folder / RECORD_FOLDER / "settled").touch()


def is_whole(folder: Path, look_for_edits: bool = True) -> bool:
    try:
        may_be_torn = read_record(folder).boot != host.boot() and not is_settled(folder)
        if not (may_be_torn or look_for_edits):
            return True
        entries = read_listing(folder)
    except Unreadable:
        return False
    if any(_differences(folder, entries, thorough=may_be_torn)):
        return False
    if may_be_torn:
        mark_settled(folder)
    return True


def damage(folder: Path) -> list[str]:
    """All that is wrong with an object, by hashing every file."""
    try:
        entries = read_listing(folder)
    except Unreadable as error:
        return [str(error)]
    found = [*_differences(folder, entries, thorough=True), *_additions(folder, entries)]
    return [str(difference) for difference in found]


def _differences(folder: Path, entries: list[Entry], thorough: bool) -> Iterator[Difference]:
    if _is_environment(folder):
        entries = [entry for entry in entries if not _is_bytecode(entry.path)]
    return differences(str(files_folder(folder)), entries, thorough)


def _additions(folder: Path, entries: list[Entry]) -> Iterator[Difference]:
    top = files_folder(folder)
    if not top.is_dir():
        return
    listed = {entry.path for entry in entries}
    for path, child in walk(str(top)):
        if path in listed or child.is_dir(follow_symlinks=False):
            continue
        if not (_is_environment(folder) and is_unlisted(path)):
            yield Difference(path, Change.ADDED)


def is_unlisted(path: str) -> bool:
    """Whether a file or folder of an environment may differ from its listing."""
    return f"{path}/".startswith(f"{RECORD_FOLDER}/") or _is_bytecode(path)


def _is_bytecode(path: str) -> bool:
    """What Python writes for itself: in `__pycache__`, or for Python 2 beside the source."""
    if "__pycache__/" in f"{path}/":
        return True
    return path.startswith("lib/python2") and path.endswith((".pyc", ".pyo"))
