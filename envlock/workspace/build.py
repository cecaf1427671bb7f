"""`build`: from a lock to files in dist/."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path

from envlock.base import report, workers
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError, some
from envlock.build.builder import Builder, Elsewhere
from envlock.build.left_out import warn_of_ignored_files
from envlock.build.one_wheel import leaders_of, one_for_each_name, served_by_leaders, wheel_name
from envlock.build.outputs.dist import Stays, deliver
from envlock.build.outputs.pack_inputs import NOTES
from envlock.build.plan import Plan
from envlock.build.plans.planned import PlannedOutput
from envlock.build.reproducibility import check_reproducible
from envlock.build.steps.pack import PackStep
from envlock.build.steps.step import Needed, Step, StepFailed, in_order
from envlock.build.stored_results import result_name
from envlock.context import Context
from envlock.project.builds.environments import is_too_old_for_backends
from envlock.project.model import Project
from envlock.store.contents import files_of
from envlock.store.substitutes import StepResult
from envlock.workspace.build_checks import Checks
from envlock.workspace.build_report import BuildReport, NotBuilt, OutputReport, report_steps
from envlock.workspace.build_selection import Selection
from envlock.workspace.gc_roots import keep, keeping_build_environments
from envlock.workspace.workspace import Mode, Workspace

_MOST_FAILURES_SHOWN = 3


class ChecksFailed(EnvlockError):
    """The outputs that passed are in dist/ all the same."""

    def __init__(self, failures: list[StepFailed], done: BuildReport) -> None:
        *earlier, last = failures[:_MOST_FAILURES_SHOWN]
        super().__init__("\n\n".join([*map(str, earlier), last.message]), last.hint)
        self.report = done


def plan_of(workspace: Workspace, mode: Mode) -> Plan:
    workspace.include_own_wheels(mode)
    workspace.ensure_lock(mode)
    return Plan(workspace.context, workspace.project, workspace.read_lock())


def build(
    workspace: Workspace,
    outputs: Sequence[str] = (),
    mode: Mode = "update",
    check: bool = False,
    scheduler: str | None = None,
    environments: Sequence[str] = (),
    platforms: Sequence[str] = (),
) -> BuildReport:
    """With `check`, build everything once more and fail if any byte differs."""
    context = workspace.context
    plan = plan_of(workspace, mode)
    selection = Selection(plan, outputs, environments, platforms)
    every = plan.outputs(outputs)
    chosen = selection.of(every)
    loose = [] if outputs else [step for step in plan.steps() if selection.has_step(step)]
    if not (chosen or loose):
        raise _nothing_to_build(plan, selection)
    if chosen:
        context.trust.require_path(workspace.project.root / "dist", writes=True)
    _note_unread_settings(workspace.project, chosen)
    with _pushing_afterwards(workspace):
        with _cluster(workspace, plan, scheduler) as elsewhere, keeping_build_environments(workspace):
            builder = Builder(context, partial(_run_step, context, not check), elsewhere)
            try:
                planned = _build_outputs(builder, every, chosen, loose)
            except EnvlockError:
                report_steps(workspace, builder.outcomes.known)  # So that the next build can say what changed.
                raise
            packings = list(dict.fromkeys(output.packing for output in planned))
            steps = in_order([*packings, *loose])
            builder.build(steps, wanted=steps if check else packings)
            checks = Checks(builder, plan, steps, planned)
            checks.run()
        if check:
            check_reproducible(builder, steps, partial(_run_step, context, False))
        passed = [packing for packing in packings if not checks.fail(packing)]
        delivered = _deliver(workspace, builder, passed, selection.stays_in_dist(every, [*chosen, *planned]), selection)
        for step in steps:
            _tell_of(builder, step)
        reports = report_steps(workspace, {step: builder.outcomes.known[step] for step in steps})
        done = BuildReport(reports, checks.reports(), delivered, _not_built(builder, plan, selection, planned))
        if checks.failures:
            raise ChecksFailed([checks.failures[each] for each in checks.checks if each in checks.failures], done)
    return done


def _nothing_to_build(plan: Plan, selection: Selection) -> EnvlockError:
    for (name, subdir), reason in plan.not_built.items():
        if subdir in selection.subdirs:
            return EnvlockError(f"{name} cannot be built for {subdir} here: {reason}")
    if plan.scope.project.outputs or plan.steps():
        return EnvlockError(f"there is nothing to build for {some(selection.names)}")
    return EnvlockError("there is nothing to build", "add [steps] and [outputs], or a [build-system] in pyproject.toml")


def _note_unread_settings(project: Project, chosen: list[PlannedOutput]) -> None:
    names = sorted({output.packing.name for output in chosen} & project.projects.keys())
    if unread := dict.fromkeys(key for name in names for key in project.projects[name].unread):
        report.note(f"not read from [tool.cibuildwheel]: {some(unread, 30)}")
    too_old = [each.name for each in project.environments.values() if is_too_old_for_backends(each.axes)]
    if too_old:
        for name in names:
            report.note(f"{name} is not built for {some(too_old)}: a backend needs Python 3.7 or later")


def _build_outputs(
    builder: Builder, every: list[PlannedOutput], chosen: list[PlannedOutput], loose: list[Step]
) -> list[PlannedOutput]:
    """Gives the `chosen` ones, each with the packing that serves it."""
    leaders = leaders_of(every)
    first = [leaders.get(output.packing, output).packing for output in chosen]
    builder.build([*first, *loose], wanted=first)
    name_of = partial(wheel_name, builder.context.store, builder.outcomes)
    planned = served_by_leaders(chosen, leaders, name_of)
    builder.build(output.packing for output in planned)
    return one_for_each_name(planned, name_of)


def _tell_of(builder: Builder, step: Step) -> None:
    result = builder.outcomes.known[step].result
    warn_of_ignored_files(builder.context, step, result)
    notes = files_of(builder.context.store, result.content) / NOTES
    if isinstance(step, PackStep) and notes.exists():
        for line in notes.read_text("utf-8").splitlines():
            report.warn(f"{step.name}: {line}")


def _not_built(builder: Builder, plan: Plan, selection: Selection, planned: list[PlannedOutput]) -> list[NotBuilt]:
    """A pure wheel is for every platform."""
    names = partial(wheel_name, builder.context.store, builder.outcomes)
    particular = {each.packing.name for each in planned if not (names(each.packing) or "").endswith("-any.whl")}
    return [
        NotBuilt(name, subdir, reason)
        for (name, subdir), reason in plan.not_built.items()
        if name in particular and subdir in selection.subdirs
    ]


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


def _deliver(
    workspace: Workspace, builder: Builder, packings: list[PackStep], stays: Stays, selection: Selection
) -> list[OutputReport]:
    """Fill dist/, and have gc keep the results."""
    dist = workspace.project.root / "dist"
    delivered = deliver(workspace.context.store, dist, [(step, builder.result(step)) for step in packings], stays)
    held = [result_name(result.key) for result in builder.outcomes.results().values()]
    keep(workspace, f"build-{key_of(selection.names, length=4)}", held)
    return [OutputReport(str(dist / path), each.sha256) for path, each in delivered.items() if each.sha256]
