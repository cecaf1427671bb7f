"""Source archives, unpacked into the store."""

from pathlib import Path

import msgspec

from envlock.context import Context
from envlock.fetch.trees import Fetcher, Wanted, ensure_trees
from envlock.install import wheel_tree
from envlock.lockfile.model import PypiFile
from envlock.store import records
from envlock.store.contents import copy_out
from envlock.store.downloads import Artifact
from envlock.store.listing import Entry, encode_listing
from envlock.store.store import TreeKind
from envlock.store.tree_writer import TreeWriter


def unpack(packed: Path, staged: Path, artifact: Artifact) -> None:
    from envlock.store.unpack import reading, unpack_by_name  # Only a missing tree needs the archive libraries.

    with reading(artifact.filename):
        writer = TreeWriter(staged / "files", packed.stat().st_size)
        unpack_by_name(packed, artifact.filename, writer)
        entries = writer.finish()
    records.write_record(staged, [encode_listing(entries)], [artifact.download], _wrapping(entries))


def _wrapping(entries: list[Entry]) -> str:
    """One folder around everything is no part of the source. Gives its name and a slash, or ""."""
    tops = {entry.path.partition("/")[0] for entry in entries}
    if len(tops) == 1 and "/" in entries[0].path:
        return f"{tops.pop()}/"
    return ""


def unpacked(context: Context, artifact: Artifact, fetch: Fetcher) -> tuple[Path, str]:
    """The archive's tree, and the folder in it that holds the source."""
    name = TreeKind.SOURCE.named(artifact.id)
    ensure_trees(context, [Wanted(name, artifact, fetch, unpack)])
    tree = context.store.path(name)
    wrapping = msgspec.json.decode(records.read_record(tree).details, type=str)
    return tree, wrapping


def copy_archive(context: Context, artifact: Artifact, fetch: Fetcher, target: Path) -> None:
    tree, wrapping = unpacked(context, artifact, fetch)
    copy_out(tree / "files", records.read_listing(tree), target, wrapping)


class Sdist(msgspec.Struct, frozen=True):
    file: PypiFile
    root: str

    def identity(self, context: Context) -> str:
        return wheel_tree.artifact_of(self.file).id

    def fetch(self, context: Context) -> list[str]:
        self._fetcher(context)(lambda amount: None)
        return [wheel_tree.artifact_of(self.file).download]

    def folder(self, context: Context) -> Path:
        tree, wrapping = unpacked(context, wheel_tree.artifact_of(self.file), self._fetcher(context))
        return tree / "files" / wrapping

    def copy_to(self, context: Context, target: Path) -> None:
        copy_archive(context, wheel_tree.artifact_of(self.file), self._fetcher(context), target)

    def _fetcher(self, context: Context) -> Fetcher:
        return lambda advance: wheel_tree.fetch(context, self.file, Path(self.root), advance)
