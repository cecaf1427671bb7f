"""The conda half of a joint search: what it supplies now, and whether it could supply otherwise."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from rattler import Version

from envlock.lockfile.model import CondaFile
from envlock.lockfile.soundness import satisfies
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conda.pins import solve_near
from envlock.resolve.conda.solver import CondaSolver, NoSolution
from envlock.resolve.pypi.overlaps import Overlaps

MAX_DETOURS = 60


class Assumption(NamedTuple):
    """What a PyPI answer takes for granted of conda: one of these versions, or with none, no such package."""

    project: str
    name: str
    versions: frozenset[str]

    def constraint(self) -> str:
        return f"{self.name} " + ("|".join(f"=={version}" for version in sorted(self.versions)) or "==999999999")


class CondaSide:
    def __init__(self, solver: CondaSolver, overlaps: Overlaps, pins: list[CondaFile], python: str) -> None:
        self.solver, self.overlaps = solver, overlaps
        self._pins, self._python = pins, python
        self.model: dict[str, CondaFile] = {}
        self.files = cache(self._files)
        self._detours = 0

    def adopt(self, files: Iterable[CondaFile]) -> None:
        self.model = {file.name: file for file in files}

    def supplier(self, project: str) -> CondaFile | None:
        present = (self.model[name] for name in self.overlaps.candidates(project) if name in self.model)
        return next((file for file in present if self.overlaps.supplies(file, project)), None)

    def possible_supplier(self, project: str) -> str | None:
        if file := self.supplier(project):
            return file.name
        for name in self.overlaps.candidates(project):
            if name not in self.model and self.files(name) and self.overlaps.supplies(self.files(name)[0], project):
                return name
        return None

    def is_direct(self, name: str) -> bool:
        return any(spec_name(spec) == name for spec in self.solver.request.requires)

    def _files(self, name: str) -> list[CondaFile]:
        """One file for each version that the manifest allows, the newest first."""
        request = self.solver.request
        own = [spec for spec in (*request.requires, *request.constraints) if spec_name(spec) == name]
        files = [*self.solver.offered(name, self._python), *(pin for pin in self._pins if pin.name == name)]
        by_version = {file.version: file for file in files if all(satisfies(file, spec) for spec in own)}
        return [by_version[version] for version in sorted(by_version, key=Version, reverse=True)]

    def solve(self, constraints: Iterable[str]) -> tuple[CondaFile, ...] | None:
        bounds = [f"python {self._python}.*", *constraints]
        with suppress(NoSolution):
            return solve_near(self.solver, self.solver.specs, self._pins, bounds)
        return None

    def honour(self, assumptions: Sequence[Assumption]) -> tuple[CondaFile, ...] | None:
        self._detours = 0
        return self._holding(
            [assumption.constraint() for assumption in assumptions], [c.name for c in assumptions if c.versions]
        )

    def _holding(self, constraints: list[str], names: list[str]) -> tuple[CondaFile, ...] | None:
        """A constraint cannot make a package present, so this tries each build that would bring it in."""
        files = self.solve(constraints)
        missing = [name for name in names if all(file.name != name for file in files or ())]
        if files is None or not missing:
            return files
        for file in self.solver.dependents(missing[0], self._python):
            exact = f"{file.name} =={file.version} {file.build}"
            if exact not in constraints and self._detours < MAX_DETOURS:
                self._detours += 1
                if found := self._holding([*constraints, exact], [file.name, *names]):
                    return found
        return None

    def holds(self, assumption: Assumption) -> bool:
        file = self.model.get(assumption.name)
        return file.version in assumption.versions if file else not assumption.versions

    def smallest_refused(self, assumptions: Sequence[Assumption]) -> list[Assumption]:
        core = [assumption for assumption in assumptions if not self.holds(assumption)]
        if self.honour(core):
            core = list(assumptions)
        for assumption in list(core):
            rest = [other for other in core if other != assumption]
            if rest and not self.honour(rest):
                core = rest
        return core
