"""Giving a package one version across cells, where that costs no cell a direct dependency's version."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from rattler import Version

from envlock.base import host, workers
from envlock.base.errors import EnvlockError
from envlock.lockfile.model import CondaFile, Pins, PypiFile, needed_by
from envlock.lockfile.soundness import faults, trimmed
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name
from envlock.resolve.conda.solver import CondaSolver, NoSolution
from envlock.resolve.resolver import Resolver

_conda_order = lru_cache(maxsize=1 << 14)(Version)
Versions = dict[str, list[str]]  # For each package that has several, the versions to try in order.


def align_versions(
    resolver: Resolver, cells: dict[LockTarget, Pins], fresh: dict[LockTarget, set[str]]
) -> dict[LockTarget, Pins]:
    """`fresh` names each solved cell's packages that no earlier pin holds. Only those move."""
    result: dict[LockTarget, Pins] = {}
    for subdir in sorted({cells[target].request.subdir for target in fresh}):
        own = {target: pins for target, pins in cells.items() if pins.request.subdir == subdir}
        conda = _contested(((p, f) for p, pins in own.items() for f in pins.conda), fresh, _conda_order)
        wheels = [(p, f) for p, pins in own.items() for f in pins.pypi if f.kind == "index"]
        pypi = _contested(wheels, fresh, _pypi_order)

        def aligned(target: LockTarget, conda: Versions = conda, pypi: Versions = pypi) -> Pins:
            pins = _align_conda(resolver, cells[target], conda, fresh[target])
            return _align_pypi(resolver, pins, pypi, fresh[target]) if pypi and pins.pypi else pins

        targets = [target for target in fresh if target in own]
        result |= zip(targets, workers.in_threads(aligned, targets, min(host.cores(), 8)), strict=True)
    return result


def _pypi_order(version: str) -> Any:
    from envlock.lockfile.pypi_graph import version_of

    return version_of(version)


def _contested(
    files: Iterable[tuple[LockTarget, CondaFile | PypiFile]],
    fresh: dict[LockTarget, set[str]],
    order: Callable[[str], Any],
) -> Versions:
    """A version that is already locked comes first. Else the lowest: a cell that has it can have no later."""
    used: dict[str, set[str]] = defaultdict(set)
    held: dict[str, set[str]] = defaultdict(set)
    for target, file in files:
        used[file.name].add(file.version)
        if file.name not in fresh.get(target, ()):
            held[file.name].add(file.version)
    return {
        name: [*sorted(held[name], key=order, reverse=True), *sorted(versions - held[name], key=order)]
        for name, versions in used.items()
        if len(versions) > 1
    }


def _better(versions: Versions, file: CondaFile | PypiFile) -> list[str]:
    listed = versions.get(file.name, [])
    return listed[: listed.index(file.version)] if file.version in listed else []


def _align_conda(resolver: Resolver, pins: Pins, versions: Versions, fresh: Collection[str]) -> Pins:
    request = pins.request
    solver = CondaSolver(resolver.channels, request)
    fixed = {*map(spec_name, solver.specs), "python", *(file.location for file in pins.pypi if file.kind == "conda")}
    python = ".".join(found.version.split(".")[:2]) if (found := pins.find("python")) else ""
    moves = {}
    for file in pins.conda:
        if file.name in fresh and file.name not in fixed:
            others = (solver.offered(file.name, python, version) for version in _better(versions, file))
            if builds := next((each for each in others if any(_may_fit(f, pins, fixed) for f in each)), None):
                moves[file.name] = sorted(builds, key=lambda build: (build.build_number, build.filename), reverse=True)
    if not moves:
        return pins
    only = {file.name: [file, *moves.get(file.name, [])] for file in pins.conda}
    for file in pins.conda:
        if file.name in fresh and file.name not in moves and moves.keys() & set(map(spec_name, file.depends)):
            only[file.name] = list(dict.fromkeys([file, *solver.offered(file.name, python, file.version)]))
    with suppress(NoSolution):
        wished = [moves[file.name][0] if file.name in moves else file for file in pins.conda]
        files = solver.solve(solver.specs, only=only, prefer=wished)
        # A new Python library could be a second copy of a PyPI project.
        if not (pins.pypi and any(file.is_python_library and not pins.find(file.name) for file in files)):
            return msgspec.structs.replace(pins, conda=needed_by(solver.specs, files))
    return pins


def _may_fit(file: CondaFile, pins: Pins, fixed: Collection[str]) -> bool:
    from envlock.lockfile.soundness import satisfies

    bound = ((spec, pins.find(spec_name(spec))) for spec in file.depends if spec_name(spec) in fixed)
    return all(other is None or satisfies(other, spec) for spec, other in bound)


def _align_pypi(resolver: Resolver, pins: Pins, versions: Versions, fresh: Collection[str]) -> Pins:
    from envlock.lockfile.pypi_graph import allows, edges
    from envlock.project.requirements.pypi_parsing import requirement

    direct = set(map(project_name, pins.request.pypi))
    choices = resolver.choices(pins.request, pins.conda)
    files = {file.name: file for file in pins.pypi}
    waiting = [
        f for f in pins.pypi if f.kind == "index" and f.name in fresh and f.name not in direct and _better(versions, f)
    ]
    graph = list(edges(pins)) if waiting else []
    # One move can open the way for another.
    for file in waiting * 2:
        for version in _better(versions, files.get(file.name, file)) if file.name in files else ():
            incoming = [wanted for _, wanted, target in graph if target and target.name == file.name]
            if not all(allows(wanted, version) for wanted in incoming):
                continue
            with suppress(EnvlockError, StopIteration):
                choice = next(choices.from_indexes(file.name, [requirement(f"{file.name}=={version}")]))
                if not choice.file.is_wheel or choices.described(choice).fault:
                    continue
                trial = msgspec.structs.replace(pins, pypi=tuple((files | {file.name: choice.file}).values()))
                edged = list(edges(trial))
                if all(found and allows(wanted, found.version) for _, wanted, found in edged):
                    files[file.name], graph = choice.file, edged
                    break
    moved = trimmed(msgspec.structs.replace(pins, pypi=tuple(files.values())))
    return pins if moved == pins or any(faults(moved)) else moved
