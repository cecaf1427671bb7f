"""Answering one request, from as many old pins as can be kept."""

import copy
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from envlock.base import report
from envlock.context import Context
from envlock.gpu.facts import FRAMEWORKS
from envlock.index.conda_channels import Channels
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.lockfile.soundness import pypi_edges
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.pypi import project_name
from envlock.resolve.conda.conflicts import explain
from envlock.resolve.conda.pins import solve_near, update_bounds
from envlock.resolve.conda.solver import CondaSolver, NoSolution
from envlock.resolve.conflict import Conflict
from envlock.resolve.old_pins import OldPins, over
from envlock.resolve.source_packages import Sources

if TYPE_CHECKING:
    from envlock.resolve.pypi.catalog import PypiCatalog


class Resolver:
    def __init__(
        self, context: Context, root: Path, sources: Callable[["Resolver"], Sources], update: Collection[str] = ()
    ) -> None:
        self.context = context
        self.root = root
        self.update = update  # Packages that are to move, whatever their pins say.
        self.channels = Channels(context, root)
        self._make_sources = sources
        self.previous = Lock()  # The lock that is being brought up to date.

    @cached_property
    def catalog(self) -> "PypiCatalog":
        from envlock.resolve.pypi.catalog import PypiCatalog  # A lock of conda alone is spared `packaging`.

        return PypiCatalog(self.context, self.root)

    def close(self) -> None:
        if "catalog" in vars(self):
            self.catalog.close()

    def pins(
        self,
        target: LockTarget,
        request: Request,
        previous: Sequence[Pins],
        reuse: bool = True,
        described: PypiFile | None = None,
    ) -> Pins:
        """With `reuse`, old pins that answer the request are taken without asking any channel.

        `described` is a source package whose metadata is known already.
        """
        old = OldPins(request, previous, self.update)
        answer = old.as_answer() if reuse else None
        if answer:
            return answer
        solver = CondaSolver(self.channels, request)
        refreshed = tuple(file for file in map(solver.refreshed, old.conda) if file)
        conda = _solve_conda(solver, refreshed, old.updated)
        if not request.pypi:
            return Pins(request, conda)
        from envlock.resolve.pypi.pins import PypiSolver  # It brings in resolvelib and `packaging`.

        kept = Pins(request, refreshed, old.pypi)
        return PypiSolver(self.catalog, solver, kept, target, lambda: self._make_sources(self), described).solve(conda)

    def with_builds(self, target: LockTarget, pins: Pins, old: Lock) -> Lock:
        """The lock target, and the environments that build its source packages."""
        _warn_of_cpu_builds(pins)
        _warn_of_empty_extras(pins)
        lock = Lock({target: pins})
        for file in pins.to_build():
            lock.targets |= self._make_sources(self).build_targets(file, target, pins, old).targets
        return lock

    def build_lock(self, target: LockTarget, request: Request, cell: Pins, old: Lock) -> Lock:
        """The lock of an environment that builds a source package for `cell`."""
        resolver = self._keeping({file.name for file in cell.files()})
        try:
            pins = resolver._build_pins(target, request, cell, over(cell, old.targets.get(target)))
        except Conflict as conflict:
            raise Conflict(f"for {target.environment}, {conflict.message}", conflict.hint) from None
        return self.with_builds(target, msgspec.structs.replace(pins, request=request), old)

    def _build_pins(self, target: LockTarget, request: Request, cell: Pins, previous: Sequence[Pins]) -> Pins:
        """A build links against the cell's very libraries. Its Python packages may have to differ."""
        python = [f"python {file.minor_version}.*" for file in cell.conda if file.name == "python"]
        fixed = [f"{file.name} =={file.version} {file.build}" for file in cell.conda if not file.is_python_library]
        requires = (*request.requires, *python, *fixed)
        python_libraries = [file.name for file in cell.conda if file.is_python_library]
        if python_libraries:
            with suppress(Conflict):
                full = msgspec.structs.replace(request, requires=(*requires, *python_libraries))
                return self.pins(target, full, previous)
        return self.pins(target, msgspec.structs.replace(request, requires=requires), previous)

    def _keeping(self, names: set[str]) -> "Resolver":
        """A resolver like this one that does not update `names`."""
        other = copy.copy(self)
        other.update = [name for name in self.update if name not in names]
        return other


def _solve_conda(solver: CondaSolver, pins: Sequence[CondaFile], updated: Collection[str]) -> tuple[CondaFile, ...]:
    try:
        bounds = update_bounds(solver, solver.specs, updated) if updated else []
        return solve_near(solver, solver.specs, pins, bounds)
    except NoSolution as failure:
        raise explain(solver, solver.specs, failure) from None


def _warn_of_cpu_builds(pins: Pins) -> None:
    if "rocm" not in pins.request.axes:
        return
    for file in pins.conda:
        if file.name in FRAMEWORKS and not file.name.startswith("lib") and "cpu" in file.build:
            report.warn(f"the channels have no ROCm build of {file.name}, so ROCm cells get its CPU build")


def _warn_of_empty_extras(pins: Pins) -> None:
    if pins.request.backend:
        return
    for asker, wanted, file in pypi_edges(pins):
        if asker:
            return  # The manifest's requirements come first, and only they are the user's to mend.
        for extra in sorted(wanted.extras):
            if file and not _has_extra(file, extra):
                report.warn(f"{file.name} {file.version} has nothing under an extra named {extra}")


def _has_extra(file: PypiFile, extra: str) -> bool:
    markers = " ".join(text.partition(";")[2] for text in file.requires)
    quoted = re.findall(r"['\"]([\w.-]+)['\"]", markers)
    return project_name(extra) in map(project_name, quoted)
