"""Adding PyPI packages to a conda answer. This is the resolver's one way into the PyPI search."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from envlock.base.versions import version_key
from envlock.index.pypi_metadata import Metadata
from envlock.lockfile.gpu_agreement import GpuStack
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import MarkerEnvironment
from envlock.resolve.conda.pins import solve_near
from envlock.resolve.conda.solver import CondaSolver, NoSolution, python_of
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.catalog import PypiCatalog
from envlock.resolve.pypi.choices import Choices
from envlock.resolve.pypi.conda_side import CondaSide
from envlock.resolve.pypi.joint_search import solve_jointly
from envlock.resolve.pypi.suppliers import Suppliers

MAX_OTHER_PYTHONS = 8


class PypiSolver:
    def __init__(
        self, catalog: PypiCatalog, solver: CondaSolver, kept: Pins, describe: Callable[[PypiFile, Pins], Metadata]
    ) -> None:
        """`kept` are old pins to stay near. `describe` gives a source package's metadata, beside conda's pins."""
        self._catalog = catalog
        self._solver = solver
        self._request = solver.request
        self._kept = kept
        self._describe = describe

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
        request = self._request
        names = self._solver.reachable(python) | {file.name for file in files}
        suppliers = Suppliers(self._catalog.context, self._catalog.root, request.pypi_rules.renames, names)
        conda = CondaSide(self._solver, suppliers, self._kept.conda, python)
        conda.adopt(files)
        made: dict[tuple[MarkerEnvironment, GpuStack], Choices] = {}

        def describe(file: PypiFile) -> Metadata:
            return self._describe(file, Pins(request, tuple(conda.model.values())))

        def choices_for(files: Iterable[CondaFile]) -> Choices:
            """What a search has learnt is kept, unless conda moves Python or the GPU stack."""
            fresh = Choices(self._catalog, request, list(files), self._kept.pypi, describe)
            return made.setdefault((fresh.markers, fresh.stack), fresh)

        chosen = solve_jointly(conda, choices_for)
        return Pins(request, tuple(conda.model.values()), chosen)
