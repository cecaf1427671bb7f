"""Finding damage anywhere in the store."""

from pathlib import Path

from envlock.base import workers
from envlock.store import records
from envlock.store.downloads import is_intact
from envlock.store.store import KINDS, ObjectKind, Store


def find_damage(store: Store, names: list[str] | None = None) -> dict[str, list[str]]:
    if names is None:
        names = [name for kind in KINDS for name in store.objects(kind)]
    store.hold(names)
    workers.start_processes()
    faults = workers.in_processes(_faults, map(store.path, names))
    return {name: found for name, found in zip(names, faults, strict=True) if found}


def _faults(path: Path) -> list[str]:
    if not path.exists():
        return []
    if path.parent.name == ObjectKind.DOWNLOAD:
        return [] if is_intact(path) else ["its content does not have its hash"]
    return records.damage(path)
