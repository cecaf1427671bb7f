"""A copy of a project's files for a backend to work in, so that it never writes among the user's."""

import os
from pathlib import Path

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.inputs.files import file_digest
from envlock.inputs.record import signature, size_in
from envlock.inputs.selection import project_files
from envlock.sources.paths import ProjectPath, copy_unchanged, without_keys
from envlock.store.listing import Entry

_LARGEST_COPIED = 32 << 20  # A larger file is data, most likely, and is shown through a link.


class Snapshot:
    def __init__(self, source: ProjectPath, copy: Path) -> None:
        self.folder, self.copy = source.path, copy
        with inputs.Recording(apart=True):
            self.files = project_files(source.path, source.root)
            self._signatures = {name: signature(f"{self.folder}/{name}", False) for name in self.files}
            self.large = {name for name, found in self._signatures.items() if size_in(found) > _LARGEST_COPIED}
            self.entries = {name: inputs.entry(f"{self.folder}/{name}") for name in self.files.keys() - self.large}
        if gone := [name for name, (kind, _) in self.entries.items() if not kind]:
            raise EnvlockError(f"{self.folder}/{gone[0]} changed during the build", "run it again")
        listed = without_keys(self.folder, ((name, *entry) for name, entry in self.entries.items()))
        links = [Entry(name, "link", content=os.fsencode(f"{self.folder}/{name}")) for name in self.large]
        copy_unchanged(self.folder, [*listed, *links], copy)

    def holds_as_copied(self, name: str) -> bool:
        """Whether a path in the copy is one of the project's files, and the backend left it alone."""
        if name not in self.files:
            return False
        return (self.copy / name).is_symlink() or file_digest(self.copy / name) == self.entry(name)[1]

    def entry(self, name: str) -> tuple[str, bytes]:
        """As the backend saw it."""
        if name not in self.entries:
            with inputs.Recording(apart=True):
                self.entries[name] = inputs.entry(f"{self.folder}/{name}")
            if signature(f"{self.folder}/{name}", False) != self._signatures[name]:
                raise EnvlockError(f"{self.folder}/{name} changed during the build", "run it again")
        return self.entries[name]
