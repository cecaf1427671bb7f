"""`import`. Nothing is written until the whole file has been read and locked."""

import re
from contextlib import nullcontext
from pathlib import Path

import tomlkit
from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text
from envlock.context import Context
from envlock.inputs.discovery import find_manifest
from envlock.interop.foreign_pins import with_conda_suppliers
from envlock.interop.imported import Imported, load_yaml
from envlock.interop.into_manifest import feature_name, merge
from envlock.lockfile.model import Lock, Pins
from envlock.net.credentials import variables_in
from envlock.project.load import parse_project
from envlock.project.manifest.edit import Draft, new_manifest
from envlock.project.manifest.secrets import SecretRemover
from envlock.project.manifest.validation import check_specs, located
from envlock.project.model import LockTarget, Project
from envlock.project.requirements.conda import spec_name
from envlock.project.roles import Role
from envlock.workspace.edit import one_edit_at_a_time
from envlock.workspace.resolve import resolve, resolver_for, with_git_contents
from envlock.workspace.workspace import Workspace


def _read(context: Context, path: Path, root: Path) -> Imported:
    """The format is told by content where that is sure, and else by the file's name."""
    text = read_text(path)
    if re.search(r"(?mi)^\s*@explicit\s*$", text):
        from envlock.interop.explicit import read_explicit

        return read_explicit(context, path, root)
    if re.search(r"(?m)^[\w.-]+=[\w.+!]+=\w+\s*$", text):
        from envlock.interop.explicit import read_spec_list

        return read_spec_list(path)
    if path.suffix.lower() == ".toml":
        from envlock.interop.pylock import read_pylock

        return read_pylock(context, path, root)
    if re.search(r"(?m)^metadata:", text) and re.search(r"(?m)^package:", text):
        from envlock.interop.conda_lock import read_conda_lock

        return read_conda_lock(load_yaml(path), path)
    if path.name == "pixi.lock":
        raise EnvlockError("a pixi project needs no import", "run `envlock lock` in it, which keeps these pins")
    if path.suffix.lower() in (".yml", ".yaml") or re.search(r"(?m)^dependencies:", text):
        from envlock.interop.environment_file import read_environment

        return read_environment(path, root)
    from envlock.interop.requirements_file import RequirementsReader

    RequirementsReader(imported := Imported(), root).read_file(path)
    return imported


def import_file(path: Path, folder: Path, feature: str = "", offline: bool = False) -> Path:
    """Add the file to the project in or above `folder`, or start one there. Gives the manifest's path."""
    found = find_manifest(str(folder.resolve()))
    manifest = Path(found) if found else folder.resolve() / "envlock.toml"
    with Context(offline, manifest=manifest) as context:
        imported = _read(context, path, manifest.parent)
    with one_edit_at_a_time(manifest.parent) if found else nullcontext():
        _add(imported, path, manifest, feature, offline)
    return manifest


def _add(imported: Imported, path: Path, manifest: Path, feature: str, offline: bool) -> None:
    secrets = SecretRemover(read_text(manifest) if inputs.exists(manifest) else "")
    imported.remove_secrets(secrets)
    secrets.warn()
    blank = None
    if not inputs.exists(manifest):
        tables = new_manifest(
            manifest.parent, imported.channels or ["conda-forge"], imported.platforms or [host.subdir()], []
        )
        tables["workspace"] |= {"name": imported.name} if imported.name else {}
        blank = parse_project(manifest, tomlkit.dumps(tables))
    with Workspace(manifest.parent, offline=offline, project=blank) as workspace:
        for url in secrets.replaced:
            workspace.context.client.credentials.learn(url, own=not variables_in(url))
        had_python = not feature and any(
            spec_name(s) == "python" for r in workspace.project.requests().values() for s in r.requires
        )
        has_python = any(spec_name(spec) == "python" for specs in imported.conda.values() for spec in specs)
        if any(imported.pypi.values()) and not (had_python or has_python):
            for scope in list(imported.conda) or [("", "")]:
                imported.conda[scope].append(f"python {imported.python}")
        draft = Draft(manifest, workspace.project.text)
        merge(draft, imported, feature)
        project = parse_project(manifest, draft.text())
        check_specs(project)
        old = workspace.read_lock() if workspace.lock_text is not None else Lock()
        seeds = _seeds(workspace.context, project, imported, feature, old)
        start = with_git_contents(workspace.context, project, Lock(old.targets | seeds, old.sources))
        with located(f"with {path} added to the manifest"):
            lock = resolve(workspace.context, project, start, None)
        _check_kept(path, imported, seeds, lock)
        workspace.adopt(project, lock)


def _seeds(context: Context, project: Project, imported: Imported, feature: str, old: Lock) -> dict[LockTarget, Pins]:
    if imported.pins is None:
        return {}
    categories = {feature_name(feature, category): category for category, _ in imported.conda if category}
    seeds = {}
    for target, request in project.requests().items():
        name = target.environment
        if name not in project.environments or (feature and name not in (feature, *categories)):
            continue
        base = Pins(request)
        if not imported.has_conda_pins:
            with resolver_for(context, project) as resolver:
                previous = [Pins(each.request, each.conda) for each in filter(None, [old.targets.get(target)])]
                base = Pins(request, resolver.pins(target, replace(request, pypi=()), previous).conda)
        new, before = imported.pins(categories.get(name, ""), base), old.targets.get(target, base)
        if new.files():
            conda, pypi = (
                {file.name: file for file in (*a, *b)} for a, b in ((before.conda, new.conda), (before.pypi, new.pypi))
            )
            seeds[target] = with_conda_suppliers(Pins(request, tuple(conda.values()), tuple(pypi.values())))
    return seeds


def _check_kept(path: Path, imported: Imported, seeds: dict[LockTarget, Pins], lock: Lock) -> None:
    hint = "import it into an empty folder, or as an environment of its own with --feature NAME"
    for target, seed in seeds.items():
        kept = {file.key for file in lock.pins(target).files()}
        if lost := [
            f"{f.name} {f.version}" for f in seed.files() if f.key not in kept and getattr(f, "kind", "") != "conda"
        ]:
            raise EnvlockError(f"{path}: {target} could not keep {some(lost)}", hint)
    for target, pins in lock.targets.items():
        for file in pins.pypi if target.role is Role.USER else ():
            if file.sha256 and file.sha256 not in imported.hashes.get(file.name, [file.sha256]):
                hint = "check the index, or make the hashes again for this platform and Python"
                raise EnvlockError(f"{path}: {file.filename} has none of the hashes that are given for it", hint)
