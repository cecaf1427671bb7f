"""What gc would remove, in words that a person knows."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from envlock.inputs.selection import EDITABLES
from envlock.store import records
from envlock.store.downloads import Artifact
from envlock.store.gc.collect import Rules, disk_usage, find_garbage, with_refs
from envlock.store.gc.roots import Roots
from envlock.store.store import ObjectKind, Store, TreeKind

_WORDS = {
    ObjectKind.ENVIRONMENT: "environment",
    ObjectKind.STEP: "build result",
    ObjectKind.TREE: "unpacked",
    ObjectKind.DOWNLOAD: "download",
    EDITABLES: "editable's build",
}


class _CondaDetails(msgspec.Struct):
    """The part of a conda tree's record that names its file. A wheel's record is the artifact itself."""

    artifact: Artifact


class Removable(msgspec.Struct):
    name: str
    what: str
    bytes: int
    projects: list[str]  # Those that held it last.


def removable(store: Store, rules: Rules) -> tuple[list[Removable], int]:
    """The largest first, and the bytes that would be freed in all."""
    garbage = find_garbage(store, rules)
    holders = _last_holders(store, garbage.roots)
    filenames = _filenames(store, garbage.objects)
    rows = []
    for name in garbage.objects:
        path = store.path(name)
        what = f"{_WORDS[path.parent.name]} {filenames.get(name, '')}".strip()
        # An environment's files are mostly those of its packages, which are counted there.
        size = disk_usage([path], freed=ObjectKind.ENVIRONMENT.includes(name))
        rows.append(Removable(name, what, size, sorted(holders[name])))
    rows.sort(key=lambda row: -row.bytes)
    return rows, disk_usage(map(store.path, garbage.names), freed=True)


def _last_holders(store: Store, roots: Roots) -> defaultdict[str, set[str]]:
    """For each object, the projects whose lapsed roots held it."""
    holders: defaultdict[str, set[str]] = defaultdict(set)
    for root in roots.lapsed.values():
        if root is None:
            continue
        for name in with_refs(store, root.objects):
            holders[name].add(str(root.project))
    return holders


def _filenames(store: Store, objects: list[str]) -> dict[str, str]:
    """A package's tree knows its file's name, and its download."""
    found: dict[str, str] = {}
    for name in objects:
        is_conda = TreeKind.CONDA.includes(name)
        if not (is_conda or TreeKind.WHEEL.includes(name)):
            continue
        with suppress(records.Unreadable):
            record = records.read_record(store.path(name))
            if is_conda:
                artifact = msgspec.json.decode(record.details, type=_CondaDetails).artifact
            else:
                artifact = msgspec.json.decode(record.details, type=Artifact)
            found |= dict.fromkeys([name, *record.refs], artifact.filename)
    return found
