"""How two locks differ."""

from collections import defaultdict
from typing import Literal

import msgspec

from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile

Kind = Literal["added", "removed", "upgraded", "downgraded", "rebuilt"]


class Change(msgspec.Struct):
    name: str
    kind: str
    change: Kind
    old: str | None
    new: str | None
    platform: str
    cells: list[str]


def changes(old: Lock, new: Lock) -> list[Change]:
    """Cells that change alike share a row."""
    rows: dict[tuple[str, str, Kind, str, str, str], list[str]] = defaultdict(list)
    for target in sorted(old.targets.keys() | new.targets.keys()):
        before, after = _files(old.targets.get(target)), _files(new.targets.get(target))
        for key in before.keys() | after.keys():
            if found := _change(before.get(key), after.get(key)):
                rows[(*key, *found, target.platform)].append(target.environment)
    return [Change(n, k, c, a or None, b or None, p, cells) for (n, k, c, a, b, p), cells in sorted(rows.items())]


def _files(pins: Pins | None) -> dict[tuple[str, str], CondaFile | PypiFile]:
    files = [file for file in pins.files() if isinstance(file, CondaFile) or file.kind != "conda"] if pins else []
    return {(file.name, "conda" if isinstance(file, CondaFile) else "pypi"): file for file in files}


def _change(old: CondaFile | PypiFile | None, new: CondaFile | PypiFile | None) -> tuple[Kind, str, str] | None:
    if old is None or new is None:
        return "added" if new else "removed", old.version if old else "", new.version if new else ""
    if old.version != new.version:
        return "upgraded" if _is_later(new, old) else "downgraded", old.version, new.version
    if (old.key, old.sha256) != (new.key, new.sha256):
        return "rebuilt", _build(old), _build(new)
    return None


def _build(file: CondaFile | PypiFile) -> str:
    return (
        f"{file.version} {file.build if isinstance(file, CondaFile) else file.commit[:10] or file.filename or file.key}"
    )


def _is_later(new: CondaFile | PypiFile, old: CondaFile | PypiFile) -> bool:
    if isinstance(new, CondaFile):
        from rattler import Version

        return Version(new.version) > Version(old.version)
    from envlock.lockfile.pypi_graph import version_of

    later, earlier = version_of(new.version), version_of(old.version)
    return bool(later and (not earlier or later > earlier))
