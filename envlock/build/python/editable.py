"""Turning a backend's work in a snapshot into an editable install of the project itself.

The backend's wheel points at the snapshot, so its paths are changed to the project's. What the build made,
its *products*, stays in the store, where each environment has its own: a finder in the wheel imports the modules,
and other files get links in the project.
"""

import os
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base import host
from envlock.base.files import remove, symlink_atomic
from envlock.build.python.editor_commands import COMPILE_COMMANDS
from envlock.build.python.products import Layout, holds, is_binary
from envlock.build.python.snapshot import Snapshot
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.inputs.selection import STATE
from envlock.store import records
from envlock.store.contents import files_of
from envlock.store.listing import walk
from envlock.store.memos import remembered

_FINDER = (Path(__file__).parent / "scripts/editable_finder.py").read_text("utf-8")


class Products(msgspec.Struct):
    """The record of a snapshot that an editable needs at run time. Paths are from its top."""

    project: bytes
    needed: dict[str, bytes]  # The digest of each product that must stay as it was built.
    linked: list[str]


def finish_metadata(snapshot: Snapshot, folder: Path) -> None:
    layout = Layout(snapshot, [])
    for file in _files_in(folder):
        layout.point_at_project(file)


def finish_wheel(snapshot: Snapshot, read: list[str], wheel: Path, name: str) -> bool:
    """Edit an unpacked wheel, and say whether it needs the snapshot.

    `read` are the project's files that the build depends on.
    """
    made = _made_in(snapshot)
    layout = Layout(snapshot, made)
    wheel_files = _files_in(wheel)
    for file in [*wheel_files, *(snapshot.copy / path for path in made if path.endswith(".json"))]:
        layout.point_at_project(file)
    linked = layout.linked()
    named = layout.named_in(wheel_files)
    if not (layout.modules or linked or named):
        return False
    opened = [path for path in linked if os.path.basename(path) != COMPILE_COMMANDS]
    if layout.modules or opened:
        _add_finder(wheel, name, snapshot, layout.finder_table(), opened)
    # What the build read stays as it saw it, for backends that look at it again at each import.
    _link_to_project(snapshot, snapshot.files.keys() - {*read, *made})
    _write_products(snapshot, {*layout.modules, *linked, *layout.code_under(named)}, linked)
    return True


def _link_to_project(snapshot: Snapshot, paths: set[str]) -> None:
    for path in paths:
        if os.path.lexists(snapshot.copy / path):
            symlink_atomic(snapshot.copy / path, f"{snapshot.folder}/{path}")


def _write_products(snapshot: Snapshot, needed: set[str], linked: list[str]) -> None:
    digests = {path: file_digest(snapshot.copy / path) for path in needed}
    records.write_record(snapshot.copy.parent, [], [], Products(os.fsencode(snapshot.folder), digests, linked))


def _made_in(snapshot: Snapshot) -> list[str]:
    """The files that the build added or changed."""
    made = []
    for path, child in list(walk(str(snapshot.copy), keep=lambda path: os.path.basename(path).lower() not in STATE)):
        if path.endswith(".egg-info"):
            remove(Path(child.path))  # setuptools' scratch: the wheel has the same facts.
        elif os.path.isfile(child.path) and path.isprintable() and not snapshot.holds_as_copied(path):
            made.append(path)
    return made


def binaries_in(context: Context, content: str) -> list[str]:
    """Those of a built wheel."""
    files = files_of(context.store, content)
    entries = records.read_listing(files.parent)
    return [entry.path for entry in entries if entry.kind in ("file", "program") and is_binary(files / entry.path)]


def mentions(wheel: Path, folder: Path) -> bool:
    return any(holds(path, bytes(folder)) for path in _files_in(wheel))


def _files_in(wheel: Path) -> list[Path]:
    return [wheel / path for path, child in walk(str(wheel)) if child.is_file(follow_symlinks=False)]


def _add_finder(wheel: Path, name: str, snapshot: Snapshot, modules: dict[str, list[str]], linked: list[str]) -> None:
    libraries = [path for path in linked if is_binary(snapshot.copy / path)]
    data = [path for path in linked if path not in libraries]
    module = f"_envlock_editable_{name.replace('-', '_')}"
    arguments = ", ".join(map(ascii, [snapshot.folder, str(snapshot.copy), modules, libraries, data]))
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
    top = bytes(context.store.path(name) / "files")
    return remembered(context.store, bool, _have_digests, top, needed, host.boot())


def _have_digests(top: bytes, needed: dict[str, bytes], boot: str) -> bool:
    folder = os.fsdecode(top)
    return inputs.is_folder(folder) and all(inputs.digest(f"{folder}/{path}") == each for path, each in needed.items())
