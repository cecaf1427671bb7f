"""Answering one request, from as many old pins as can be kept."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from envlock.base import report
from envlock.base.versions import version_key
from envlock.context import Context
from envlock.gpu.facts import FRAMEWORKS
from envlock.index.conda_channels import Channels
from envlock.lockfile.gpu_agreement import gpu_stack
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.lockfile.soundness import faults, trimmed
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.pypi import applies, project_name
from envlock.resolve.conda.conflicts import explain
from envlock.resolve.conda.pins import solve_near, update_bounds
from envlock.resolve.conda.solver import CondaSolver, NoSolution, python_of
from envlock.resolve.conflict import Conflict

if TYPE_CHECKING:
    from envlock.index.pypi_metadata import Metadata
    from envlock.resolve.pypi.catalog import PypiCatalog
    from envlock.resolve.pypi.choices import Choices

_CONDA_RULES = ("channels", "channel_priority", "exclude_newer", "axes", "optional")
MAX_OTHER_PYTHONS = 8


class Sources(Protocol):
    """What only a build can tell. The build layer supplies it."""

    def metadata(self, file: PypiFile, target: LockTarget, cell: Pins) -> "Metadata": ...

    def build_targets(self, file: PypiFile, target: LockTarget, cell: Pins, old: Lock) -> Lock: ...


class Resolver:
    def __init__(
        self, context: Context, root: Path, sources: Callable[["Resolver"], Sources], update: Collection[str] = ()
    ) -> None:
        self.context, self.root, self.update = context, root, update
        self.channels = Channels(context, root)
        self._make_sources = sources
        self.previous = Lock()  # The lock that is being brought up to date.

    @cached_property
    def catalog(self) -> "PypiCatalog":
        from envlock.resolve.pypi.catalog import PypiCatalog

        return PypiCatalog(self.context, self.root)

    def close(self) -> None:
        if "catalog" in vars(self):
            self.catalog.close()

    def pins(self, target: LockTarget, request: Request, previous: Sequence[Pins], reuse: bool = True) -> Pins:
        """With `reuse`, old pins that answer the request are taken without asking any channel."""
        moved = {*self.update, *(f.location for p in previous for f in p.pypi if f.kind == "conda" and self._moves(f))}
        conda = list(dict.fromkeys(file for each in previous for file in each.conda if file.name not in moved))
        pypi = list(
            dict.fromkeys(f for p in previous for f in p.pypi if not self._moves(f) and _may_stay(f, p, request))
        )
        same_rules = all(
            getattr(each.request, rule) == getattr(request, rule) for each in previous for rule in _CONDA_RULES
        )
        single = len({file.name for file in conda}) == len(conda) and len({file.name for file in pypi}) == len(pypi)
        if reuse and same_rules and single and (previous or not request.optional):
            kept = trimmed(Pins(request, tuple(conda), tuple(pypi)))
            if not any(faults(kept)):
                return kept
        solver = CondaSolver(self.channels, request)
        refreshed = [file for file in map(solver.refreshed, conda) if file]
        try:
            bounds = update_bounds(solver, solver.specs, moved) if moved else []
            files = solve_near(solver, solver.specs, refreshed, bounds)
        except NoSolution as failure:
            raise explain(solver, solver.specs, failure) from None
        if not request.pypi:
            return Pins(request, files)
        return self._with_pypi(target, solver, files, refreshed, pypi)

    def _moves(self, file: PypiFile) -> bool:
        return file.name in map(project_name, self.update)

    def _with_pypi(
        self,
        target: LockTarget,
        solver: CondaSolver,
        files: tuple[CondaFile, ...],
        pins: list[CondaFile],
        pypi: list[PypiFile],
    ) -> Pins:
        """If the manifest leaves Python's version open, PyPI can move that too."""
        request = solver.request
        python = next((file for file in files if file.name == "python"), None)
        if python is None:
            raise Conflict("PyPI packages need a Python", "add python to [dependencies], or a [matrix]")
        try:
            return self._jointly(target, solver, files, pins, pypi)
        except Conflict:
            others = set() if python_of(request.requires) else {_minor(file) for file in solver.offered("python")}
            for minor in sorted(others - {_minor(python)}, key=version_key, reverse=True)[:MAX_OTHER_PYTHONS]:
                with suppress(NoSolution, Conflict):
                    files = solve_near(solver, solver.specs, pins, [f"python {minor}.*"])
                    return self._jointly(target, solver, files, pins, pypi)
            raise

    def _jointly(
        self,
        target: LockTarget,
        solver: CondaSolver,
        files: tuple[CondaFile, ...],
        pins: list[CondaFile],
        pypi: list[PypiFile],
    ) -> Pins:
        from envlock.resolve.pypi.conda_side import CondaSide
        from envlock.resolve.pypi.joint_search import solve_jointly
        from envlock.resolve.pypi.overlaps import Overlaps

        request = solver.request
        minor = next(_minor(file) for file in files if file.name == "python")
        names = solver.reachable(minor) | {file.name for file in files}
        conda = CondaSide(solver, Overlaps(self.context, self.root, request.pypi_rules.renames, names), pins, minor)
        conda.adopt(files)

        def describe(file: PypiFile) -> "Metadata":
            return self._make_sources(self).metadata(file, target, Pins(request, tuple(conda.model.values())))

        made: dict[object, Choices] = {}

        def choices_for(files: Iterable[CondaFile]) -> "Choices":
            fresh = self.choices(request, list(files), pypi, describe)
            return made.setdefault((fresh.markers, fresh.stack), fresh)

        chosen = solve_jointly(conda, choices_for)
        return Pins(request, tuple(conda.model.values()), chosen)

    def choices(
        self,
        request: Request,
        conda: Sequence[CondaFile],
        pins: Iterable[PypiFile] = (),
        describe: Callable[[PypiFile], "Metadata"] | None = None,
    ) -> "Choices":
        from envlock.resolve.pypi.choices import Choices

        python = next(file for file in conda if file.name == "python")
        stack = gpu_stack(request.axes, request.subdir, conda)
        return Choices(self.catalog, request, python, stack, pins, describe, self.root)

    def with_builds(self, target: LockTarget, pins: Pins, old: Lock) -> Lock:
        """The place, and the environments that build its source packages."""
        lock = Lock({target: pins})
        for found in pins.conda if "rocm" in pins.request.axes else ():
            if found.name in FRAMEWORKS and not found.name.startswith("lib") and "cpu" in found.build:
                report.warn(f"the channels have no ROCm build of {found.name}, so ROCm cells get its CPU build")
        if pins.pypi and not pins.request.backend:
            _warn_of_empty_extras(pins)
        for file in pins.pypi:
            if file.is_source:
                lock.targets |= self._make_sources(self).build_targets(file, target, pins, old).targets
        return lock

    def build_lock(self, target: LockTarget, request: Request, cell: Pins, old: Lock) -> Lock:
        """A build links against the cell's very libraries. Its Python packages may have to differ."""
        fixed = [f"{file.name} =={file.version} {file.build}" for file in cell.conda if not file.is_python_library]
        names = [file.name for file in cell.conda if file.is_python_library]
        python = [f"python {_minor(file)}.*" for file in cell.conda if file.name == "python"]
        previous = over(cell, old.targets.get(target))
        resolver = self._keeping({file.name for file in cell.files()})
        for libraries in (names, []) if names else ([],):
            full = msgspec.structs.replace(request, requires=(*request.requires, *python, *fixed, *libraries))
            try:
                pins = resolver.pins(target, full, previous)
            except Conflict as conflict:
                if not libraries:
                    raise Conflict(f"for {target.environment}, {conflict.message}", conflict.hint) from None
            else:
                break
        return self.with_builds(target, msgspec.structs.replace(pins, request=request), old)

    def _keeping(self, names: set[str]) -> "Resolver":
        import copy

        other = copy.copy(self)
        other.update = [name for name in self.update if name not in names]
        return other


