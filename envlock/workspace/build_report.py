"""What `build` says of its steps, checks and outputs."""

import msgspec

from envlock.base.digest import key_of
from envlock.build.outcomes import Outcome, Status
from envlock.build.steps.step import Inputs, Step
from envlock.inputs import Record, saved
from envlock.workspace.workspace import Workspace


class StepReport(msgspec.Struct):
    name: str
    cell: str | None
    key: str
    status: Status
    sandbox: str
    why: list[str]
    platform: str | None = None  # Only in a cross build.


class CheckReport(msgspec.Struct):
    name: str
    cell: str | None
    status: str
    platform: str | None = None
    tests: str | None = None  # The output, if this is its `test`.


class OutputReport(msgspec.Struct):
    path: str
    sha256: str


class NotBuilt(msgspec.Struct):
    output: str
    platform: str
    reason: str


class BuildReport(msgspec.Struct):
    steps: list[StepReport]
    checks: list[CheckReport]
    outputs: list[OutputReport]
    not_built: list[NotBuilt]


def report_steps(workspace: Workspace, outcomes: dict[Step, Outcome]) -> list[StepReport]:
    return [_report_step(workspace, step, outcome) for step, outcome in outcomes.items() if step.is_declared]


def _report_step(workspace: Workspace, step: Step, outcome: Outcome) -> StepReport:
    before = _exchange_note(workspace, step, outcome.inputs)
    why = _changes(before, outcome.inputs) if before else []
    if outcome.status == "built" and not why:
        why = ["its output was no longer in the store" if before else "it had not been built here"]
    result, platform = outcome.result, step.other_platform or None
    return StepReport(step.name, step.cell or None, result.key, outcome.status, result.sandbox, why, platform)


def _exchange_note(workspace: Workspace, step: Step, now: Inputs) -> Inputs | None:
    """Note this build's inputs, and give the last one's. They are only compared: no result is taken from them."""
    name = key_of(bytes(workspace.project.root), step.address)
    path = str(workspace.context.store.path(f"memos/{name}"))
    last = saved.load(path)
    before: Inputs | None = last.value if last else None
    if before != now:
        saved.Saved(path, now, Record()).write()
    return before


def _changes(before: Inputs, now: Inputs) -> list[str]:
    changes = []
    for label in sorted(before.keys() | now.keys()):
        if label not in before:
            changes.append(f"{label} was added")
        elif label not in now:
            changes.append(f"{label} was removed")
        elif before[label] != now[label]:
            changes.append(f"{label} changed")
    return changes
