"""Comparing a whole folder with its listing, quickly: tens of thousands of files at each install."""

import os
import stat
from collections.abc import Callable

from envlock.store.listing import Entry, differences

_MODE_BITS = 0o170722
_MODES = {"file": 0o100400, "program": 0o100500}
_FORMATS = {"folder": stat.S_IFDIR, "link": stat.S_IFLNK}


def looks_untouched(top: str, entries: list[Entry], since: float, is_exempt: Callable[[str], bool]) -> bool:
    """One stat for each entry, and no folder is read: adding or removing a name moves its folder's time."""
    descriptor = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for entry in entries:
            try:
                found = os.lstat(entry.path, dir_fd=descriptor)
            except OSError:
                is_as_listed = False
            else:
                if entry.kind in _MODES:
                    is_as_listed = (
                        found.st_mtime == entry.mtime
                        and found.st_size == entry.size
                        and found.st_mode & _MODE_BITS == _MODES[entry.kind]
                    )
                else:
                    is_as_listed = found.st_mtime <= since and stat.S_IFMT(found.st_mode) == _FORMATS[entry.kind]
            if not (is_as_listed or is_exempt(entry.path)):
                return False
        return os.fstat(descriptor).st_mtime <= since
    finally:
        os.close(descriptor)


def survey(top: str, entries: list[Entry], is_exempt: Callable[[str], bool]) -> list[tuple[str, str]]:
    """Each path that is missing, was changed or was added. `is_exempt` names files and folders to pass over."""
    by_folder: dict[str, dict[str, Entry]] = {"": {}}
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if folder not in by_folder:
            _add_folder(by_folder, folder)
        by_folder[folder][name] = entry
        if entry.kind == "folder" and entry.path not in by_folder:
            by_folder[entry.path] = {}
    faults: list[tuple[str, str]] = []
    for folder, listed in by_folder.items():
        if not is_exempt(folder):
            faults += _survey_folder(top, folder, listed, is_exempt)
    return faults


def _add_folder(by_folder: dict[str, dict[str, Entry]], folder: str) -> None:
    parent, _, name = folder.rpartition("/")
    if parent not in by_folder:
        _add_folder(by_folder, parent)
    by_folder[parent][name] = Entry(folder, "folder")
    by_folder[folder] = {}


def _survey_folder(
    top: str, folder: str, listed: dict[str, Entry], is_exempt: Callable[[str], bool]
) -> list[tuple[str, str]]:
    try:
        descriptor = os.open(f"{top}/{folder}".rstrip("/"), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        # Whatever stands in its place has to go before anything is written through it.
        return [(folder, "was added" if os.path.lexists(f"{top}/{folder}") else "is missing")]
    try:
        added = set(os.listdir(descriptor)).difference(listed)
        doubted = []
        for name, entry in listed.items():
            if entry.kind == "folder":
                continue
            try:
                found = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
            except OSError:
                doubted.append(entry)
                continue
            if (
                found.st_mode & _MODE_BITS != _MODES.get(entry.kind)
                or found.st_size != entry.size
                or found.st_mtime != entry.mtime
            ):
                doubted.append(entry)
    finally:
        os.close(descriptor)
    faults = [(os.path.join(folder, name), "was added") for name in sorted(added)]
    faults += differences(top, doubted, thorough=False) if doubted else []
    return [fault for fault in faults if not is_exempt(fault[0])]