def over(cell: Pins, own: Pins | None) -> list[Pins]:
    """A cell's pins, then a place's own for the rest: a numpy or torch that both hold should be the cell's."""
    shared = Pins(own.request if own else cell.request, cell.conda, tuple(f for f in cell.pypi if not f.is_local))
    if own is None:
        return [shared]
    conda, pypi = {file.name for file in shared.conda}, {file.name for file in shared.pypi}
    rest = tuple(f for f in own.conda if f.name not in conda), tuple(f for f in own.pypi if f.name not in pypi)
    return [shared, Pins(own.request, *rest)]


def _warn_of_empty_extras(pins: Pins) -> None:
    from envlock.lockfile.pypi_graph import edges, has_extra

    for asker, wanted, file in edges(pins):
        if asker:
            break
        for extra in sorted(wanted.extras):
            if file and not has_extra(file, extra):
                report.warn(f"{file.name} {file.version} has nothing under an extra named {extra}")


def _minor(python: CondaFile) -> str:
    return ".".join(python.version.split(".")[:2])


def _may_stay(file: PypiFile, pins: Pins, request: Request) -> bool:
    """A pin goes when the locations that it could come from change, or the cutoff does."""
    old, new = pins.request.pypi_rules, request.pypi_rules
    if any(file.name == project for _, project in old.renames.items() ^ new.renames.items()):
        return False
    if file.kind not in ("index", "links"):
        return True
    if pins.request.exclude_newer != request.exclude_newer and request.exclude_newer:
        return False
    own = new.index_of.get(file.name)
    locations = [own] if own else [*new.find_links, *new.indexes]
    ahead = set(new.indexes[: new.indexes.index(file.location)]) if file.location in new.indexes and not own else set()
    barred = new.no_binary if file.is_wheel else new.no_build
    return file.location in locations and ahead <= set(old.indexes) and not applies(barred, file.name)
