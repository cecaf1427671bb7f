"""How two locks differ."""

from collections import defaultdict
from typing import Literal, NamedTuple

import msgspec

from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile

Kind = Literal["added", "removed", "upgraded", "downgraded", "rebuilt"]
File = CondaFile | PypiFile


class Change(msgspec.Struct):
    name: str
    kind: str
    change: Kind
    old: str | None
    new: str | None
    platform: str
    cells: list[str]


class _Package(NamedTuple):
    name: str
    kind: str  # "conda" or "pypi"


class _Move(NamedTuple):
    change: Kind
    old: str
    new: str


class _Row(NamedTuple):
    package: _Package
    move: _Move
    platform: str


def changes(old: Lock, new: Lock) -> list[Change]:
    """Cells that change alike share a row."""
    rows: dict[_Row, list[str]] = defaultdict(list)
    for target in sorted(old.targets.keys() | new.targets.keys()):
        before = _files(old.targets.get(target))
        after = _files(new.targets.get(target))
        for package in before.keys() | after.keys():
            if move := _move(before.get(package), after.get(package)):
                rows[_Row(package, move, target.platform)].append(target.environment)
    return [_change(row, cells) for row, cells in sorted(rows.items())]


def _change(row: _Row, cells: list[str]) -> Change:
    package, move, platform = row
    return Change(package.name, package.kind, move.change, move.old or None, move.new or None, platform, cells)


def _files(pins: Pins | None) -> dict[_Package, File]:
    if pins is None:
        return {}
    files: dict[_Package, File] = {_Package(file.name, "conda"): file for file in pins.conda}
    files |= {_Package(file.name, "pypi"): file for file in pins.pypi if file.kind != "conda"}
    return files


def _move(old: File | None, new: File | None) -> _Move | None:
    if old is None:
        return _Move("added", "", new.version) if new else None
    if new is None:
        return _Move("removed", old.version, "")
    if old.version != new.version:
        return _Move("upgraded" if _is_later(new, old) else "downgraded", old.version, new.version)
    if old.key != new.key or old.sha256 != new.sha256:
        return _Move("rebuilt", _build(old), _build(new))
    return None


def _build(file: File) -> str:
    if isinstance(file, CondaFile):
        return f"{file.version} {file.build}"
    return f"{file.version} {file.commit[:10] or file.filename or file.key}"


def _is_later(new: File, old: File) -> bool:
    """Each library is slow to import, and is needed only when a version of its own kind has moved."""
    if isinstance(new, CondaFile):
        from rattler import Version

        return Version(new.version) > Version(old.version)
    from envlock.lockfile.pypi_graph import version_of

    new_version = version_of(new.version)
    old_version = version_of(old.version)
    if new_version is None:
        return False
    return old_version is None or new_version > old_version
