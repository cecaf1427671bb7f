"""Which PyPI requirements hold for a Python and platform, and where they lead."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from envlock.lockfile.model import Pins, PypiFile
from envlock.project.platforms import family
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement

_SYSTEMS = {"linux": ("linux", "Linux"), "osx": ("darwin", "Darwin"), "win": ("win32", "Windows")}
_MACHINES = {"linux-64": "x86_64", "linux-32": "i686", "osx-64": "x86_64", "win-64": "AMD64", "win-arm64": "ARM64"}


def machine(subdir: str) -> str:
    return _MACHINES.get(subdir, subdir.partition("-")[2])


@lru_cache(maxsize=1 << 16)
def version_of(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def marker_values(subdir: str, python: str) -> dict[str, str]:
    platform, system = _SYSTEMS[family(subdir)]
    return {
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "nt" if platform == "win32" else "posix",
        "platform_machine": machine(subdir),
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": system,
        "platform_version": "",
        "python_full_version": python,
        "python_version": ".".join(python.split(".")[:2]),
        "sys_platform": "linux2" if platform == "linux" and python < "3" else platform,
    }


class MarkerEnvironment(NamedTuple):
    subdir: str
    python: str
    overrides: tuple[str, ...]
    constraints: tuple[str, ...]
    supplied: tuple[str, ...] = ()

    def active(self, texts: Iterable[str], extra: str = "") -> Iterator[Requirement]:
        """The requirements that hold here, constrained and overridden. With `extra`, only those that it adds."""
        for text in texts:
            if not self._is_active(text, extra):
                continue
            own = requirement(text)
            project = project_name(own.name)
            if project in self.supplied:
                continue
            yield from self._rules_for(project, self.constraints)
            overrides = self._rules_for(project, self.overrides)
            if not overrides:
                yield own
            for override in overrides:
                # An override replaces the versions, and keeps the extras that were asked for.
                yield requirement(f"{override.name}[{','.join(sorted(own.extras))}]") if own.extras else override
                yield override

    def _is_active(self, text: str, extra: str) -> bool:
        # Most of a large project's requirements belong to extras, and need no parsing.
        if extra:
            return "extra" in text and self._holds(text, extra) and not self._holds(text, "")
        return not _is_plainly_extra(text) and self._holds(text, "")

    def _rules_for(self, project: str, rules: tuple[str, ...]) -> list[Requirement]:
        if not rules:
            return []
        return [requirement(text) for text in _by_project(rules).get(project, ()) if self._holds(text, "")]

    def _holds(self, text: str, extra: str) -> bool:
        return ";" not in text or _evaluate(text, self.subdir, self.python, extra)


@lru_cache(maxsize=64)
def _by_project(texts: tuple[str, ...]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for text in texts:
        grouped.setdefault(project_name(text), []).append(text)
    return grouped


def _is_plainly_extra(text: str) -> bool:
    marker = text.partition(";")[2]
    return "extra ==" in marker and " or " not in marker


@lru_cache(maxsize=1 << 16)
def _evaluate(text: str, subdir: str, python: str, extra: str) -> bool:
    marker = requirement(text).marker
    try:
        return marker is None or marker.evaluate(marker_values(subdir, python) | {"extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion, KeyError):
        return False


def markers_of(pins: Pins) -> MarkerEnvironment | None:
    python = pins.find("python")
    if python is None:
        return None
    rules = pins.request.pypi_rules
    return MarkerEnvironment(pins.request.subdir, python.version, rules.overrides, rules.constraints, rules.supplied)


class Edge(NamedTuple):
    asker: PypiFile | None  # None for the manifest.
    wanted: Requirement
    file: PypiFile | None  # None if the project is not locked.


def edges(pins: Pins) -> Iterator[Edge]:
    """Who asks, for what, and the file that answers; from the manifest outward."""
    markers = markers_of(pins)
    if markers is None:
        return
    files = {file.name: file for file in pins.pypi}
    waiting: list[tuple[PypiFile | None, Requirement]] = [(None, each) for each in markers.active(pins.request.pypi)]
    seen = set()
    for asker, wanted in waiting:
        file = files.get(project_name(wanted.name))
        yield Edge(asker, wanted, file)
        if file is None:
            continue
        for extra in ["", *sorted(map(project_name, wanted.extras))]:
            if (file.name, extra) not in seen:
                seen.add((file.name, extra))
                waiting += [(file, each) for each in markers.active(file.requires, extra)]


def without_marker(wanted: Requirement) -> str:
    return str(wanted).partition(";")[0].strip()


def allows(wanted: Requirement, version: str) -> bool:
    """A project whose version comes from its build has none in the lock, and passes."""
    if not wanted.specifier or not version:
        return True
    parsed = version_of(version)
    return parsed is not None and wanted.specifier.contains(parsed, prereleases=True)
