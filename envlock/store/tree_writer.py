"""Filling a folder from an untrusted list of files, refusing what would harm it or its surroundings."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path, is_within
from envlock.store.listing import FIXED_TIME, Entry, write_file

MAX_ENTRIES = 1_000_000
MAX_DEPTH = 200
FREE_BYTES = 4 << 30  # Any archive may unpack to this much, and a large one to MAX_RATIO times its size.
MAX_RATIO = 100
HINT = "nothing was taken from it; tell its maker, or pick another version"


class BadArchive(EnvlockError):
    pass


class TreeWriter:
    """Fills an empty folder. Links are made last, so that nothing is ever written through one."""

    def __init__(self, folder: Path, packed_size: int | None = None) -> None:
        self._top = str(folder)
        self._limit = None if packed_size is None else max(FREE_BYTES, MAX_RATIO * packed_size)
        self._size = 0
        self._count = 0
        self._folders = {""}
        self.entries: dict[str, Entry] = {}
        folder.mkdir(parents=True)

    def admit(self, name: str, size: int = 0) -> str:
        """Check an entry, whether or not it will be kept, and give its plain path."""
        path = inner_path(name)
        if path is None:
            raise BadArchive(f"the path {name!r} leaves its folder")
        if not path.isascii() and any("\ud800" <= letter <= "\udfff" for letter in path):
            raise BadArchive(f"the path {name!r} is not UTF-8")
        self._size += size
        self._count += 1
        if size < 0 or (self._limit and self._size > self._limit):
            raise BadArchive(f"it unpacks to more than the limit of {(self._limit or 0) >> 30} GiB")
        if self._count > MAX_ENTRIES or path.count("/") > MAX_DEPTH:
            raise BadArchive(f"it is past the limit of {MAX_ENTRIES:,} entries or {MAX_DEPTH} levels")
        return path

    def folder(self, path: str) -> None:
        if path not in self._folders:
            self._claim(path)
            os.mkdir(f"{self._top}/{path}")
            self._folders.add(path)

    def file(self, path: str, chunks: Iterable[bytes], executable: bool, mtime: int = FIXED_TIME) -> None:
        self._claim(path)
        self.entries[path] = write_file(f"{self._top}/{path}", path, chunks, executable, mtime)

    def same_file(self, path: str, original: str) -> None:
        entry = self.entries.get(inner_path(original) or "")
        if entry is None:
            raise BadArchive(f"{path} is a hard link to {original!r}, which is not in it")
        if entry.kind == "link":
            self.link(path, entry.target)
            return
        self._claim(path)
        os.link(f"{self._top}/{entry.path}", f"{self._top}/{path}")
        self.entries[path] = msgspec.structs.replace(entry, path=path)

    def link(self, path: str, target: str) -> None:
        self._claim(path)
        if not target or "\0" in target:
            raise BadArchive(f"the link {path} has no target")
        self.entries[path] = Entry(path, "link", content=os.fsencode(target))

    def _claim(self, path: str) -> None:
        if path in self.entries or path in self._folders:
            raise BadArchive(f"it holds {path!r} twice, or as both a folder and a file or link")
        parent = path.rpartition("/")[0]
        if parent not in self._folders:
            self.folder(parent)

    def finish(self) -> list[Entry]:
        """Make the links, and give the listing. It names a folder only if that is empty."""
        self._make_links()
        filled = {path.rpartition("/")[0] for path in (*self.entries, *self._folders)}
        empty = [Entry(path, "folder") for path in self._folders - filled]
        return sorted([*self.entries.values(), *empty], key=lambda entry: entry.path)

    def _make_links(self) -> None:
        links = [entry for entry in self.entries.values() if entry.kind == "link"]
        for entry in links:
            os.symlink(entry.content, f"{self._top}/{entry.path}")
        for entry in links:
            # Only `..` or a leading slash can begin a way out.
            suspect = entry.target.startswith("/") or ".." in entry.target
            if suspect and self._leads_out(entry):
                raise BadArchive(f"the link {entry.path} -> {entry.target} leaves its folder")

    def _leads_out(self, link: Entry) -> bool:
        direct = os.path.normpath(os.path.join(os.path.dirname(link.path), link.target))
        if inner_path(direct) is None:
            return True
        # A `..` that follows a name may follow a link, and then the text alone misleads.
        return ".." in link.target.lstrip("./") and not is_within(f"{self._top}/{link.path}", self._top)


@contextmanager
def naming_faults(name: str, hint: str = HINT) -> Iterator[None]:
    """Turn whatever is wrong with what a tree is written from into an error that names it."""
    try:
        yield
    except BadArchive as error:
        raise EnvlockError(f"{name} is refused: {error.message}", hint) from None
    except (OSError, ValueError, RuntimeError, OverflowError) as error:
        # bz2 and gzip report bad data as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        raise EnvlockError(f"{name} is damaged: {error}", hint) from None
