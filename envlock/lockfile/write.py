"""A lock as text: sorted, with one line for each file."""

from collections import defaultdict
from itertools import groupby

import msgspec

from envlock.base.toml_text import toml_key, toml_value
from envlock.lockfile.lines import conda_line, pypi_line
from envlock.lockfile.model import FORMAT_VERSION, CondaFile, Lock, PypiFile
from envlock.project.model import LockTarget

HEADER = "# Written by envlock. After a merge conflict, run `envlock lock`."


def lock_text(lock: Lock) -> str:
    lines = [HEADER, f"version = {FORMAT_VERSION}"]
    subdirs: dict[str, dict[str, str]] = defaultdict(dict)
    users: dict[CondaFile, list[LockTarget]] = defaultdict(list)
    wheels: dict[tuple[str, str], PypiFile] = {}
    wheel_users: dict[tuple[str, str], list[LockTarget]] = defaultdict(list)
    lines_of: dict[tuple[str, str], dict[frozenset[str], str]] = defaultdict(dict)
    for target, pins in sorted(lock.targets.items()):
        subdirs[target.environment][target.platform] = pins.request.subdir
        lines += ["", f"[environments.{toml_key(target.environment)}.{toml_key(target.platform)}]"]
        lines += [f"{key} = {toml_value(value)}" for key, value in msgspec.to_builtins(pins.request).items() if value]
        for file in pins.conda:
            users[file].append(target)
        for wheel in pins.pypi:
            key = wheel.name, _line_key(wheel, target, lines_of)
            wheel_users[key].append(target)
            wheels[key] = _fuller(wheel, wheels.get(key, wheel))
    rows: list[tuple[str, str, object]] = []
    for file in sorted(users, key=lambda file: (file.name, file.key)):
        rows.append(
            (f"conda.{toml_key(file.name)}", file.key, conda_line(file, _used_in(users[file], file.subdir, subdirs)))
        )
    for key, wheel in sorted(wheels.items()):
        line = pypi_line(wheel, key[1], _used_in(wheel_users[key], "noarch", subdirs))
        rows.append((f"pypi.{toml_key(wheel.name)}", key[1], line))
    for table, group in groupby(rows, key=lambda row: row[0]):
        lines += [
            "",
            f"[{table}]",
            *(f"{toml_key(key)} = {toml_value(msgspec.to_builtins(line))}" for _, key, line in group),
        ]
    for name, pin in sorted(lock.sources.items()):
        lines += [
            "",
            f"[sources.{toml_key(name)}]",
            *(f"{k} = {toml_value(v)}" for k, v in msgspec.to_builtins(pin).items()),
        ]
    return "\n".join(lines) + "\n"


def _line_key(file: PypiFile, target: LockTarget, lines_of: dict[tuple[str, str], dict[frozenset[str], str]]) -> str:
    """A setup.py can ask for other packages in each cell, and each such answer gets a line of its own."""
    if file.kind in ("index", "links") or not file.is_source:
        return file.key
    lines = lines_of[file.name, file.key]
    return lines.setdefault(frozenset(file.requires), f"{file.key} for {target}" if lines else file.key)


def _fuller(one: PypiFile, other: PypiFile) -> PypiFile:
    """Two places can know different things of one file, which has one line."""
    requires = one.requires if one.requires == other.requires else tuple(dict.fromkeys(other.requires + one.requires))
    return msgspec.structs.replace(one, requires=requires, apart=one.apart or other.apart)


def platforms_for(subdir: str, platforms: dict[str, str]) -> list[str]:
    """The platforms that a bare environment name stands for, on a file of this subdir."""
    return [name for name, own in platforms.items() if subdir in (own, "noarch")]


def _used_in(targets: list[LockTarget], subdir: str, subdirs: dict[str, dict[str, str]]) -> tuple[str, ...]:
    platforms = defaultdict(list)
    for target in targets:
        platforms[target.environment].append(target.platform)
    names = []
    for name, used in platforms.items():
        names += [name] if used == platforms_for(subdir, subdirs[name]) else [f"{name}@{p}" for p in used]
    return tuple(names)
