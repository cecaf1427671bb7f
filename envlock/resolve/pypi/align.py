"""Moving a cell's PyPI packages to the versions that other cells have."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from envlock.base.errors import EnvlockError
from envlock.lockfile.model import Pins, PypiFile
from envlock.lockfile.pypi_graph import Edge, allows, edges, version_of
from envlock.lockfile.soundness import faults, trimmed
from envlock.project.model import LockTarget
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.contested import Contested
from envlock.resolve.pypi.catalog import PypiCatalog
from envlock.resolve.pypi.choices import Choices


def contested_pypi(cells: dict[LockTarget, Pins], unpinned: dict[LockTarget, set[str]]) -> Contested:
    files = {target: [file for file in pins.pypi if file.kind == "index"] for target, pins in cells.items()}
    return Contested(files, unpinned, version_of)


def align_pypi(catalog: PypiCatalog, pins: Pins, contested: Contested, unpinned: Collection[str]) -> Pins:
    direct = set(map(project_name, pins.request.pypi))
    movable = [
        file.name
        for file in pins.pypi
        if file.kind == "index" and file.name in unpinned and file.name not in direct and contested.better_than(file)
    ]
    mover = _Mover(Choices(catalog, pins.request, pins.conda), pins)
    # Twice over, as one move can open the way for another.
    for name in [*movable, *movable]:
        mover.move(name, contested.better_than(mover.files[name]))
    moved = trimmed(mover.pins_with({}))
    if moved == pins or any(faults(moved)):
        return pins
    return moved


class _Mover:
    """Replaces one file at a time, and only where every requirement is still met."""

    def __init__(self, choices: Choices, pins: Pins) -> None:
        self._choices = choices
        self._pins = pins
        self.files = {file.name: file for file in pins.pypi}
        self._graph: list[Edge] | None = None

    def pins_with(self, replacements: dict[str, PypiFile]) -> Pins:
        return msgspec.structs.replace(self._pins, pypi=tuple((self.files | replacements).values()))

    def move(self, name: str, versions: list[str]) -> None:
        """To the first of `versions` that works, if any does."""
        for version in versions:
            with suppress(EnvlockError):
                if self._askers_allow(name, version) and self._try(name, version):
                    return

    def _askers_allow(self, name: str, version: str) -> bool:
        if self._graph is None:
            self._graph = list(edges(self._pins))
        return all(allows(edge.wanted, version) for edge in self._graph if edge.file and edge.file.name == name)

    def _try(self, name: str, version: str) -> bool:
        choice = next(self._choices.from_indexes(name, [requirement(f"{name}=={version}")]), None)
        if choice is None or not choice.file.is_wheel or self._choices.described(choice).fault:
            return False
        graph = list(edges(self.pins_with({name: choice.file})))
        if not all(edge.file and allows(edge.wanted, edge.file.version) for edge in graph):
            return False
        self.files[name] = choice.file
        self._graph = graph
        return True
