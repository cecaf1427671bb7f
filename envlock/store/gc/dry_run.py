"""What gc would remove, in words that a person knows."""

from contextlib import suppress
from typing import Any

import msgspec

from envlock.store import records
from envlock.store.gc.collect import Rules, disk_usage, garbage, only_objects, with_refs
from envlock.store.store import Store

_KINDS = {"envs": "environment", "steps": "build result", "editables": "editable's build", "trees": "unpacked"}


class Removable(msgspec.Struct):
    name: str
    what: str
    bytes: int
    projects: list[str]  # Those that held it last.


def removable(store: Store, rules: Rules) -> tuple[list[Removable], int]:
    """The largest first, and the bytes that would be freed in all."""
    names, roots = garbage(store, rules)
    objects = only_objects(names)
    holders: dict[str, set[str]] = {}
    for root in filter(None, roots.lapsed.values()):
        for name in with_refs(store, root.objects):
            holders.setdefault(name, set()).add(str(root.project))
    filenames = _filenames(store, objects)
    rows = [
        Removable(
            name,
            f"{_KINDS.get(name.partition('/')[0], 'download')} {filenames.get(name, '')}".strip(),
            # An environment's files are mostly those of its packages, which are counted there.
            disk_usage([store.path(name)], freed=name.startswith("envs/")),
            sorted(holders.get(name, ())),
        )
        for name in objects
    ]
    return sorted(rows, key=lambda row: -row.bytes), disk_usage(map(store.path, names), freed=True)


def _filenames(store: Store, objects: list[str]) -> dict[str, str]:
    """A package's tree knows its file's name, and its download."""
    found: dict[str, str] = {}
    for name in (name for name in objects if name.startswith(("trees/conda-", "trees/wheel-"))):
        with suppress(records.Unreadable):
            record = records.read_record(store.path(name))
            details: Any = msgspec.json.decode(record.details)
            found |= dict.fromkeys([name, *record.refs], details.get("artifact", details)["filename"])
    return found
