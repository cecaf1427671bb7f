"""Solving again while moving as few pins as possible."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from envlock.lockfile.model import CondaFile
from envlock.lockfile.soundness import satisfies
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conda.solver import CondaSolver, NoSolution


def solve_near(
    solver: CondaSolver, specs: Sequence[str], pins: Iterable[CondaFile], constraints: Sequence[str] = ()
) -> tuple[CondaFile, ...]:
    """Keep every pin if that can be done; else let the solver move what it must."""
    rules: dict[str, list[str]] = {}
    for spec in (*specs, *constraints, *solver.request.constraints):
        rules.setdefault(spec_name(spec), []).append(spec)
    kept: dict[str, list[CondaFile]] = {}
    for pin in pins:
        if all(satisfies(pin, spec) for spec in rules.get(pin.name, ())):
            kept.setdefault(pin.name, []).append(pin)
    if kept:
        with suppress(NoSolution):
            return solver.solve(specs, constraints, only=kept)
    return solver.solve(specs, constraints, prefer=[files[-1] for files in kept.values()])


def update_bounds(solver: CondaSolver, specs: Sequence[str], names: Collection[str]) -> list[str]:
    """Constraints that stop other pins from holding `names` back."""
    return [f"{file.name} =={file.version}" for file in solver.solve(specs) if file.name in names]
