"""`build`: from a lock to files in dist/."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import msgspec

from envlock.base import host, report, workers
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.trust import OutsidePath
from envlock.build.builder import Builder, Elsewhere, Outcome, Status, in_order, keyed
from envlock.build.outputs.dist import deliver
from envlock.build.outputs.packing import NEEDS_DRIVER
from envlock.build.plan import Plan
from envlock.build.results import result_name
from envlock.build.step import Step
from envlock.inputs import Record, saved
from envlock.store import records
from envlock.store.contents import files_of, tree_name
from envlock.workspace.gc_roots import keep, keeping_build_environments
from envlock.workspace.workspace import Mode, Workspace


class StepReport(msgspec.Struct):
    name: str
    cell: str | None
    key: str
    status: Status
    sandbox: str
    why: list[str]


class CheckReport(msgspec.Struct):
    name: str
    cell: str | None
    status: str


class OutputReport(msgspec.Struct):
    path: str
    sha256: str


class BuildReport(msgspec.Struct):
    steps: list[StepReport]
    checks: list[CheckReport]
    outputs: list[OutputReport]


def plan_of(workspace: Workspace, mode: Mode, subdir: str = "") -> Plan:
    workspace.ensure_lock(mode)
    return Plan(workspace.context, workspace.project, workspace.read_lock(), subdir)


def build(
    workspace: Workspace,
    outputs: Sequence[str] = (),
    mode: Mode = "update",
    check: bool = False,
    scheduler: str | None = None,
) -> BuildReport:
    """With `check`, build everything once more and fail if any byte differs."""
    plan, context, root = plan_of(workspace, mode), workspace.context, workspace.project.root
    packings = plan.outputs(outputs)
    steps = in_order([*(packing for packing, _ in packings), *([] if outputs else plan.steps())])
    if not steps:
        raise EnvlockError(
            "there is nothing to build", "add [steps] and [outputs], or a [build-system] in pyproject.toml"
        )
    if packings:
        context.trust.require_path(root / "dist", writes=True)
    _require_pushes(workspace, scheduler)
    with _cluster(workspace, plan, scheduler) as elsewhere, keeping_build_environments(workspace):
        builder = Builder(context, elsewhere)
        builder.build(steps, wanted=steps if check else [packing for packing, _ in packings])
        checks = _run_checks(builder, plan, steps, packings)
    if check:
        _rebuild(builder, steps)
    others = workspace.project.manifest.outputs.keys() - set(outputs) if outputs else set()
    delivered = deliver(context.store, root / "dist", [(step, builder.result(step)) for step, _ in packings], others)
    held = [result_name(outcome.result.key) for outcome in builder.outcomes.values()]
    keep(workspace, f"build-{key_of(sorted(outputs), length=4)}", held)
    if any(table.push for table, _ in context.cache_tables):
        from envlock.workspace.push import push_after_build

        push_after_build(workspace)
    return BuildReport(
        [_report(workspace, step, builder.outcomes[step]) for step in steps if step.is_declared],
        checks,
        [OutputReport(str(root / "dist" / path), each.sha256) for path, each in delivered.items() if each.sha256],
    )


def _require_pushes(workspace: Workspace, scheduler: str | None) -> None:
    """Asked before the work, and for a cluster all at once, since its workers cannot ask."""
    if scheduler:
        from envlock.workspace.trust import asks_of

        for ask in asks_of(workspace.project, workspace.trust):
            if not isinstance(ask, OutsidePath):
                workspace.trust.require(ask)
    for table in workspace.project.manifest.caches.values():
        if table.push:
            from envlock.cache.backends import push_to

            workspace.trust.require(push_to(table))


def _cluster(workspace: Workspace, plan: Plan, address: str | None) -> AbstractContextManager[Elsewhere | None]:
    if not address:
        return nullcontext()
    workers.start_processes()  # Before Dask starts its threads.
    try:
        from envlock.build.cluster import Cluster
    except ImportError:
        raise EnvlockError(
            "a cluster needs Dask", "install envlock with its cluster extra: pip install '.[cluster]'"
        ) from None
    return closing(Cluster(workspace.context, address, workspace.project.secret_urls, plan.private_steps()))


def _run_checks(
    builder: Builder, plan: Plan, steps: list[Step], packings: list[tuple[Step, list[Step]]]
) -> list[CheckReport]:
    checks = [check for step in steps if (check := plan.gpu_check(step))]
    for packing, imports in packings:
        needs_driver = (files_of(builder.context.store, builder.result(packing).content) / NEEDS_DRIVER).exists()
        checks += [msgspec.structs.replace(each, gpu=True) if needs_driver else each for each in imports]
    checks = [_on_this_gpu(check) if check.gpu else check for check in checks]
    obstacles = {check: _gpu_obstacle(check) if check.gpu else "" for check in checks}
    builder.build((check for check, obstacle in obstacles.items() if not obstacle), wanted=())
    return [CheckReport(c.name, c.cell or None, f"not run: {why}" if why else "passed") for c, why in obstacles.items()]


def _on_this_gpu(check: Step) -> Step:
    """A pass says nothing of another card or driver."""
    from envlock.gpu.detect import identity

    return msgspec.structs.replace(check, stamp=identity())


def _gpu_obstacle(check: Step) -> str:
    from envlock.gpu.detect import detect

    axes, gpus = check.toolbox.pins.request.axes, detect()
    if not (gpus.nvidia or gpus.amd):
        return "it needs a GPU, and this machine has none"
    return gpus.obstacle(axes)


def _report(workspace: Workspace, step: Step, outcome: Outcome) -> StepReport:
    # A note of the last build, to compare with. No result is taken from it.
    path = str(workspace.context.store.path(f"memos/{key_of(bytes(workspace.project.root), step.name, step.cell)}"))
    last = saved.load(path)
    before, now = last.value if last else None, outcome.inputs
    why = []
    if before != now:
        saved.Saved(path, now, Record()).write()
        for label in sorted(now.keys() | before.keys()) if before else ():
            if before and before.get(label) != now.get(label):
                why.append(
                    f"{label} {'was added' if label not in before else 'changed' if label in now else 'was removed'}"
                )
    if outcome.status == "built" and not why:
        why = ["its output was no longer in the store" if before else "it had not been built here"]
    return StepReport(step.name, step.cell or None, outcome.result.key, outcome.status, outcome.result.sandbox, why)


def _rebuild(builder: Builder, steps: Iterable[Step]) -> None:
    from envlock.build import runner

    context = builder.context

    def differing(step: Step) -> str:
        first = builder.result(step)
        with context.store.scratch() as log:
            again = runner.run(context, step, first.key, builder.needed(step), log)
        one, other = (
            {e.path: (e.kind, e.content) for e in records.read_listing(context.store.path(tree_name(r.content)))}
            for r in (first, again)
        )
        names = sorted(path for path in one.keys() | other.keys() if one.get(path) != other.get(path))
        levels = f" (first under {first.sandbox}, now under {again.sandbox})" * (first.sandbox != again.sandbox)
        return f"  {step}: {some(names, 20)}{levels}" if names else ""

    workers.start_processes()
    if lines := list(filter(None, workers.in_threads(differing, steps, context.settings.build.jobs or host.cores()))):
        hint = "look for times, random names or an unsorted order in these files"
        raise EnvlockError("\n".join(["a second build gave other bytes:", *lines]), hint)
    report.note("a second build gave the same bytes")


def find_step(workspace: Workspace, address: str, mode: Mode) -> tuple[Step, str, Builder]:
    """A step by `NAME` or `NAME:CELL`, with its needs built. Of several runs, one that failed comes first."""
    plan = plan_of(workspace, mode)
    steps = [
        step for step in in_order([*plan.steps(), *(packing for packing, _ in plan.outputs())]) if step.is_declared
    ]
    matching = [step for step in steps if address in (step.name, step.address)]
    if not matching:
        known = [step.address for step in steps]
        raise EnvlockError(
            f"there is no step {address}", did_you_mean(address, known, f"the steps are {some(known, 12)}")
        )
    builder = Builder(workspace.context)
    builder.build(other for step in matching for other in step.needs.values())
    keys = {step: keyed(workspace.context, step, builder.needed(step))[0] for step in matching}
    step = max(matching, key=lambda each: workspace.context.store.path(f"failed/{keys[each]}").exists())
    return step, keys[step], builder


def find_log(workspace: Workspace, address: str, mode: Mode) -> Path:
    step, key, _ = find_step(workspace, address, mode)
    for name in (f"logs/{key}", f"{result_name(key)}/files/log"):
        if workspace.context.store.path(name).exists():
            return workspace.context.store.path(name)
    raise EnvlockError(f"{step} has not run with these inputs", "run `envlock build`")
