"""Turning a backend's work in a snapshot into an editable install of the project itself.

The backend's wheel points at the snapshot, so its paths are changed to the project's. What the build made,
its *products*, stays in the store, where each environment has its own: a finder in the wheel imports the modules,
and other files get links in the project.
"""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

import msgspec

from envlock import inputs
from envlock.base import host
from envlock.base.files import remove, symlink_atomic
from envlock.build.python.snapshot import Snapshot
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.inputs.selection import STATE, parents_of
from envlock.store import records
from envlock.store.contents import files_of
from envlock.store.listing import read_chunks, walk
from envlock.store.memos import remembered

_FINDER = (Path(__file__).parent / "scripts/editable_finder.py").read_text("utf-8")
_BINARY_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LARGEST_TEXT = 64 << 20


class Products(msgspec.Struct):
    """The record of a snapshot that an editable needs at run time. Paths are from its top."""

    project: bytes
    needed: dict[str, bytes]  # The digest of each product that must stay as it was built.
    linked: list[str]


def finish(context: Context, snapshot: Snapshot, read: list[str], wheel: Path, name: str) -> bool:
    """Edit an unpacked wheel, or its metadata alone if there is no `name`. Says whether it needs the snapshot.

    `read` are the project's files that the build depends on.
    """
    made = _made_in(snapshot) if name else []
    layout = _Layout(snapshot, made)
    wheel_files = _files_in(wheel)
    for file in [*wheel_files, *(snapshot.copy / path for path in made if path.endswith(".json"))]:
        layout.point_at_project(file)
    if not name:
        return False
    modules, linked = layout.modules(), layout.linked()
    named = layout.named_in(wheel_files)
    if not (modules or linked or named):
        return False
    if modules or linked:
        libraries = [path for path in linked if is_binary(snapshot.copy / path)]
        data = [path for path in linked if path not in libraries]
        _add_finder(wheel, name, (snapshot.folder, str(snapshot.copy), layout.finder_table(modules), libraries, data))
    # What the build read stays as it saw it, for backends that look at it again at each import.
    for path in snapshot.files.keys() - {*read, *made}:
        if os.path.lexists(snapshot.copy / path):
            symlink_atomic(snapshot.copy / path, f"{snapshot.folder}/{path}")
    used = [path for path in made if layout.top_made(path) in named]
    used = [path for path in used if path.endswith(".py") or is_binary(snapshot.copy / path)]
    needed = {path: file_digest(snapshot.copy / path) for path in {*modules, *linked, *used}}
    records.write_record(snapshot.copy.parent, [], [], Products(os.fsencode(snapshot.folder), needed, linked))
    return True


def _made_in(snapshot: Snapshot) -> list[str]:
    """The files that the build added or changed."""
    made = []
    for path, child in list(walk(str(snapshot.copy), keep=lambda path: os.path.basename(path).lower() not in STATE)):
        if path.endswith(".egg-info"):
            remove(Path(child.path))  # setuptools' scratch: the wheel has the same facts.
        elif os.path.isfile(child.path) and path.isprintable() and not snapshot.holds_as_copied(path):
            made.append(path)
    return made


class _Layout:
    """What each product is, by where it lies among the project's files."""

    def __init__(self, snapshot: Snapshot, made: list[str]) -> None:
        self._copy, self._project, self._files = snapshot.copy, snapshot.folder, snapshot.files
        self._made = made
        self._folders = parents_of(set(snapshot.files))
        # A new folder at the top is a package if it says so. Any other is the backend's own, such as build/.
        with_python = [*snapshot.files, *(path for path in made if self._is_top_of_new_package(path))]
        self._packages = {os.path.dirname(path) for path in with_python if path.endswith(".py")} - {""}
        self._modules = [path for path in made if self._is_in_use(path) and _is_module(snapshot.copy / path)]
        stems = {_stem(path) for path in self._modules}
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

    def modules(self) -> list[str]:
        return self._modules

    def linked(self) -> list[str]:
        """Libraries, programs and data, which code finds by their paths."""
        sources = {os.path.splitext(path)[0] for path in self._files}
        found = []
        for path in set(self._made).difference(self._modules):
            stem, ending = os.path.splitext(path)
            if ending in (".c", ".cpp") and stem in sources:
                continue  # Cython's step on the way to a module.
            is_data = self._is_in_package(path) and path not in self._files
            if is_data or (self._is_in_use(path) and is_binary(self._copy / path)):
                found.append(path)
        return sorted(found)

    def finder_table(self, modules: list[str]) -> dict[str, list[str]]:
        """For each name that the build added to a folder of the project's, those folders."""
        table: dict[str, set[str]] = {}
        for path in modules:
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
        products = b"|".join(re.escape(os.fsencode(each)) for each in self._stays) or rb"\0"
        pattern = re.escape(copy) + rb"(?!/(?:" + products + rb")(?![\w.-]))"
        project = _spelled_for(path, self._project)
        path.write_bytes(re.sub(pattern, lambda match: project, text))

    def named_in(self, wheel_files: list[Path]) -> set[str]:
        """The products, or their folders, that the wheel still names."""
        naming = [path for path in wheel_files if _holds(path, bytes(self._copy))]
        return {each for each in self._stays if any(_holds(path, bytes(self._copy / each)) for path in naming)}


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


def _holds(path: Path, text: bytes) -> bool:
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
    return path.suffix == ".so" and is_binary(path) and any(_holds(path, entry) for entry in entries)


def binaries_in(context: Context, content: str) -> list[str]:
    """Those of a built wheel."""
    files = files_of(context.store, content)
    entries = records.read_listing(files.parent)
    return [entry.path for entry in entries if entry.kind in ("file", "program") and is_binary(files / entry.path)]


def mentions(wheel: Path, folder: Path) -> bool:
    return any(_holds(path, bytes(folder)) for path in _files_in(wheel))


def _files_in(wheel: Path) -> list[Path]:
    return [wheel / path for path, child in walk(str(wheel)) if child.is_file(follow_symlinks=False)]


def _add_finder(wheel: Path, name: str, facts: tuple[object, ...]) -> None:
    module = f"_envlock_editable_{name.replace('-', '_')}"
    arguments = ", ".join(map(ascii, facts))
    (wheel / f"{module}.py").write_text(f"{_FINDER}\n\ninstall({arguments})\n", "utf-8")
    # Late in the order of .pth files, so that its finder goes ahead of the backend's own.
    (wheel / f"z{module}.pth").write_text(f"import {module}\n")


def products_of(context: Context, name: str) -> Products:
    return msgspec.json.decode(records.read_record(context.store.path(name)).details, type=Products)


def is_intact(context: Context, name: str) -> bool:
    context.store.hold([name])
    try:
        needed = products_of(context, name).needed
    except records.Unreadable:
        return False
    # After a power cut, a file can have its size and times and not its bytes.
    return remembered(
        context.store, bool, _have_digests, bytes(context.store.path(name) / "files"), needed, host.boot()
    )


def _have_digests(top: bytes, needed: dict[str, bytes], boot: str) -> bool:
    folder = os.fsdecode(top)
    return inputs.is_folder(folder) and all(inputs.digest(f"{folder}/{path}") == each for path, each in needed.items())
