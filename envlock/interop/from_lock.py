"""Working out a manifest from a lock of conda packages, which does not say what was asked for."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from envlock.base.versions import version_key
from envlock.interop.foreign_pins import other_indexes, requirement_for
from envlock.interop.imported import Imported, Scope
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile, Pins, PypiFile, dependencies_first
from envlock.lockfile.soundness import satisfies
from envlock.project.requirements.conda import channel_text, spec_name

CondaFiles = dict[Scope, list[CondaFile]]
PypiFiles = dict[Scope, list[PypiFile]]

# Each virtual package's key in [system-requirements], and the version that needs no saying.
_VIRTUAL_PACKAGES = {
    "__glibc": ("libc", "2.28"),
    "__cuda": ("cuda", "0"),
    "__osx": ("macos", "13.0"),
    "__linux": ("linux", "4.18"),
}
_ANY_CUDA = "12"  # For a package that needs CUDA and names no version.


class _LockedFiles:
    has_conda_pins = True

    def __init__(self, conda: CondaFiles, pypi: PypiFiles) -> None:
        self._conda = conda
        self._pypi = pypi

    def pins(self, category: str, base: Pins) -> Pins:
        subdir = base.request.subdir
        conda: dict[str, CondaFile] = {}
        pypi: dict[str, PypiFile] = {}
        for scope in (Scope(platform=subdir), Scope(category, subdir)):
            conda |= {file.name: file for file in self._conda.get(scope, [])}
            pypi |= {file.name: file for file in self._pypi.get(scope, [])}
        return Pins(base.request, tuple(conda.values()), tuple(pypi.values()))


def from_lock(channels: list[str], conda: CondaFiles, pypi: PypiFiles) -> Imported:
    """The manifest gets only what nothing else needs, with no versions: the lock holds those."""
    scopes = conda.keys() | pypi.keys()
    imported = Imported(
        channels=[*channels, *_unlisted_channels(channels, conda)],
        platforms=sorted({scope.platform for scope in scopes}),
        lock=_LockedFiles(conda, pypi),
    )
    for scope in scopes:
        conda_files = conda.get(scope, [])
        pypi_files = pypi.get(scope, [])
        imported.conda[scope] = _roots(conda_files)
        imported.pypi[scope] = [requirement_for(file) for file in pypi_files]
        imported.index_of |= other_indexes(pypi_files)
        for file in conda_files:
            _raise_system_requirements(imported.system, file)
    return imported


def without_unmet_dependencies(files: Iterable[CondaFile]) -> list[CondaFile]:
    """The lock is the truth: a dependency that it does not meet is one that its maker did without."""
    by_name = {file.name: checked(file) for file in files}

    def is_met(spec: str) -> bool:
        if spec.startswith("__"):  # A virtual package is in no lock.
            return True
        other = by_name.get(spec_name(spec))
        return other is not None and satisfies(other, spec)

    return [replace(file, depends=tuple(filter(is_met, file.depends))) for file in by_name.values()]


def _unlisted_channels(channels: list[str], conda: CondaFiles) -> list[str]:
    listed = [channel_text(channel) for channel in channels]
    used = dict.fromkeys(file.channel for files in conda.values() for file in files)
    return [channel for channel in used if channel not in listed]


def _raise_system_requirements(system: dict[str, str], file: CondaFile) -> None:
    for spec in file.depends:
        name = spec_name(spec)
        if name not in _VIRTUAL_PACKAGES:
            continue
        key, usual = _VIRTUAL_PACKAGES[name]
        if bound := re.search(r">=([\d.]*\d)", spec):
            lowest = bound[1]
        elif key == "cuda":
            lowest = _ANY_CUDA
        else:
            lowest = usual
        if version_key(lowest) > version_key(system.get(key, usual)):
            system[key] = lowest


def _roots(files: Sequence[CondaFile]) -> list[str]:
    """Specs that lead to all the files. Python is always among them, with its minor version."""
    roots = []
    unreached = {file.name: file for file in files}
    for file in files:
        if file.name == "python":
            roots.append(f"python {file.minor_version}.*")
            _reach("python", unreached)
    for file in reversed(dependencies_first(files)):
        if file.name in unreached:
            roots.append(file.name)
            _reach(file.name, unreached)
    return sorted(roots)


def _reach(name: str, unreached: dict[str, CondaFile]) -> None:
    """Take a package out of `unreached`, with all that it depends on."""
    waiting = [name]
    while waiting:
        if file := unreached.pop(waiting.pop(), None):
            waiting += map(spec_name, file.depends)
