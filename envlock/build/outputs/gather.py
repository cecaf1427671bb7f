"""Gathering the files of an output's steps in one folder."""

from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.build.outputs.pack_inputs import Packing, Part
from envlock.project.manifest.build_schema import OutputTable
from envlock.store import records
from envlock.store.contents import copy_out, files_of, tree_name
from envlock.store.listing import Entry
from envlock.store.store import Store


def gather(store: Store, packing: Packing, folder: Path) -> None:
    table = packing.output.table
    top = f"{inner_path(table.root)}/".lstrip("/")
    owners = _Owners(packing.label)
    for part in packing.parts:
        taken = []
        for path, entry in _selected(store, part, table, top):
            is_later_pythons = (
                packing.from_backend and part is not packing.parts[0] and path.endswith(".dist-info/WHEEL")
            )
            if not is_later_pythons and owners.claim(path, part.name, entry):
                taken.append(entry)
        copy_out(files_of(store, part.content), taken, folder, top)
    if not owners.of_files:
        hint = "its steps must write under $OUT; check root, include and exclude"
        raise EnvlockError(f"{packing.label} holds no file", hint)


def _selected(store: Store, part: Part, table: OutputTable, top: str) -> Iterator[tuple[str, Entry]]:
    """Each with its path in the output."""
    include = GitIgnoreSpec.from_lines(table.include or ["*"])
    exclude = GitIgnoreSpec.from_lines(table.exclude)
    for entry in records.read_listing(store.path(tree_name(part.content))):
        if entry.kind == "folder" or not entry.path.startswith(top):
            continue
        path = entry.path.removeprefix(top)
        if include.match_file(path) and not exclude.match_file(path):
            yield path, entry


class _Owners:
    """Which step wrote each path. Two may write one file, if they agree on it."""

    def __init__(self, label: str) -> None:
        self._label = label
        self.of_files: dict[str, tuple[str, Entry]] = {}
        self._of_folders: dict[str, str] = {}

    def claim(self, path: str, step: str, entry: Entry) -> bool:
        """Says whether the step is the first to write it."""
        folders = [path[:index] for index, letter in enumerate(path) if letter == "/"]
        if path in self._of_folders:
            raise self._clash(path, self._of_folders[path], step)
        for folder in folders:
            if folder in self.of_files:
                raise self._clash(path, self.of_files[folder][0], step)
            self._of_folders[folder] = step
        if path not in self.of_files:
            self.of_files[path] = step, entry
            return True
        other, first = self.of_files[path]
        if (first.kind, first.content) != (entry.kind, entry.content):
            raise self._clash(path, other, step)
        return False

    def _clash(self, path: str, first: str, second: str) -> EnvlockError:
        hint = "make it in one step only, or leave it out with `exclude`"
        return EnvlockError(f"{self._label}: {first} and {second} both write {path}, with different bytes", hint)
