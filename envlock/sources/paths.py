"""A file or folder on this machine, as a source."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import cast

import msgspec

from envlock import inputs
from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.inputs import folders
from envlock.inputs.files import file_digest, starts_as_a_key
from envlock.store.contents import content_of, copy_out
from envlock.store.listing import Entry, Kind
from envlock.store.memos import asked

_UNDECODED = re.compile("[\udc80-\udcff]")  # How Python holds the bytes of a name that are not UTF-8.


class ProjectPath(msgspec.Struct, frozen=True, dict=True):
    path: str
    root: str  # With none, nothing is left out: the folder is a vendor's and not the project's.

    def entries(self, context: Context) -> list[Entry]:
        """Read once, so that all steps which share this source see the same files."""
        kept: dict[str, tuple[list[Entry], inputs.Record]] = vars(self)  # The fields are frozen, and this is not.
        if "entries_read" not in kept:
            with inputs.Recording(apart=True) as record:
                kept["entries_read"] = self._read_entries(context), record
        entries, record = kept["entries_read"]
        inputs.include(record)
        return entries

    def _read_entries(self, context: Context) -> list[Entry]:
        context.trust.require_path(self.path)
        if not inputs.exists(self.path):
            raise EnvlockError(f"there is no {self.path}")
        if inputs.is_folder(self.path):
            found = asked(context.store, folders.entries, self.path, self.root)
        else:
            found = asked(context.store, folders.single_entry, self.path)
        return checked_entries(self.path, found)

    def identity(self, context: Context) -> str:
        return content_of(self.entries(context))

    def fetch(self, context: Context) -> list[str]:
        return []

    def folder(self, context: Context) -> Path:
        return Path(self.path)

    def copy_to(self, context: Context, target: Path) -> None:
        folder = self.path if inputs.is_folder(self.path) else os.path.dirname(self.path)
        copy_unchanged(folder, self.entries(context), target)


def checked_entries(folder: str, found: list[tuple[str, str, bytes]]) -> list[Entry]:
    for name, _, _ in found:
        if not name.isascii() and _UNDECODED.search(name):
            path = f"{folder}/{name}"
            raise EnvlockError(f"{path!r} is not a UTF-8 name", "rename it, or list it in .gitignore")
    return without_keys(folder, found)


def without_keys(folder: str, found: Iterable[tuple[str, str, bytes]]) -> list[Entry]:
    entries = []
    for name, kind, content in found:
        if kind == "key":
            report.warn(f"{name} is a signing key, so builds do not see it in {folder}; keep it outside the project")
        else:
            entries.append(Entry(name, cast(Kind, kind), content=content))
    return entries


def check_for_build(context: Context, path: Path) -> None:
    """For a single file that goes into a build, such as a patch or a licence."""
    context.trust.require_path(path)
    if inputs.is_file(path) and starts_as_a_key(str(path)):
        raise EnvlockError(f"{path} is a signing key, and cannot go into a build", "name another file")


def read_for_build(context: Context, path: Path) -> bytes:
    check_for_build(context, path)
    return inputs.read(path)


def copy_unchanged(folder: str, entries: list[Entry], target: Path) -> None:
    """A build must see the very bytes that its key stands for."""
    copy_out(Path(folder), entries, target)
    for entry in entries:
        if entry.kind != "link" and file_digest(target / entry.path) != entry.content:
            raise EnvlockError(f"{folder}/{entry.path} changed during the build", "run it again")
