"""One answer across conda and PyPI.

resolvelib answers the PyPI side, taking it on trust that conda can supply any version that it
has. Conda is then asked. It either moves to suit, or refuses a smallest set of those claims, which
the next search avoids.
"""

from collections.abc import Callable, Iterable

import msgspec

from envlock.lockfile.model import CondaFile, PypiFile
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.choices import Choices
from envlock.resolve.pypi.conda_side import Assumption, CondaSide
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
    stuck = ", ".join(assumption.project for assumption in (refused[-1] if refused else assumptions)[:5])
    raise Conflict(f"gave up after {MAX_EXCHANGES} exchanges between conda and PyPI, stuck on {stuck}", "pin these")


def _chosen(answer: Answer) -> dict[str, PypiFile]:
    return {name: pick.choice.file for name, pick in answer.picks.items() if name[0] != "#" and "[" not in name}


def _agrees(provider: Provider, answer: Answer) -> bool:
    for project, file in _chosen(answer).items():
        supplier = provider.conda.supplier(project)
        if (supplier is not None) != (file.kind == "conda"):
            return False
        if supplier and not all(provider.allows(need, supplier.version) for need in answer.needs[project]):
            return False
    return True


def _assumptions(provider: Provider, answer: Answer) -> tuple[list[Assumption], frozenset[str]]:
    """What the answer takes for granted, and looser bounds that leave each supplier open."""
    assumptions, bounds = [], set()
    for project, file in _chosen(answer).items():
        if name := file.location if file.kind == "conda" else provider.conda.possible_supplier(project):
            needs = [need for need in answer.needs[project] if file.kind == "conda" or not need.exact]
            versions = frozenset() if project in provider.direct else provider.conda_versions(name, needs)
            assumptions.append(Assumption(project, name, versions if file.kind == "conda" else frozenset()))
            if len(versions) < len(provider.conda.files(name)):
                bounds.add(Assumption(project, name, versions).constraint())
    return assumptions, frozenset(bounds)


def _files(conda: CondaSide, answer: Answer) -> tuple[PypiFile, ...]:
    files = _chosen(answer)
    for name, pick in answer.picks.items():
        if "[" in name:
            files[pick.choice.file.name] = pick.choice.file
    for project, file in files.items():
        if file.kind == "conda":
            files[project] = msgspec.structs.replace(file, version=conda.model[file.location].version)
        elif (twin := conda.model.get(project)) and twin.is_python_library:
            files[project] = msgspec.structs.replace(file, apart=True)
    return tuple(file for _, file in sorted(files.items()))
