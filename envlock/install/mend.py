"""Putting an environment right where it stands, under whatever runs in it."""

import os
from contextlib import suppress
from pathlib import Path

from envlock.base.files import remove
from envlock.store import records
from envlock.store.listing import Entry, differences
from envlock.store.survey import survey


def mend(prefix: Path, staged: Path, entries: list[Entry], folders: set[str]) -> None:
    """Make `prefix` hold `entries`, with files from a fresh `staged` copy. Its folders are left writable."""
    for path, how in survey(str(prefix), entries, records.is_unlisted):
        if how == "was added":
            _unseal((prefix / path).parent)
            remove(prefix / path)
    for folder in sorted(folders):
        if not (prefix / folder).is_dir():
            _unseal((prefix / folder).parent)
            remove(prefix / folder)
            (prefix / folder).mkdir()
    for path, _ in list(differences(str(prefix), entries, thorough=False)):
        target = prefix / path
        _unseal(target.parent)
        if target.is_dir() and not target.is_symlink():
            remove(target)
        os.replace(staged / path, target)


def _unseal(folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.chmod(folder.stat().st_mode | 0o700)
