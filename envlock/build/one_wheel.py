"""Building a pure or abi3 wheel once, for all the cells that it suits."""

from collections.abc import Callable
from functools import partial

from envlock.build.outcomes import Outcomes
from envlock.build.plans.planned import PlannedOutput, without_python
from envlock.build.steps.pack import PackStep
from envlock.lockfile.model import Pins, has_compiler
from envlock.store.contents import files_of
from envlock.store.store import Store

# The name of the wheel that a packing made, if it has run.
WheelName = Callable[[PackStep], str | None]


def wheel_name(store: Store, outcomes: Outcomes, packing: PackStep) -> str | None:
    outcome = outcomes.known.get(packing)
    wheels = files_of(store, outcome.result.content).glob("*.whl") if outcome else iter(())
    return next((wheel.name for wheel in wheels), None)


def _build_pins(output: PlannedOutput) -> Pins:
    return next(iter(output.packing.parts.values())).environment.pins


def _python_pins(output: PlannedOutput) -> Pins:
    return next(iter(output.packing.parts.values())).environment.result_pins


def _kin(output: PlannedOutput) -> object:
    """Cells are kin if they differ only in Python. What compiles nothing cannot differ by GPU either."""
    stack = without_python(output.cells[0]) if has_compiler(_build_pins(output)) else {}
    return output.packing.name, output.packing.other_platform, tuple(stack.items())


def leaders_of(planned: list[PlannedOutput]) -> dict[PackStep, PlannedOutput]:
    """For each packing that had better wait, the one whose wheel may suit it: that of the oldest Python."""
    first: dict[object, PlannedOutput] = {}
    leaders = {}
    for output in planned:
        if output.packing.from_backend:
            leader = first.setdefault(_kin(output), output)
            if leader is not output:
                leaders[output.packing] = leader
    likely = {leader.packing for leader in first.values() if leaders and leader.may_serve_others()}
    return {packing: leader for packing, leader in leaders.items() if leader.packing in likely}


def served_by_leaders(
    planned: list[PlannedOutput], leaders: dict[PackStep, PlannedOutput], name_of: WheelName
) -> list[PlannedOutput]:
    served = []
    for output in planned:
        leader = leaders.get(output.packing)
        suits = leader is not None and _suits(name_of(leader.packing), leader, output)
        served.append(_served_by(leader.packing, output) if leader and suits else output)
    return served


def _suits(wheel: str | None, leader: PlannedOutput, output: PlannedOutput) -> bool:
    # A project may fall back to pure Python in one cell, and compile in the next.
    if wheel is None or (wheel.endswith("-any.whl") and has_compiler(_build_pins(leader))):
        return False
    from envlock.lockfile.wheel_tags import accepted_tags, wheel_rank  # For `packaging`.

    pins = _python_pins(output)
    python = pins.find("python")
    return python is not None and wheel_rank(wheel, accepted_tags(pins.request, python)) is not None


def one_for_each_name(planned: list[PlannedOutput], name_of: WheelName) -> list[PlannedOutput]:
    """Where a backend's wheels have one name all the same, the first is the one that is checked and delivered."""
    first: dict[str, PackStep] = {}
    served = []
    for output in planned:
        name = name_of(output.packing) if output.packing.from_backend else None
        packing = first.setdefault(name, output.packing) if name else output.packing
        is_shared = packing is not output.packing and packing.name == output.packing.name
        served.append(_served_by(packing, output) if is_shared else output)
    return served


def as_last_built(store: Store, outcomes: Outcomes, planned: list[PlannedOutput]) -> list[PlannedOutput]:
    """Each with the packing that serves it, as far as the store tells. Nothing is built."""
    outcomes.look_up((output.packing for output in planned), however_confined=True)
    name_of = partial(wheel_name, store, outcomes)
    return one_for_each_name(served_by_leaders(planned, leaders_of(planned), name_of), name_of)


def _served_by(packing: PackStep, output: PlannedOutput) -> PlannedOutput:
    return output._replace(packing=packing, checks=[check.on(packing) for check in output.checks])
