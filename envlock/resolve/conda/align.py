"""Moving a cell's conda packages to the versions that other cells have."""

from collections.abc import Collection
from functools import lru_cache

import msgspec
from rattler import Version

from envlock.index.conda_channels import Channels
from envlock.lockfile.model import CondaFile, Pins, needed_by
from envlock.lockfile.soundness import satisfies
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conda.solver import CondaSolver, NoSolution
from envlock.resolve.contested import Contested

_order = lru_cache(maxsize=1 << 14)(Version)
_Builds = dict[str, list[CondaFile]]  # By package.


def contested_conda(cells: dict[LockTarget, Pins], unpinned: dict[LockTarget, set[str]]) -> Contested:
    return Contested({target: pins.conda for target, pins in cells.items()}, unpinned, _order)


def align_conda(channels: Channels, pins: Pins, contested: Contested, unpinned: Collection[str]) -> Pins:
    solver = CondaSolver(channels, pins.request)
    moves = _moves(solver, pins, contested, unpinned)
    if not moves:
        return pins
    wished = [moves[file.name][0] if file.name in moves else file for file in pins.conda]
    try:
        files = solver.solve(solver.specs, only=_allowed_builds(solver, pins, moves, unpinned), prefer=wished)
    except NoSolution:
        return pins
    # A new Python library could be a second copy of a PyPI project.
    if pins.pypi and any(file.is_python_library and not pins.find(file.name) for file in files):
        return pins
    return msgspec.structs.replace(pins, conda=needed_by(solver.specs, files))


def _moves(solver: CondaSolver, pins: Pins, contested: Contested, unpinned: Collection[str]) -> _Builds:
    """For each package that can move, the builds of the best version that might fit, the latest build first."""
    suppliers = [file.location for file in pins.pypi if file.kind == "conda"]
    fixed = {"python", *map(spec_name, solver.specs), *suppliers}
    python = _python(pins)
    moves = {}
    for file in pins.conda:
        if file.name not in unpinned or file.name in fixed:
            continue
        for version in contested.better_than(file):
            builds = solver.offered(file.name, python, version)
            if any(_may_fit(build, pins, fixed) for build in builds):
                moves[file.name] = sorted(builds, key=lambda build: (build.build_number, build.filename), reverse=True)
                break
    return moves


def _may_fit(file: CondaFile, pins: Pins, fixed: Collection[str]) -> bool:
    """Whether it accepts the packages that cannot move."""
    for spec in file.depends:
        name = spec_name(spec)
        other = pins.find(name) if name in fixed else None
        if other and not satisfies(other, spec):
            return False
    return True


def _allowed_builds(solver: CondaSolver, pins: Pins, moves: _Builds, unpinned: Collection[str]) -> _Builds:
    """Each pin and its moves. What depends on a moving package may take another build of its own version."""
    python = _python(pins)
    allowed = {}
    for file in pins.conda:
        if file.name in moves:
            allowed[file.name] = [file, *moves[file.name]]
        elif file.name in unpinned and any(spec_name(spec) in moves for spec in file.depends):
            allowed[file.name] = list(dict.fromkeys([file, *solver.offered(file.name, python, file.version)]))
        else:
            allowed[file.name] = [file]
    return allowed


def _python(pins: Pins) -> str:
    python = pins.find("python")
    return python.minor_version if python else ""
