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
from envlock.resolve.pypi.suppliers import Suppliers

MAX_DETOURS = 60


class Assumption(NamedTuple):
    """What a PyPI answer takes for granted of conda: one of these versions, or with none, no such package."""

    project: str
    name: str
    versions: frozenset[str]

    def constraint(self) -> str:
        if not self.versions:
            return f"{self.name} ==999999999"  # No package has this version, so it is kept out.
        return f"{self.name} " + "|".join(f"=={version}" for version in sorted(self.versions))


class CondaSide:
    def __init__(self, solver: CondaSolver, suppliers: Suppliers, pins: Sequence[CondaFile], python: str) -> None:
        self.solver = solver
        self.suppliers = suppliers
        self._pins = pins
        self._python = python
        self.model: dict[str, CondaFile] = {}  # Conda's present answer, by name.
        self.files = cache(self._files)
        self._detours = 0

    def adopt(self, files: Iterable[CondaFile]) -> None:
        self.model = {file.name: file for file in files}

    def supplier(self, project: str) -> CondaFile | None:
        present = (self.model[name] for name in self.suppliers.candidates(project) if name in self.model)
        return next((file for file in present if self.suppliers.supplies(file, project)), None)

    def possible_supplier(self, project: str) -> str | None:
        if file := self.supplier(project):
            return file.name
        for name in self.suppliers.candidates(project):
            if name in self.model:
                continue
            files = self.files(name)
            if files and self.suppliers.supplies(files[0], project):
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
        """An answer in which every assumption holds, if there is one."""
        self._detours = 0
        constraints = [assumption.constraint() for assumption in assumptions]
        present = [assumption.name for assumption in assumptions if assumption.versions]
        return self._holding(constraints, present)

    def _holding(self, constraints: list[str], names: list[str]) -> tuple[CondaFile, ...] | None:
        """A constraint cannot make a package present, so this tries each build that would bring it in."""
        files = self.solve(constraints)
        if files is None:
            return None
        present = {file.name for file in files}
        missing = [name for name in names if name not in present]
        if not missing:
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
        """Of assumptions that conda cannot honour together, a set from which none can be dropped."""
        core = [assumption for assumption in assumptions if not self.holds(assumption)]
        if self.honour(core):
            core = list(assumptions)
        for assumption in list(core):
            rest = [other for other in core if other != assumption]
            if rest and not self.honour(rest):
                core = rest
        return core
