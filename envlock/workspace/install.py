"""From a lock to an environment that can be entered."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.base import workers
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.env.entrance import STATE_FOLDER, Entrance, write_stamp
from envlock.env.prepare import entrance_for
from envlock.env.realise import realise as realise_spec
from envlock.env.spec import EnvSpec, env_spec, kept_by_build, python_of
from envlock.env.state import own_folder
from envlock.inputs import machine
from envlock.lockfile.model import CondaFile, Pins
from envlock.project.model import Place
from envlock.project.pypi import project_name
from envlock.project.specs import spec_name, version_key
from envlock.store import records
from envlock.store.location import LAST_EDIT
from envlock.store.memos import own_code
from envlock.store.roots import add_root, drop_root, is_link_into_store
from envlock.store.site import Site
from envlock.workspace.choose import choose_place, gpu_obstacle, host_glibc
from envlock.workspace.keeping import keeping_build_environments
from envlock.workspace.workspace import Mode, Workspace


def realise(workspace: Workspace, place: Place) -> Path:
    """Make or mend the locked environment, and link the project to it."""
    site, root = workspace.site, str(workspace.project.root)
    pins = workspace.pins(place)
    _check_glibc(place, pins)
    spec = _spec(workspace, place, pins)
    prefix = realise_spec(site, spec)
    inputs.digest(site.store.path(LAST_EDIT))
    with suppress(PermissionError):  # Another user's checkout can still be entered.
        try:
            _link_project(workspace, place.environment, spec)
        except OSError as error:
            if error.errno != errno.EROFS:
                raise
    inputs.link_target(f"{root}/{STATE_FOLDER}/envs/{place.environment}")
    inputs.exists(prefix / records.RECORD_FOLDER / "record")
    # If a scratch purge took a program or a library, the host's would stand in for it unnoticed.
    for folder in ("bin", "lib"):
        inputs.listing(prefix / folder)
    if not records.is_settled(prefix):
        machine.boot()
    return prefix


def _link_project(workspace: Workspace, environment: str, spec: EnvSpec) -> None:
    site, root = workspace.site, str(workspace.project.root)
    kept = [name for wheel in spec.wheels for name in kept_by_build(site.store, wheel)]
    links = Path(own_folder(root, "envs"))
    add_root(site.store, links / environment, str(site.store.path(spec.name)), [spec.name, *kept])
    for link in links.iterdir():
        if link.name not in workspace.project.environments and is_link_into_store(link):
            drop_root(site.store, link)
    _link_editables(site, spec, root, environment, kept)


def _link_editables(site: Site, spec: EnvSpec, root: str, environment: str, kept: list[str]) -> None:
    editables = [wheel for wheel in spec.wheels if wheel.file.kind == "editable"]
    if not (editables or os.path.lexists(f"{root}/{STATE_FOLDER}/linked/{environment}")):
        return
    from envlock.build.editable import binaries_in
    from envlock.workspace.product_links import link_products

    link_products(site, root, environment, kept)
    python = python_of(spec.conda)
    for wheel in editables:
        # Those that a backend puts in the wheel are as much the editable's own as those that stay beside it.
        for path in binaries_in(site, wheel.content):
            inputs.exists(site.store.path(spec.name) / (python.site_packages if python else "") / path)


def _spec(workspace: Workspace, place: Place, pins: Pins) -> EnvSpec:
    site, root = workspace.site, workspace.project.root
    environment = workspace.project.environments[place.environment]
    if not environment.outputs and not any(file.is_source for file in pins.pypi):
        return replace(env_spec(pins, str(root), {}), link_scripts=site.settings.build.link_scripts)
    from envlock.build.backend import toolbox_of
    from envlock.build.builder import Builder
    from envlock.build.environments import spec_of
    from envlock.build.plan import Plan

    workers.start_processes()
    plan, builder = Plan(site, workspace.project, workspace.read_lock()), Builder(site)
    steps = [step for name in environment.outputs for step in plan.outputs_for(name, environment.axes)]
    builder.build(steps)
    return spec_of(site, toolbox_of(site, workspace.read_lock(), place, root), map(builder.result, steps))


def rebuild(workspace: Workspace, asked: Sequence[str | None], names: Sequence[str], mode: Mode = "update") -> None:
    """Build these source packages again for these environments, whatever a store or a cache has."""
    from envlock.build.backend import toolbox_of
    from envlock.build.environments import backend_results

    workspace.ensure_lock(mode)
    site, project = workspace.site, workspace.project
    places = [choose_place(project, each) for each in asked]
    builds = [toolbox_of(site, workspace.read_lock(), place, project.root).builds for place in places]
    known = {name for each in builds for name in each}
    for name in names:
        if project_name(name) not in known:
            others = f"those that are: {some(sorted(known))}" if known else "none is in this environment"
            raise EnvlockError(f"{name} is not a package that is built from source", did_you_mean(name, known, others))
    workers.start_processes()
    wanted = set(map(project_name, names))
    for each in builds:
        backend_results(site, [step for name, step in each.items() if name in wanted], again=True)


def _check_glibc(place: Place, pins: Pins) -> None:
    here = host_glibc()
    if not here or version_key(here) >= version_key(pins.request.system.get("glibc", "")):
        return
    from envlock.lockfile.soundness import satisfies

    glibc = CondaFile("__glibc", here, "0", "", pins.request.subdir, "")
    for file in pins.conda:
        for spec in (*file.depends, *file.constrains):
            if spec_name(spec) == "__glibc" and not satisfies(glibc, spec):
                raise EnvlockError(
                    f"{place} cannot run here: {file.name} needs {spec}, and this machine has glibc {here}",
                    f'set libc = "{here}" under [system-requirements]',
                )


def _has_stamp_folder(root: Path) -> bool:
    with suppress(OSError):
        own_folder(str(root), "stamps")
        return True
    return False


def prepare(workspace: Workspace, asked: str | None, mode: Mode = "update") -> Entrance:
    """Lock if stale and realise, then leave a stamp so that the next entry skips all this."""
    project = workspace.project
    with keeping_build_environments(workspace), inputs.Recording(apart=True) as record:
        place = choose_place(project, asked)
        workspace.ensure_lock(mode, entering=True)
        entrance = entrance_for(workspace.site.store, project, place, realise(workspace, place))
        entrance.code = own_code(workspace.site.store)
        obstacle = gpu_obstacle(project.environments[place.environment])
        workspace.record_loaded_files()
    chosen = [] if asked == place.environment or place.environment == "default" else [f"using {place.environment}"]
    warnings = [f"{place.environment} cannot run GPU code here: {obstacle}"] if obstacle else []
    if record.holds() and _has_stamp_folder(project.root):
        for name in {asked or "", place.environment, "" if place.environment == "default" else place.environment}:
            entrance.notes = warnings if name == place.environment else chosen + warnings
            write_stamp(str(project.path), name, entrance, record, checked=mode != "frozen")
    entrance.notes = chosen + warnings
    return entrance
