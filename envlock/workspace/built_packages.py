"""The packages of an environment that are built first: source packages, and the project's own outputs."""

from collections.abc import Sequence

from msgspec.structs import replace

from envlock.base import workers
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.build.builder import Builder
from envlock.build.environments import backend_results, runner_for, spec_of
from envlock.build.plan import Plan
from envlock.build.scope import BuildScope
from envlock.install.spec import EnvSpec
from envlock.project.model import LockTarget
from envlock.project.requirements.pypi import path_text, project_name
from envlock.workspace.select_environment import select_target
from envlock.workspace.workspace import Mode, Workspace


def spec_with_built_packages(workspace: Workspace, target: LockTarget) -> EnvSpec:
    context, project, lock = workspace.context, workspace.project, workspace.read_lock()
    environment = project.environments[target.environment]
    workers.start_processes()
    plan = Plan(context, project, lock)
    steps = [step for name in environment.outputs for step in plan.installed_for(name, environment.axes)]
    builder = Builder(context, runner_for(context).run)
    builder.build(steps)
    locked = plan.scope.environment(target)
    # A project's output is locked as a dependency on its folder, and its wheel takes that one's place.
    folders = {project.projects[name].location for name in environment.outputs if name in project.projects}
    replaced = {file.name for file in locked.pins.pypi if file.kind == "path" and path_text(file.location) in folders}
    pins = replace(locked.pins, pypi=tuple(file for file in locked.pins.pypi if file.name not in replaced))
    builds = {name: step for name, step in locked.builds.items() if name not in replaced}
    return spec_of(context, replace(locked, pins=pins, builds=builds), map(builder.result, steps))


def rebuild(workspace: Workspace, asked: Sequence[str | None], names: Sequence[str], mode: Mode = "update") -> None:
    """Build these source packages again for these environments, whatever a store or a cache has."""
    workspace.ensure_lock(mode)
    context, project = workspace.context, workspace.project
    targets = [select_target(project, each) for each in asked]
    scope = BuildScope(context, project, workspace.read_lock())
    builds = [scope.environment(target).builds for target in targets]
    known = {name for each in builds for name in each}
    for name in names:
        if project_name(name) not in known:
            others = f"those that are: {some(sorted(known))}" if known else "none is in this environment"
            raise EnvlockError(f"{name} is not a package that is built from source", did_you_mean(name, known, others))
    workers.start_processes()
    wanted = set(map(project_name, names))
    for each in builds:
        backend_results(context, [step for name, step in each.items() if name in wanted], again=True)
