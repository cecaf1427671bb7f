"""Trees that are named by what they hold: sources, and what steps make."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable
from pathlib import Path

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.store import records
from envlock.store.listing import FIXED_TIME, Entry, encode_listing, read_chunks, walk
from envlock.store.store import Store, TreeKind
from envlock.store.tree_writer import BadArchive, TreeWriter, naming_faults


def content_of(entries: Iterable[Entry]) -> str:
    """A digest of names, kinds and bytes. Times and owners are no part of it."""
    return key_of(sorted((entry.path, entry.kind, entry.content) for entry in entries), length=32)


def tree_name(content: str) -> str:
    return TreeKind.CONTENT.named(content)


def files_of(store: Store, content: str) -> Path:
    return store.path(tree_name(content)) / "files"


def has_content(store: Store, content: str) -> bool:
    store.hold([tree_name(content)])
    return records.is_whole(store.path(tree_name(content)))


def add_tree(
    store: Store, label: str, fill: Callable[[TreeWriter], object], packed_size: int | None = None, expected: str = ""
) -> str:
    """Store what `fill` writes, and give its content digest."""
    with store.scratch() as staged:
        with naming_faults(label):
            writer = TreeWriter(staged / "files", packed_size)
            fill(writer)
            entries = writer.finish()
        content = content_of(entries)
        if expected and content != expected:
            raise EnvlockError(f"{label} holds other files than its name says")
        if not has_content(store, content):
            records.write_record(staged, [encode_listing(entries)], [], None)
            _publish(store, staged, content)
    return content


def _publish(store: Store, staged: Path, content: str) -> None:
    name = tree_name(content)
    with store.lock(name):
        if not has_content(store, content):
            store.discard(name)  # A damaged copy may be in the way.
            store.publish(staged, name)


def write_folder(writer: TreeWriter, folder: Path, keep: Callable[[str], bool] = bool) -> None:
    for path, child in walk(str(folder), keep=keep):
        mode = child.stat(follow_symlinks=False).st_mode
        writer.admit(path)
        if stat.S_ISDIR(mode):
            writer.folder(path)
        elif stat.S_ISLNK(mode):
            writer.link(path, os.readlink(child))
        elif stat.S_ISREG(mode):
            writer.file(path, read_chunks(child), bool(mode & 0o100))
        else:
            raise BadArchive(f"{path} is a device, a pipe or a socket")


def copy_out(source: Path, entries: Iterable[Entry], target: Path, strip: str = "") -> None:
    """Make a writable copy whose modes and times are the same on every machine."""
    folders = {""}
    target.mkdir(parents=True, exist_ok=True)
    for entry in entries:
        name = entry.path.removeprefix(strip)
        parent = name if entry.kind == "folder" else name.rpartition("/")[0]
        if parent not in folders:
            _make_folders(target, parent, folders)
        if entry.kind == "link":
            os.symlink(entry.content, f"{target}/{name}")
        elif entry.kind != "folder":
            shutil.copyfile(f"{source}/{entry.path}", f"{target}/{name}")
            os.chmod(f"{target}/{name}", 0o755 if entry.kind == "program" else 0o644)
            os.utime(f"{target}/{name}", (FIXED_TIME, FIXED_TIME))
    for folder in folders:
        os.chmod(f"{target}/{folder}", 0o755)
        os.utime(f"{target}/{folder}", (FIXED_TIME, FIXED_TIME))


def _make_folders(top: Path, folder: str, made: set[str]) -> None:
    os.makedirs(f"{top}/{folder}", exist_ok=True)
    while folder not in made:
        made.add(folder)
        folder = folder.rpartition("/")[0]


def copy_content(store: Store, content: str, target: Path) -> None:
    entries = records.read_listing(store.path(tree_name(content)))
    copy_out(files_of(store, content), entries, target)
