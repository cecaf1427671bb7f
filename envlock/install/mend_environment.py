"""Putting an environment right where it stands, under whatever runs in it."""

import os
from contextlib import suppress
from pathlib import Path

from envlock.base.files import remove
from envlock.store import records
from envlock.store.listing import Change, Entry, differences
from envlock.store.survey import survey


def mend(prefix: Path, staged: Path, entries: list[Entry], folders: set[str]) -> None:
    """Make `prefix` hold `entries`, with files from a fresh `staged` copy. Its folders are left writable."""
    _remove_additions(prefix, entries)
    _restore_folders(prefix, folders)
    _restore_files(prefix, staged, entries)


def _remove_additions(prefix: Path, entries: list[Entry]) -> None:
    for path, change in survey(str(prefix), entries, records.is_unlisted):
        if change is Change.ADDED:
            _unseal((prefix / path).parent)
            remove(prefix / path)


def _restore_folders(prefix: Path, folders: set[str]) -> None:
    for folder in sorted(folders):
        target = prefix / folder
        if not target.is_dir():
            _unseal(target.parent)
            remove(target)
            target.mkdir()


def _restore_files(prefix: Path, staged: Path, entries: list[Entry]) -> None:
    for path, _ in list(differences(str(prefix), entries, thorough=False)):
        target = prefix / path
        _unseal(target.parent)
        if target.is_dir() and not target.is_symlink():
            remove(target)
        os.replace(staged / path, target)


def _unseal(folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.chmod(folder.stat().st_mode | 0o700)
