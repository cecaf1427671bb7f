"""A lock as text: sorted, with one line for each file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from envlock.base.toml_text import toml_key, toml_value
from envlock.lockfile.lines import CondaLine, PypiLine, Subdirs, conda_line, platforms_for, pypi_line, subdirs_of
from envlock.lockfile.model import FORMAT_VERSION, CondaFile, Lock, PypiFile
from envlock.project.model import LockTarget

HEADER = "# Written by envlock. After a merge conflict, run `envlock lock`."


class _Row(NamedTuple):
    package: str
    key: str
    line: CondaLine | PypiLine


def lock_text(lock: Lock) -> str:
    subdirs = subdirs_of((target, pins.request) for target, pins in sorted(lock.targets.items()))
    lines = [
        HEADER,
        f"version = {FORMAT_VERSION}",
        *_request_tables(lock),
        *_package_tables("conda", _conda_rows(lock, subdirs)),
        *_package_tables("pypi", _pypi_rows(lock, subdirs)),
        *_source_tables(lock),
    ]
    return "\n".join(lines) + "\n"


def _request_tables(lock: Lock) -> Iterator[str]:
    for target, pins in sorted(lock.targets.items()):
        yield ""
        yield f"[environments.{toml_key(target.environment)}.{toml_key(target.platform)}]"
        for key, value in msgspec.to_builtins(pins.request).items():
            if value:
                yield f"{key} = {toml_value(value)}"


def _package_tables(kind: str, rows: Iterable[_Row]) -> Iterator[str]:
    for package, own_rows in groupby(rows, key=lambda row: row.package):
        yield ""
        yield f"[{kind}.{toml_key(package)}]"
        for row in own_rows:
            yield f"{toml_key(row.key)} = {toml_value(msgspec.to_builtins(row.line))}"


def _source_tables(lock: Lock) -> Iterator[str]:
    for name, pin in sorted(lock.sources.items()):
        yield ""
        yield f"[sources.{toml_key(name)}]"
        for key, value in msgspec.to_builtins(pin).items():
            yield f"{key} = {toml_value(value)}"


def _conda_rows(lock: Lock, subdirs: Subdirs) -> Iterator[_Row]:
    users: dict[CondaFile, list[LockTarget]] = defaultdict(list)
    for target, pins in sorted(lock.targets.items()):
        for file in pins.conda:
            users[file].append(target)
    for file in sorted(users, key=lambda file: (file.name, file.key)):
        used_in = _used_in(users[file], file.subdir, subdirs)
        yield _Row(file.name, file.key, conda_line(file, used_in))


def _pypi_rows(lock: Lock, subdirs: Subdirs) -> Iterator[_Row]:
    files: dict[tuple[str, str], PypiFile] = {}
    users: dict[tuple[str, str], list[LockTarget]] = defaultdict(list)
    keys = _PypiKeys()
    for target, pins in sorted(lock.targets.items()):
        for file in pins.pypi:
            row = file.name, keys.key_of(file, target)
            users[row].append(target)
            files[row] = _fuller(file, files.get(row, file))
    for (name, key), file in sorted(files.items()):
        used_in = _used_in(users[name, key], "noarch", subdirs)
        yield _Row(name, key, pypi_line(file, key, used_in))


class _PypiKeys:
    """A setup.py can ask for other packages in each cell, and each such answer gets a line of its own."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], dict[frozenset[str], str]] = defaultdict(dict)

    def key_of(self, file: PypiFile, target: LockTarget) -> str:
        if file.is_from_index or not file.is_source:
            return file.key
        by_requirements = self._given[file.name, file.key]
        unused_key = f"{file.key} for {target}" if by_requirements else file.key
        return by_requirements.setdefault(frozenset(file.requires), unused_key)


def _fuller(one: PypiFile, other: PypiFile) -> PypiFile:
    """Two lock targets can know different things of one file, which has one line."""
    requires = one.requires
    if requires != other.requires:
        requires = tuple(dict.fromkeys(other.requires + one.requires))
    return msgspec.structs.replace(one, requires=requires, apart=one.apart or other.apart)


def _used_in(targets: list[LockTarget], subdir: str, subdirs: Subdirs) -> tuple[str, ...]:
    platforms = defaultdict(list)
    for target in targets:
        platforms[target.environment].append(target.platform)
    entries = []
    for environment, used in platforms.items():
        if used == platforms_for(subdir, subdirs[environment]):
            entries.append(environment)
        else:
            entries += [f"{environment}@{platform}" for platform in used]
    return tuple(entries)
