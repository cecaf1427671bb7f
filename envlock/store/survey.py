"""Comparing a whole folder with its listing, quickly: tens of thousands of files at each install."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator

from envlock.store.listing import FILE_MODES, MODE_BITS, Change, Difference, Entry, differences

IsExempt = Callable[[str], bool]  # Names the files and folders to pass over.

_TYPES = {"folder": stat.S_IFDIR, "link": stat.S_IFLNK}
_NEVER = float("-inf")


def looks_untouched(top: str, entries: list[Entry], since: float, is_exempt: IsExempt) -> bool:
    """One stat for each entry, and no folder is read: adding or removing a name moves its folder's time."""
    descriptor = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for entry in _in_doubt(descriptor, "", entries, since):
            if not is_exempt(entry.path):
                return False
        return os.fstat(descriptor).st_mtime <= since
    finally:
        os.close(descriptor)


def survey(top: str, entries: list[Entry], is_exempt: IsExempt) -> list[Difference]:
    """Each path that is missing, was changed or was added."""
    found: list[Difference] = []
    for folder, listed in _by_folder(entries).items():
        if not is_exempt(folder):
            found += _survey_folder(top, folder, listed, is_exempt)
    return found


def _in_doubt(descriptor: int, folder: str, entries: Iterable[Entry], since: float) -> Iterator[Entry]:
    """The entries in the open `folder` that a stat does not vouch for.

    A file must have its listed size, time and mode. A link or a folder must be no newer than `since`.
    """
    start = len(f"{folder}/") if folder else 0
    for entry in entries:
        name = entry.path[start:] if start else entry.path  # Even an idle slice is 3% of this loop.
        try:
            found = os.lstat(name, dir_fd=descriptor)
        except OSError:
            yield entry
            continue
        if entry.kind in FILE_MODES:
            mode = FILE_MODES[entry.kind]
            if found.st_mtime != entry.mtime or found.st_size != entry.size or found.st_mode & MODE_BITS != mode:
                yield entry
        elif found.st_mtime > since or stat.S_IFMT(found.st_mode) != _TYPES[entry.kind]:
            yield entry


def _by_folder(entries: list[Entry]) -> dict[str, dict[str, Entry]]:
    """For each folder, listed or only implied, its entries by name."""
    by_folder: dict[str, dict[str, Entry]] = {"": {}}
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if folder not in by_folder:
            _add_folder(by_folder, folder)
        by_folder[folder][name] = entry
        if entry.kind == "folder" and entry.path not in by_folder:
            by_folder[entry.path] = {}
    return by_folder


def _add_folder(by_folder: dict[str, dict[str, Entry]], folder: str) -> None:
    parent, _, name = folder.rpartition("/")
    if parent not in by_folder:
        _add_folder(by_folder, parent)
    by_folder[parent][name] = Entry(folder, "folder")
    by_folder[folder] = {}


def _survey_folder(top: str, folder: str, listed: dict[str, Entry], is_exempt: IsExempt) -> list[Difference]:
    try:
        descriptor = os.open(f"{top}/{folder}".rstrip("/"), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        # Whatever stands in its place has to go before anything is written through it.
        is_replaced = os.path.lexists(f"{top}/{folder}")
        return [Difference(folder, Change.ADDED if is_replaced else Change.MISSING)]
    try:
        added = set(os.listdir(descriptor)).difference(listed)
        files_and_links = [entry for entry in listed.values() if entry.kind != "folder"]
        doubted = list(_in_doubt(descriptor, folder, files_and_links, since=_NEVER))
    finally:
        os.close(descriptor)
    found = [Difference(os.path.join(folder, name), Change.ADDED) for name in sorted(added)]
    if doubted:
        found += differences(top, doubted, thorough=False)
    return [each for each in found if not is_exempt(each.path)]
