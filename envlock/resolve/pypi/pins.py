"""Adding PyPI packages to a conda answer. This is the resolver's one way into the PyPI search."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from envlock.base.versions import version_key
from envlock.index.pypi_metadata import Metadata
from envlock.lockfile.gpu_agreement import GpuStack
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import MarkerEnvironment
from envlock.project.model import LockTarget
from envlock.resolve.conda.pins import solve_near
from envlock.resolve.conda.solver import CondaSolver, NoSolution, python_of
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.catalog import PypiCatalog
from envlock.resolve.pypi.choices import Choices
from envlock.resolve.pypi.conda_side import CondaSide
from envlock.resolve.pypi.joint_search import solve_jointly
from envlock.resolve.pypi.suppliers import Suppliers
from envlock.resolve.source_packages import Sources

MAX_OTHER_PYTHONS = 8


class PypiSolver:
    def __init__(
        self,
        catalog: PypiCatalog,
        solver: CondaSolver,
        kept: Pins,
        target: LockTarget,
        sources: Callable[[], Sources],
        described: PypiFile | None,
    ) -> None:
        """`kept` are old pins to stay near. `described` is a source package whose metadata is known already."""
        self._catalog = catalog
        self._solver = solver
        self._request = solver.request
        self._kept = kept
        self._target = target
        self._sources = sources
        self._described = described

    def solve(self, conda: tuple[CondaFile, ...]) -> Pins:
        """Start from conda's own answer. If the manifest leaves Python's version open, PyPI can move that too."""
        python = Pins(self._request, conda).find("python")
        if python is None:
            raise Conflict("PyPI packages need a Python", "add python to [dependencies], or a [matrix]")
        try:
            return self._jointly(conda, python.minor_version)
        except Conflict:
            for minor in self._other_pythons(python.minor_version):
                with suppress(NoSolution, Conflict):
                    conda = solve_near(self._solver, self._solver.specs, self._kept.conda, [f"python {minor}.*"])
                    return self._jointly(conda, minor)
            raise

    def _other_pythons(self, tried: str) -> list[str]:
        if python_of(self._request.requires):
            return []
        others = {file.minor_version for file in self._solver.offered("python")} - {tried}
        return sorted(others, key=version_key, reverse=True)[:MAX_OTHER_PYTHONS]

    def _jointly(self, files: tuple[CondaFile, ...], python: str) -> Pins:
        """A backend must see the environment's own wheels, which in turn depend on what it answers."""
        asked: list[PypiFile] = []
        first_guess = cache(lambda: self._wheels_without_backends(files, python))

        def describe(wheels: Callable[[], tuple[PypiFile, ...]], file: PypiFile, cell: Pins) -> Metadata:
            if stated := self._stated(file):
                return stated
            asked.append(file)
            return self._sources().built_metadata(file, self._target, replace(cell, pypi=wheels()))

        answer = self._search(files, python, partial(describe, first_guess))
        if asked and self._saw_other_wheels(asked, replace(answer, pypi=first_guess()), answer):
            return self._search(files, python, partial(describe, lambda: answer.pypi))
        return answer

    def _stated(self, file: PypiFile) -> Metadata | None:
        known = self._described
        if known and known.name == file.name:
            return Metadata(known.name, known.version, known.requires, known.requires_python, known.license)
        return self._sources().stated_metadata(file, self._request)

    def _wheels_without_backends(self, files: tuple[CondaFile, ...], python: str) -> tuple[PypiFile, ...]:
        """The answer if the packages that only a backend can describe needed nothing."""

        def describe(file: PypiFile, cell: Pins) -> Metadata:
            return self._stated(file) or Metadata(file.name, file.version)

        try:
            return self._search(files, python, describe).pypi
        except Conflict:
            return self._kept.pypi

    def _saw_other_wheels(self, asked: list[PypiFile], guess: Pins, answer: Pins) -> bool:
        sources = self._sources()
        return any(sources.shared_wheels(file, guess) != sources.shared_wheels(file, answer) for file in asked)

    def _search(
        self, files: tuple[CondaFile, ...], python: str, describe_in: Callable[[PypiFile, Pins], Metadata]
    ) -> Pins:
        request = self._request
        names = self._solver.reachable(python) | {file.name for file in files}
        suppliers = Suppliers(self._catalog.context, self._catalog.root, request.pypi_rules.renames, names)
        conda = CondaSide(self._solver, suppliers, self._kept.conda, python)
        conda.adopt(files)
        made: dict[tuple[MarkerEnvironment, GpuStack], Choices] = {}

        def describe(file: PypiFile) -> Metadata:
            return describe_in(file, Pins(request, tuple(conda.model.values())))

        def choices_for(files: Iterable[CondaFile]) -> Choices:
            """What a search has learnt is kept, unless conda moves Python or the GPU stack."""
            fresh = Choices(self._catalog, request, list(files), self._kept.pypi, describe)
            return made.setdefault((fresh.markers, fresh.stack), fresh)

        chosen = solve_jointly(conda, choices_for)
        return Pins(request, tuple(conda.model.values()), chosen)
