"""From a lock to an environment that can be entered."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.activate.plan import plan_activation
from envlock.activate.stamp import STATE_FOLDER, ActivationPlan, write_stamp
from envlock.activate.state_folder import own_folder
from envlock.base import workers
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.versions import version_key
from envlock.context import Context
from envlock.inputs import machine
from envlock.install.realise import realise as realise_spec
from envlock.install.spec import EnvSpec, env_spec, kept_by_build, python_of
from envlock.lockfile.model import CondaFile, Pins
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name
from envlock.store import records
from envlock.store.gc.roots import add_root, drop_root, is_link_into_store
from envlock.store.location import LAST_EDIT
from envlock.store.memos import own_code
from envlock.workspace.gc_roots import keeping_build_environments
from envlock.workspace.select_environment import gpu_obstacle, host_glibc, select_target
from envlock.workspace.workspace import Mode, Workspace


def realise(workspace: Workspace, target: LockTarget) -> Path:
    """Make or mend the locked environment, and link the project to it."""
    context, root = workspace.context, str(workspace.project.root)
    pins = workspace.pins(target)
    _check_glibc(target, pins)
    spec = _spec(workspace, target, pins)
    prefix = realise_spec(context, spec)
    inputs.digest(context.store.path(LAST_EDIT))
    with suppress(PermissionError):  # Another user's checkout can still be entered.
        try:
            _link_project(workspace, target.environment, spec)
        except OSError as error:
            if error.errno != errno.EROFS:
                raise
    inputs.link_target(f"{root}/{STATE_FOLDER}/envs/{target.environment}")
    inputs.exists(prefix / records.RECORD_FOLDER / "record")
    # If a scratch purge took a program or a library, the host's would stand in for it unnoticed.
    for folder in ("bin", "lib"):
        inputs.listing(prefix / folder)
    if not records.is_settled(prefix):
        machine.boot()
    return prefix


def _link_project(workspace: Workspace, environment: str, spec: EnvSpec) -> None:
    context, root = workspace.context, str(workspace.project.root)
    kept = [name for wheel in spec.wheels for name in kept_by_build(context.store, wheel)]
    links = Path(own_folder(root, "envs"))
    add_root(context.store, links / environment, str(context.store.path(spec.name)), [spec.name, *kept])
    for link in links.iterdir():
        if link.name not in workspace.project.environments and is_link_into_store(link):
            drop_root(context.store, link)
    _link_editables(context, spec, root, environment, kept)


def _link_editables(context: Context, spec: EnvSpec, root: str, environment: str, kept: list[str]) -> None:
    editables = [wheel for wheel in spec.wheels if wheel.file.kind == "editable"]
    if not (editables or os.path.lexists(f"{root}/{STATE_FOLDER}/linked/{environment}")):
        return
    from envlock.build.python.editable import binaries_in
    from envlock.workspace.product_links import link_products

    link_products(context, root, environment, kept)
    python = python_of(spec.conda)
    for wheel in editables:
        # Those that a backend puts in the wheel are as much the editable's own as those that stay beside it.
        for path in binaries_in(context, wheel.content):
            inputs.exists(context.store.path(spec.name) / (python.site_packages if python else "") / path)


def _spec(workspace: Workspace, target: LockTarget, pins: Pins) -> EnvSpec:
    context, root = workspace.context, workspace.project.root
    environment = workspace.project.environments[target.environment]
    if not environment.outputs and not any(file.is_source for file in pins.pypi):
        return replace(env_spec(pins, str(root), {}), link_scripts=context.settings.build.link_scripts)
    from envlock.build.builder import Builder
    from envlock.build.environments import spec_of
    from envlock.build.plan import Plan
    from envlock.build.python.backend import build_environment

    workers.start_processes()
    plan, builder = Plan(context, workspace.project, workspace.read_lock()), Builder(context)
    steps = [step for name in environment.outputs for step in plan.outputs_for(name, environment.axes)]
    builder.build(steps)
    return spec_of(context, build_environment(context, workspace.read_lock(), target, root), map(builder.result, steps))


def rebuild(workspace: Workspace, asked: Sequence[str | None], names: Sequence[str], mode: Mode = "update") -> None:
    """Build these source packages again for these environments, whatever a store or a cache has."""
    from envlock.build.environments import backend_results
    from envlock.build.python.backend import build_environment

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


def _check_glibc(target: LockTarget, pins: Pins) -> None:
    here = host_glibc()
    if not here or version_key(here) >= version_key(pins.request.system.get("glibc", "")):
        return
    from envlock.lockfile.soundness import satisfies

    glibc = CondaFile("__glibc", here, "0", "", pins.request.subdir, "")
    for file in pins.conda:
        for spec in (*file.depends, *file.constrains):
            if spec_name(spec) == "__glibc" and not satisfies(glibc, spec):
                raise EnvlockError(
                    f"{target} cannot run here: {file.name} needs {spec}, and this machine has glibc {here}",
                    f'set libc = "{here}" under [system-requirements]',
                )


def _has_stamp_folder(root: Path) -> bool:
    with suppress(OSError):
        own_folder(str(root), "stamps")
        return True
    return False


def prepare(workspace: Workspace, asked: str | None, mode: Mode = "update") -> ActivationPlan:
    """Lock if stale and realise, then leave a stamp so that the next entry skips all this."""
    project = workspace.project
    with keeping_build_environments(workspace), inputs.Recording(apart=True) as record:
        target = select_target(project, asked)
        workspace.ensure_lock(mode, entering=True)
        activation = plan_activation(workspace.context.store, project, target, realise(workspace, target))
        activation.code = own_code(workspace.context.store)
        obstacle = gpu_obstacle(project.environments[target.environment])
        workspace.record_loaded_files()
    chosen = [] if asked == target.environment or target.environment == "default" else [f"using {target.environment}"]
    warnings = [f"{target.environment} cannot run GPU code here: {obstacle}"] if obstacle else []
    if record.holds() and _has_stamp_folder(project.root):
        for name in {asked or "", target.environment, "" if target.environment == "default" else target.environment}:
            activation.notes = warnings if name == target.environment else chosen + warnings
            write_stamp(str(project.path), name, activation, record, checked=mode != "frozen")
    activation.notes = chosen + warnings
    return activation
