"""`build --shell` and `build --log`."""

from pathlib import Path

from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.builder import Builder
from envlock.build.environments import runner_for
from envlock.build.outcomes import Outcomes
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import in_order
from envlock.build.stored_results import failed_name, log_path, result_name
from envlock.workspace.build import plan_of
from envlock.workspace.workspace import Mode, Workspace


def enter_step(workspace: Workspace, address: str, mode: Mode) -> int:
    """Open a shell there, and give its exit status."""
    step, outcomes = _find_step(workspace, address, mode)
    return runner_for(workspace.context).enter(step, outcomes.key(step), outcomes.needed(step))


def find_log(workspace: Workspace, address: str, mode: Mode) -> Path:
    step, outcomes = _find_step(workspace, address, mode)
    store, key = workspace.context.store, outcomes.key(step)
    for path in (log_path(store, key), store.path(result_name(key)) / "files/log"):
        if path.exists():
            return path
    raise EnvlockError(f"{step} has not run with these inputs", "run `envlock build`")


def _find_step(workspace: Workspace, address: str, mode: Mode) -> tuple[SandboxedStep, Outcomes]:
    """A step by `NAME` or `NAME:CELL`, with its needs built. Of several runs, one that failed comes first."""
    context = workspace.context
    plan = plan_of(workspace, mode)
    every = in_order([*plan.steps(), *(output.packing for output in plan.outputs())])
    steps = [step for step in every if isinstance(step, SandboxedStep) and step.is_declared]
    matching = [step for step in steps if address in (step.name, step.address)]
    if not matching:
        known = [step.address for step in steps]
        hint = did_you_mean(address, known, f"the steps are {some(known, 12)}")
        raise EnvlockError(f"there is no step {address}", hint)
    builder = Builder(context, runner_for(context).run)
    builder.build(need for step in matching for need in step.needs.values())
    failed = [step for step in matching if context.store.path(failed_name(builder.outcomes.key(step))).exists()]
    return (failed or matching)[0], builder.outcomes
