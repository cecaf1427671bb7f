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
from envlock.store.listing import Entry, decode_listing, differences, walk

RECORD_FOLDER = ".envlock"


class Record(msgspec.Struct):
    boot: str
    listing: str  # The BLAKE3 digest of the listing file.
    refs: list[str]  # Objects that gc keeps with this one.
    details: msgspec.Raw  # What its maker needs to use it, or to make it again.
    checksum: str  # Of refs and details.


class Unreadable(Exception):
    """The record or listing is missing or damaged."""


def files_folder(folder: Path) -> Path:
    """An environment is its own top folder; a tree keeps its files apart from its record."""
    return folder if folder.parent.name == "envs" else folder / "files"


def write_record(folder: Path, listings: list[bytes], refs: list[str], details: object) -> None:
    """`listings` are encoded lists of entries; for one path, the last entry counts."""
    listing = msgspec.msgpack.encode(listings)
    encoded = msgspec.Raw(msgspec.json.encode(details))
    record = Record(host.boot(), blake3(listing).hexdigest(), refs, encoded, key_of(refs, bytes(encoded)))
    (folder / RECORD_FOLDER).mkdir(exist_ok=True)
    (folder / RECORD_FOLDER / "listing").write_bytes(listing)
    (folder / RECORD_FOLDER / "record").write_bytes(msgspec.json.encode(record))
    if not record.boot:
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
    parts = [decode_listing(part) for part in listings]
    return parts[0] if len(parts) == 1 else list({entry.path: entry for part in parts for entry in part}.values())


def adopt_record(folder: Path, staged: Path) -> None:
    """Give an object the record of a fresh copy, once it holds the same files."""
    (folder / RECORD_FOLDER / "settled").unlink(missing_ok=True)
    for name in sorted(os.listdir(staged / RECORD_FOLDER)):
        if (staged / RECORD_FOLDER / name).is_file():
            os.utime(staged / RECORD_FOLDER / name)
            os.replace(staged / RECORD_FOLDER / name, folder / RECORD_FOLDER / name)


def is_settled(folder: Path) -> bool:
    return (folder / RECORD_FOLDER / "settled").exists()


def mark_settled(folder: Path) -> None:
    with suppress(OSError):
        (folder / RECORD_FOLDER / "settled").touch()


def is_whole(folder: Path, look_for_edits: bool = True) -> bool:
    try:
        unproven = read_record(folder).boot != host.boot() and not is_settled(folder)
        if (unproven or look_for_edits) and any(_differences(folder, read_listing(folder), unproven)):
            return False
    except Unreadable:
        return False
    if unproven:
        mark_settled(folder)
    return True


def damage(folder: Path) -> list[str]:
    """All that is wrong with an object, by hashing every file."""
    try:
        entries = read_listing(folder)
    except Unreadable as error:
        return [str(error)]
    faults = list(_differences(folder, entries, thorough=True))
    listed = {entry.path for entry in entries}
    top = files_folder(folder)
    for path, child in walk(str(top)) if top.is_dir() else ():
        if not (path in listed or child.is_dir(follow_symlinks=False) or _is_exempt(folder, path)):
            faults.append(f"{path} was added")
    return faults


def _differences(folder: Path, entries: list[Entry], thorough: bool) -> Iterator[str]:
    if files_folder(folder) == folder:
        entries = [entry for entry in entries if not _is_bytecode(entry.path)]
    return map(" ".join, differences(str(files_folder(folder)), entries, thorough))


def _is_exempt(folder: Path, path: str) -> bool:
    return files_folder(folder) == folder and is_unlisted(path)


def is_unlisted(path: str) -> bool:
    """Whether a file or folder of an environment may differ from its listing."""
    return f"{path}/".startswith(f"{RECORD_FOLDER}/") or _is_bytecode(path)


def _is_bytecode(path: str) -> bool:
    """What Python writes for itself: in `__pycache__`, or for Python 2 beside the source."""
    return "__pycache__/" in f"{path}/" or (path.startswith("lib/python2") and path.endswith((".pyc", ".pyo")))
