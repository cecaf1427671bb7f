"""`build`: from a lock to files in dist/."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import workers
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.build.builder import Builder, Elsewhere
from envlock.build.outputs.dist import deliver
from envlock.build.outputs.pack_inputs import NEEDS_DRIVER
from envlock.build.plan import Plan, PlannedOutput
from envlock.build.reproducibility import check_reproducible
from envlock.build.steps.checks import Check
from envlock.build.steps.pack import PackStep
from envlock.build.steps.step import Needed, Step, in_order
from envlock.build.stored_results import result_name
from envlock.context import Context
from envlock.gpu import detect
from envlock.store.contents import files_of
from envlock.store.substitutes import StepResult
from envlock.workspace.build_report import BuildReport, CheckReport, OutputReport, report_step
from envlock.workspace.gc_roots import keep, keeping_build_environments
from envlock.workspace.workspace import Mode, Workspace


def plan_of(workspace: Workspace, mode: Mode) -> Plan:
    workspace.ensure_lock(mode)
    return Plan(workspace.context, workspace.project, workspace.read_lock())


def build(
    workspace: Workspace,
    outputs: Sequence[str] = (),
    mode: Mode = "update",
    check: bool = False,
    scheduler: str | None = None,
) -> BuildReport:
    """With `check`, build everything once more and fail if any byte differs."""
    context = workspace.context
    plan = plan_of(workspace, mode)
    planned = plan.outputs(outputs)
    packings = [output.packing for output in planned]
    steps = in_order(packings if outputs else [*packings, *plan.steps()])
    if not steps:
        hint = "add [steps] and [outputs], or a [build-system] in pyproject.toml"
        raise EnvlockError("there is nothing to build", hint)
    if packings:
        context.trust.require_path(workspace.project.root / "dist", writes=True)
    with _pushing_afterwards(workspace):
        with _cluster(workspace, plan, scheduler) as elsewhere, keeping_build_environments(workspace):
            builder = Builder(context, partial(_run_step, context, not check), elsewhere)
            builder.build(steps, wanted=steps if check else packings)
            checks = _run_checks(builder, _checks_of(builder, plan, steps, planned))
        if check:
            check_reproducible(builder, steps, partial(_run_step, context, False))
        delivered = _deliver(workspace, builder, packings, outputs)
    reports = [report_step(workspace, step, builder.outcomes.known[step]) for step in steps if step.is_declared]
    return BuildReport(reports, checks, delivered)


def _run_step(
    context: Context, uses_compiler_cache: bool, step: Step, key: str, needed: Needed, log: Path
) -> StepResult:
    from envlock.build.environments import runner_for  # A build with nothing to do needs no sandbox or installer.

    return runner_for(context, uses_compiler_cache).run(step, key, needed, log)


def _pushing_afterwards(workspace: Workspace) -> AbstractContextManager[None]:
    tables = [*workspace.project.manifest.caches.values(), *workspace.context.settings.caches.values()]
    if not any(table.push for table in tables):
        return nullcontext()
    from envlock.workspace.push import pushing_afterwards  # For cryptography.

    return pushing_afterwards(workspace)


def _cluster(workspace: Workspace, plan: Plan, address: str | None) -> AbstractContextManager[Elsewhere | None]:
    if not address:
        return nullcontext()
    workers.start_processes()  # Before Dask starts its threads.
    try:
        from envlock.workspace.cluster import join_cluster
    except ImportError:
        hint = "install envlock with its cluster extra: pip install '.[cluster]'"
        raise EnvlockError("a cluster needs Dask", hint) from None
    return closing(join_cluster(workspace, plan, address))


def _checks_of(builder: Builder, plan: Plan, steps: list[Step], planned: list[PlannedOutput]) -> list[Check]:
    checks: list[Check] = [check for check in map(plan.gpu_check, steps) if check]
    for packing, imports in planned:
        packed = files_of(builder.context.store, builder.result(packing).content)
        if (packed / NEEDS_DRIVER).exists():
            checks += [msgspec.structs.replace(check, gpu=detect.identity()) for check in imports]
        else:
            checks += imports
    return checks


def _run_checks(builder: Builder, checks: list[Check]) -> list[CheckReport]:
    obstacles = {check: _obstacle(check) for check in checks}
    builder.build([check for check in checks if not obstacles[check]], wanted=())
    reports = []
    for check, obstacle in obstacles.items():
        status = f"not run: {obstacle}" if obstacle else "passed"
        reports.append(CheckReport(check.name, check.cell or None, status))
    return reports


def _obstacle(check: Check) -> str:
    """Why this machine cannot run it, or ""."""
    if not check.uses_gpu:
        return ""
    gpus = detect.detect()
    if not (gpus.nvidia or gpus.amd):
        return "it needs a GPU, and this machine has none"
    return gpus.obstacle(check.environment.pins.request.axes)


def _deliver(
    workspace: Workspace, builder: Builder, packings: list[PackStep], asked: Sequence[str]
) -> list[OutputReport]:
    """Fill dist/, and have gc keep the results. The files of outputs that were not `asked` for by name stay."""
    dist = workspace.project.root / "dist"
    others = workspace.project.manifest.outputs.keys() - set(asked) if asked else set()
    delivered = deliver(workspace.context.store, dist, [(step, builder.result(step)) for step in packings], others)
    held = [result_name(result.key) for result in builder.outcomes.results().values()]
    keep(workspace, f"build-{key_of(sorted(asked), length=4)}", held)
    return [OutputReport(str(dist / path), each.sha256) for path, each in delivered.items() if each.sha256]
