"""From a lock to an environment that can be entered."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.activate.plan import plan_activation
from envlock.activate.stamp import STATE_FOLDER, ActivationPlan, write_stamp
from envlock.activate.state_folder import own_folder
from envlock.base.errors import EnvlockError
from envlock.base.versions import version_key
from envlock.inputs import machine
from envlock.install.realise import realise as realise_spec
from envlock.install.spec import EnvSpec, env_spec, kept_by_build
from envlock.lockfile.model import CondaFile, Pins
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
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
    try:
        _link_project(workspace, target.environment, spec)
    except OSError as error:
        # Another user's checkout, or a read-only one, can still be entered.
        if not isinstance(error, PermissionError) and error.errno != errno.EROFS:
            raise
    inputs.link_target(f"{root}/{STATE_FOLDER}/envs/{target.environment}")
    _record_environment(prefix)
    return prefix


def _record_environment(prefix: Path) -> None:
    """Read what a stamp must check of it."""
    inputs.exists(prefix / records.RECORD_FOLDER / "record")
    # If a scratch purge took a program or a library, the host's would stand in for it unnoticed.
    for folder in ("bin", "lib"):
        inputs.listing(prefix / folder)
    if not records.is_settled(prefix):
        machine.boot()


def _link_project(workspace: Workspace, environment: str, spec: EnvSpec) -> None:
    context, root = workspace.context, str(workspace.project.root)
    kept = [name for wheel in spec.wheels for name in kept_by_build(context.store, wheel)]
    links = Path(own_folder(root, "envs"))
    add_root(context.store, links / environment, str(context.store.path(spec.name)), [spec.name, *kept])
    for link in links.iterdir():
        if link.name not in workspace.project.environments and is_link_into_store(link):
            drop_root(context.store, link)
    has_editables = any(wheel.file.kind == "editable" for wheel in spec.wheels)
    if has_editables or os.path.lexists(f"{root}/{STATE_FOLDER}/linked/{environment}"):
        from envlock.workspace.product_links import link_editables  # Most environments need none of build/.

        link_editables(context, spec, root, environment, kept)


def _spec(workspace: Workspace, target: LockTarget, pins: Pins) -> EnvSpec:
    if workspace.project.environments[target.environment].outputs or any(file.is_source for file in pins.pypi):
        from envlock.workspace.built_packages import spec_with_built_packages  # Likewise.

        return spec_with_built_packages(workspace, target)
    spec = env_spec(pins, str(workspace.project.root), {})
    return replace(spec, link_scripts=workspace.context.settings.build.link_scripts)


def _check_glibc(target: LockTarget, pins: Pins) -> None:
    here = host_glibc()
    if not here or version_key(here) >= version_key(pins.request.system.get("glibc", "")):
        return
    from envlock.lockfile.soundness import satisfies  # For py-rattler.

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
    warnings = [f"{target.environment} cannot run GPU code here: {obstacle}"] if obstacle else []
    if record.holds() and _has_stamp_folder(project.root):
        for name in _names_for_stamps(asked, target.environment):
            activation.notes = _notes(name, target.environment) + warnings
            write_stamp(str(project.path), name, activation, record, checked=mode != "frozen")
    activation.notes = _notes(asked, target.environment) + warnings
    return activation


def _names_for_stamps(asked: str | None, environment: str) -> set[str]:
    """Those that are known to lead to the environment. "" is for no name."""
    names = {asked or "", environment}
    if environment == "default":
        names.add("")
    return names


def _notes(asked: str | None, environment: str) -> list[str]:
    return [] if environment in (asked, "default") else [f"using {environment}"]
