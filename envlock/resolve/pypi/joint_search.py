"""One answer across conda and PyPI.

resolvelib answers the PyPI side, taking it on trust that conda can supply any version that it
has. Conda is then asked. It either moves to suit, or refuses a smallest set of those assumptions,
which the next search avoids.
"""

from collections.abc import Callable, Iterable

import msgspec

from envlock.lockfile.model import CondaFile, PypiFile
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.choices import Choices
from envlock.resolve.pypi.conda_side import Assumption, CondaSide
from envlock.resolve.pypi.needs import ExtraId
from envlock.resolve.pypi.provider import Provider
from envlock.resolve.pypi.search import Answer, search

MAX_EXCHANGES = 100


def solve_jointly(conda: CondaSide, choices_for: Callable[[Iterable[CondaFile]], Choices]) -> tuple[PypiFile, ...]:
    """Leaves the conda half of the answer in `conda.model`."""
    refused: list[list[Assumption]] = []
    tried: set[frozenset[str]] = set()
    assumptions: list[Assumption] = []
    for _ in range(MAX_EXCHANGES):
        provider = Provider(choices_for(conda.model.values()), conda, refused, conda.solver.request.pypi)
        answer = search(provider)
        if _agrees(provider, answer):
            return _files(conda, answer)
        assumptions, bounds = _assumptions(provider, answer)
        # First let conda pick freely among suitable versions, and see what it then supplies.
        if bounds not in tried:
            tried.add(bounds)
            if files := conda.solve(sorted(bounds)):
                conda.adopt(files)
                continue
        if files := conda.honour(assumptions):
            conda.adopt(files)
            if choices_for(files) is provider.choices and _agrees(provider, answer):
                return _files(conda, answer)
        else:
            refused.append(conda.smallest_refused(assumptions))
    last = refused[-1] if refused else assumptions
    stuck = ", ".join(assumption.project for assumption in last[:5])
    raise Conflict(f"gave up after {MAX_EXCHANGES} exchanges between conda and PyPI, stuck on {stuck}", "pin these")


def _agrees(provider: Provider, answer: Answer) -> bool:
    """Whether conda's present packages are as the answer assumes."""
    for project, file in answer.files().items():
        supplier = provider.conda.supplier(project)
        if (supplier is not None) != (file.kind == "conda"):
            return False
        if supplier and not all(need.allows(supplier.version) for need in answer.needs_for(project)):
            return False
    return True


def _assumptions(provider: Provider, answer: Answer) -> tuple[list[Assumption], frozenset[str]]:
    """What the answer takes for granted, and looser bounds that leave each supplier open."""
    assumptions = []
    bounds = set()
    for project, file in answer.files().items():
        from_conda = file.kind == "conda"
        name = file.location if from_conda else provider.conda.possible_supplier(project)
        if not name:
            continue
        versions: frozenset[str] = frozenset()
        if project not in provider.candidates.direct:
            needs = [need for need in answer.needs_for(project) if from_conda or not need.exact]
            versions = provider.candidates.conda_versions(name, needs)
        suitable = Assumption(project, name, versions)
        absent = Assumption(project, name, frozenset())
        assumptions.append(suitable if from_conda else absent)
        if len(versions) < len(provider.conda.files(name)):
            bounds.add(suitable.constraint())
    return assumptions, frozenset(bounds)


def _files(conda: CondaSide, answer: Answer) -> tuple[PypiFile, ...]:
    files = answer.files()
    # Of conda's picks, only an extra's knows what the extras require.
    for identifier, pick in answer.picks.items():
        if isinstance(identifier, ExtraId):
            files[identifier.project] = pick.choice.file
    return tuple(_as_locked(files[project], conda) for project in sorted(files))


def _as_locked(file: PypiFile, conda: CondaSide) -> PypiFile:
    if file.kind == "conda":
        return msgspec.structs.replace(file, version=conda.model[file.location].version)
    namesake = conda.model.get(file.name)
    if namesake and namesake.is_python_library:
        return msgspec.structs.replace(file, apart=True)
    return file
