"""From a lock to an environment that can be entered."""

import errno
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.base.files import write_atomic
from envlock.env.entrance import STATE_FOLDER, Entrance, fingerprint_of, stamp
from envlock.env.prepare import entrance_for
from envlock.env.spec import EnvSpec, env_spec
from envlock.lockfile.model import CondaFile, Pins
from envlock.project.model import Place
from envlock.project.specs import spec_name, version_key
from envlock.store import records
from envlock.store.memos import recall, remember
from envlock.store.roots import add_root
from envlock.workspace.choose import choose_place, gpu_obstacle, host_glibc
from envlock.workspace.watching import project_fingerprints
from envlock.workspace.workspace import Mode, Workspace


def realise(workspace: Workspace, place: Place, watched: dict[str, bytes] | None = None) -> Path:
    """Make the locked environment if the store lacks it, and link the project to it.

    `watched` gains the user's source files that the environment depends on.
    """
    store = workspace.site.store
    # With the answer from last time, a second checkout does not even parse its lock.
    memo = workspace.memo("environment", place, host_glibc(), workspace.site.settings.build.link_scripts)
    outputs = workspace.project.environments[place.environment].outputs
    name = None if outputs else recall(store, memo, str)
    if not name or not _is_present(workspace, name):
        pins = workspace.pins(place)
        _check_glibc(place, pins)
        spec = _spec(workspace, place, pins, {} if watched is None else watched)
        name = spec.name
        if not _is_present(workspace, name):
            from envlock.env.realise import make

            make(workspace.site, spec)
        if not outputs and not any(wheel.content or wheel.direct_url for wheel in spec.wheels):
            remember(store, memo, name)
    links = workspace.project.root / STATE_FOLDER / "envs"
    with suppress(PermissionError):  # Another user's checkout can still be entered.
        try:
            add_root(store, links / place.environment, str(store.path(name)), [name])
            for link in links.iterdir():
                if link.name not in workspace.project.environments and not link.name.startswith("."):
                    link.unlink()
        except OSError as error:
            if error.errno != errno.EROFS:
                raise
    return store.path(name)


def _spec(workspace: Workspace, place: Place, pins: Pins, watched: dict[str, bytes]) -> EnvSpec:
    site, root = workspace.site, workspace.project.root
    environment = workspace.project.environments[place.environment]
    if not environment.outputs and not any(file.is_source for file in pins.pypi):
        return replace(env_spec(pins, str(root), {}), link_scripts=site.settings.build.link_scripts)
    from envlock.build.backend import toolbox_of
    from envlock.build.builder import Builder
    from envlock.build.environments import spec_of
    from envlock.build.plan import Plan
    from envlock.build.python_project import PythonProject

    workers.start_processes()
    for file in pins.pypi:
        if file.is_local:
            watched |= {path: fingerprint_of(path) for path in PythonProject(site, file, root).watched_files()}
    plan, builder = Plan(site, workspace.project, workspace.read_lock()), Builder(site)
    steps = [step for name in environment.outputs for step in plan.outputs_for(name, environment.axes)]
    watched |= {path: fingerprint_of(path) for path in plan.own_files(steps)}
    builder.build(steps)
    return spec_of(site, toolbox_of(site, workspace.read_lock(), place, root), map(builder.result, steps))


def _is_present(workspace: Workspace, name: str) -> bool:
    workspace.site.store.hold([name])
    return records.is_whole(workspace.site.store.path(name), look_for_edits=False)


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


def prepare(workspace: Workspace, asked: str | None, mode: Mode = "update") -> Entrance:
    """Lock if stale and realise, then leave a stamp so that the next entry skips all this."""
    project = workspace.project
    place = choose_place(project, asked)
    workspace.ensure_lock(mode)
    watched: dict[str, bytes] = {}
    prefix = realise(workspace, place, watched)
    entrance = entrance_for(project, place, prefix)
    chosen = [] if asked == place.environment or place.environment == "default" else [f"using {place.environment}"]
    obstacle = gpu_obstacle(project.environments[place.environment])
    warnings = [f"{place.environment} cannot run GPU code here: {obstacle}"] if obstacle else []
    with suppress(OSError):
        if files := project_fingerprints(workspace):
            for name, notes in {asked or "": chosen, place.environment: []}.items():
                entrance.notes = notes + warnings
                checked, settled = mode != "frozen", records.is_settled(prefix)
                path, content = stamp(str(project.path), name, entrance, watched | files, checked, settled)
                write_atomic(Path(path), content, durable=False)
    entrance.notes = chosen + warnings
    return entrance
