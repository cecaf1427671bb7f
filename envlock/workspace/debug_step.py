"""`build --shell` and `build --log`."""

from pathlib import Path

from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.builder import Builder
from envlock.build.environments import runner_for
from envlock.build.one_wheel import as_last_built
from envlock.build.outcomes import Outcomes
from envlock.build.plan import Plan
from envlock.build.python.traced_build import enter_traced, traced_log
from envlock.build.scope import BuildScope
from envlock.build.steps.backend import BackendStep, TracedStep
from envlock.build.steps.checks import WheelTest
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import in_order
from envlock.build.stored_results import failed_name, log_path, result_name
from envlock.project.requirements.pypi import project_name
from envlock.workspace.build import plan_of
from envlock.workspace.build_checks import for_this_machine
from envlock.workspace.select_environment import select_target
from envlock.workspace.workspace import Mode, Workspace


def enter_step(workspace: Workspace, address: str, environment: str | None, mode: Mode) -> int:
    """Open a shell there, and give its exit status."""
    step, outcomes = _find_step(workspace, address, environment, mode)
    runner = runner_for(workspace.context)
    if isinstance(step, TracedStep):
        return enter_traced(runner, step)
    return runner.enter(step, outcomes.key(step), outcomes.needed(step))


def find_log(workspace: Workspace, address: str, environment: str | None, mode: Mode) -> Path:
    step, outcomes = _find_step(workspace, address, environment, mode)
    if isinstance(step, TracedStep):
        return traced_log(runner_for(workspace.context), step)
    store, key = workspace.context.store, outcomes.key(step)
    for path in (log_path(store, key), store.path(result_name(key)) / "files/log"):
        if path.exists():
            return path
    raise EnvlockError(f"{step} has not run with these inputs", "run `envlock build`")


def _find_step(
    workspace: Workspace, address: str, environment: str | None, mode: Mode
) -> tuple[SandboxedStep, Outcomes]:
    """A step by `NAME` or `NAME:CELL`, with its needs built. Of several runs, one that failed comes first.

    With an `environment`, or where no step has the name, it is one of that environment's source packages.
    """
    context = workspace.context
    builder = Builder(context, runner_for(context).run)
    plan = None if environment else plan_of(workspace, mode)
    steps = _declared_steps(plan, builder) if plan else []
    matching = [step for step in steps if address in (step.name, step.address)]
    if not matching:
        packages = _source_packages(workspace, environment, mode)
        if project_name(address) in packages and ":" not in address:
            return packages[project_name(address)], builder.outcomes
        known = [*(step.address for step in steps), *packages]
        hint = did_you_mean(address, known, f"the steps are {some(known, 12)}")
        raise EnvlockError(f"there is no step {address}", hint)
    builder.build(need for step in matching for need in step.needs.values())
    matching = [for_this_machine(builder, step) if isinstance(step, WheelTest) else step for step in matching]
    failed = [step for step in matching if context.store.path(failed_name(builder.outcomes.key(step))).exists()]
    return (failed or matching)[0], builder.outcomes


def _declared_steps(plan: Plan, builder: Builder) -> list[SandboxedStep]:
    planned = plan.outputs()
    checks = [
        check for output in as_last_built(builder.context.store, builder.outcomes, planned) for check in output.checks
    ]
    every = in_order([*plan.steps(), *(output.packing for output in planned), *checks])
    return [step for step in every if isinstance(step, SandboxedStep) and step.is_declared]


def _source_packages(workspace: Workspace, environment: str | None, mode: Mode) -> dict[str, BackendStep]:
    workspace.ensure_lock(mode, entering=True)
    scope = BuildScope(workspace.context, workspace.project, workspace.read_lock())
    builds = scope.environment(select_target(workspace.project, environment)).builds
    return {name: step for name, step in builds.items() if isinstance(step, BackendStep)}
