"""What a build left in a snapshot: modules, libraries and data that the project uses, and the backend's own files."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from envlock.build.python.editor_commands import COMPILE_COMMANDS
from envlock.build.python.snapshot import Snapshot
from envlock.inputs.selection import parents_of
from envlock.store.listing import read_chunks

_BINARY_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LARGEST_TEXT = 64 << 20


class Layout:
    """What each product is, by where it lies among the project's files."""

    def __init__(self, snapshot: Snapshot, made: list[str]) -> None:
        """`made` are the files that the build added or changed."""
        self._copy, self._project, self._files = snapshot.copy, snapshot.folder, snapshot.files
        self._made = made
        self._compile_commands = os.path.join(snapshot.inner, COMPILE_COMMANDS)
        self._folders = parents_of(set(snapshot.files))
        # A new folder at the top is a package if it says so. Any other is the backend's own, such as build/.
        with_python = [*snapshot.files, *(path for path in made if self._is_top_of_new_package(path))]
        tops = parents_of({f"{snapshot.inner}/"})  # The project's folder, and those above it.
        self._packages = {os.path.dirname(path) for path in with_python if path.endswith(".py")} - tops
        self.modules = [path for path in made if self._is_in_use(path) and _is_module(snapshot.copy / path)]
        stems = {_stem(path) for path in self.modules}
        self._stays = {*stems, *(self.top_made(path) for path in made if path not in snapshot.files)}

    def _is_top_of_new_package(self, path: str) -> bool:
        return os.path.basename(path) == "__init__.py" and os.path.dirname(os.path.dirname(path)) in self._folders

    def top_made(self, path: str) -> str:
        """The outermost folder that the build made on the way to a product, or else the product."""
        while os.path.dirname(path) not in self._folders:
            path = os.path.dirname(path)
        return path

    def _is_in_package(self, path: str) -> bool:
        return not self._packages.isdisjoint(parents_of({path}))

    def _is_in_use(self, path: str) -> bool:
        return self._is_in_package(path) or os.path.dirname(path) in self._folders

    def linked(self) -> list[str]:
        """Libraries, programs and data, which code finds by their paths."""
        sources = {os.path.splitext(path)[0] for path in self._files}
        found = []
        for path in set(self._made).difference(self.modules):
            stem, ending = os.path.splitext(path)
            if ending in (".c", ".cpp") and stem in sources:
                continue  # Cython's step on the way to a module.
            is_data = self._is_in_package(path) and path not in self._files
            if is_data or path == self._compile_commands or (self._is_in_use(path) and is_binary(self._copy / path)):
                found.append(path)
        return sorted(found)

    def finder_table(self) -> dict[str, list[str]]:
        """For each name that the build added to a folder of the project's, those folders."""
        table: dict[str, set[str]] = {}
        for path in self.modules:
            added = _stem(path) if self.top_made(path) == path else self.top_made(path)
            folder, name = os.path.split(added)
            if name == "__init__":
                table.setdefault(name, set()).add(folder)
                folder, name = os.path.split(folder)
            table.setdefault(name, set()).add(folder or ".")
        return {name: sorted(folders) for name, folders in sorted(table.items())}

    def point_at_project(self, path: Path) -> None:
        """Paths into the snapshot become the project's own, unless they lead to a product."""
        if path.is_symlink() or path.stat().st_size > _LARGEST_TEXT:
            return
        text, copy = path.read_bytes(), bytes(self._copy)
        if copy not in text or b"\0" in text:
            return
        # With no products, the pattern must match none: text has no NUL.
        products = b"|".join(re.escape(os.fsencode(each)) for each in self._stays) or rb"\0"
        pattern = re.escape(copy) + rb"(?!/(?:" + products + rb")(?![\w.-]))"
        project = _spelled_for(path, self._project)
        path.write_bytes(re.sub(pattern, lambda match: project, text))

    def named_in(self, wheel_files: list[Path]) -> set[str]:
        """The products, or their folders, that the wheel still names."""
        naming = [path for path in wheel_files if holds(path, bytes(self._copy))]
        return {each for each in self._stays if any(holds(path, bytes(self._copy / each)) for path in naming)}

    def code_under(self, tops: set[str]) -> list[str]:
        """The Python files and binaries among those products, or in those folders of products."""
        inside = [path for path in self._made if self.top_made(path) in tops]
        return [path for path in inside if path.endswith(".py") or is_binary(self._copy / path)]


def _spelled_for(file: Path, folder: str) -> bytes:
    """A folder's path as it is written inside a file of that kind."""
    if file.suffix == ".py":
        return folder.encode("unicode_escape").replace(b"'", rb"\x27").replace(b'"', rb"\x22")
    if file.suffix == ".json":
        return json.dumps(folder)[1:-1].encode()
    return os.fsencode(quote(folder) if file.name == "METADATA" else folder)


def _stem(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0])


def holds(path: Path, text: bytes) -> bool:
    tail = b""
    for chunk in read_chunks(path):
        if text in tail + chunk:
            return True
        tail = chunk[-len(text) :]
    return False


def is_binary(path: Path) -> bool:
    """A program or a shared library, and not an object file on the way to one."""
    with path.open("rb") as file:
        start = file.read(18)
    is_object = start.startswith(b"\x7fELF") and start[16:18] in (b"\1\0", b"\0\1")
    return start.startswith(_BINARY_STARTS) and not is_object


def _is_module(path: Path) -> bool:
    name = path.name.partition(".")[0]
    if path.suffix == ".py":
        return True
    entries = (f"{entry}_{name}\0".encode() for entry in ("PyInit", "PyModExport"))
    return path.suffix == ".so" and is_binary(path) and any(holds(path, entry) for entry in entries)
