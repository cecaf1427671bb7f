"""The packages of an environment that are built first: source packages, and the project's own outputs."""

from collections.abc import Sequence

from envlock.base import workers
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.builder import Builder
from envlock.build.environments import backend_results, runner_for, spec_of
from envlock.build.plan import Plan
from envlock.build.python.backend_steps import build_environment
from envlock.install.spec import EnvSpec
from envlock.project.model import LockTarget
from envlock.project.requirements.pypi import project_name
from envlock.workspace.select_environment import select_target
from envlock.workspace.workspace import Mode, Workspace


def spec_with_built_packages(workspace: Workspace, target: LockTarget) -> EnvSpec:
    context, project, lock = workspace.context, workspace.project, workspace.read_lock()
    environment = project.environments[target.environment]
    workers.start_processes()
    plan = Plan(context, project, lock)
    steps = [step for name in environment.outputs for step in plan.outputs_for(name, environment.axes)]
    builder = Builder(context, runner_for(context).run)
    builder.build(steps)
    return spec_of(context, build_environment(context, lock, target, project.root), map(builder.result, steps))


def rebuild(workspace: Workspace, asked: Sequence[str | None], names: Sequence[str], mode: Mode = "update") -> None:
    """Build these source packages again for these environments, whatever a store or a cache has."""
    workspace.ensure_lock(mode)
    context, project = workspace.context, workspace.project
    targets = [select_target(project, each) for each in asked]
    builds = [build_environment(context, workspace.read_lock(), target, project.root).builds for target in targets]
    known = {name for each in builds for name in each}
    for name in names:
        if project_name(name) not in known:
            others = f"those that are: {some(sorted(known))}" if known else "none is in this environment"
            raise EnvlockError(f"{name} is not a package that is built from source", did_you_mean(name, known, others))
    workers.start_processes()
    wanted = set(map(project_name, names))
    for each in builds:
        backend_results(context, [step for name, step in each.items() if name in wanted], again=True)
