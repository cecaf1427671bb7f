"""`import`. Nothing is written until the whole file has been read and locked.

The formats are in `interop/importers`.
"""

from collections.abc import Iterable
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
from envlock.interop.imported import EVERYWHERE, Imported
from envlock.interop.importers import ForeignFile, read_foreign_file
from envlock.interop.into_manifest import feature_name, merge
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.net.credentials import variables_in
from envlock.project.load import parse_project
from envlock.project.manifest.edit import Draft, new_manifest
from envlock.project.manifest.secrets import SecretRemover
from envlock.project.manifest.validation import check_specs, located
from envlock.project.model import LockTarget, Project, Request
from envlock.project.requirements.conda import spec_name
from envlock.project.roles import Role
from envlock.workspace.edit import one_edit_at_a_time
from envlock.workspace.foreign_locks import with_git_contents
from envlock.workspace.resolve import resolve, resolver_for
from envlock.workspace.workspace import Workspace


def import_file(path: Path, folder: Path, feature: str = "", offline: bool = False) -> Path:
    """Add the file to the project in or above `folder`, or start one there. Gives the manifest's path."""
    found = find_manifest(str(folder.resolve()))
    manifest = Path(found) if found else folder.resolve() / "envlock.toml"
    with Context(offline, manifest=manifest) as context:
        imported = read_foreign_file(ForeignFile(context, path, read_text(path), manifest.parent))
    with one_edit_at_a_time(manifest.parent) if found else nullcontext():
        _add(imported, path, manifest, feature, offline)
    return manifest


def _add(imported: Imported, path: Path, manifest: Path, feature: str, offline: bool) -> None:
    is_new = not inputs.exists(manifest)
    secrets = SecretRemover("" if is_new else read_text(manifest))
    imported.remove_secrets(secrets)
    secrets.warn()
    blank = _blank_project(manifest, imported) if is_new else None
    with Workspace(manifest.parent, offline=offline, project=blank) as workspace:
        context = workspace.context
        for url in secrets.replaced:
            context.client.credentials.learn(url, own=not variables_in(url))
        _add_python_if_needed(imported, workspace.project, feature)
        project = _merged(manifest, workspace.project.text, imported, feature)
        old = Lock() if workspace.lock_text is None else workspace.read_lock()
        seeds = _seeds(context, project, imported, feature, old)
        start = with_git_contents(context, project, Lock(old.targets | seeds, old.sources))
        with located(f"with {path} added to the manifest"):
            lock = resolve(context, project, start, None)
        _check_pins_kept(path, seeds, lock)
        _check_hashes(path, imported.hashes, lock)
        workspace.adopt(project, lock)


def _blank_project(manifest: Path, imported: Imported) -> Project:
    channels = imported.channels or ["conda-forge"]
    platforms = imported.platforms or [host.subdir()]
    tables = new_manifest(manifest.parent, channels, platforms, [])
    if imported.name:
        tables["workspace"]["name"] = imported.name
    return parse_project(manifest, tomlkit.dumps(tables))


def _add_python_if_needed(imported: Imported, project: Project, feature: str) -> None:
    """PyPI packages need one, and pip's files do not name it."""
    specs = list(imported.conda.values())
    if not feature:  # A feature's environment has none of the project's own dependencies.
        specs += [list(request.requires) for request in project.requests().values()]
    if any(imported.pypi.values()) and not any(map(_names_python, specs)):
        for scope in list(imported.conda) or [EVERYWHERE]:
            imported.conda[scope].append(f"python {imported.python}")


def _names_python(specs: Iterable[str]) -> bool:
    return "python" in map(spec_name, specs)


def _merged(manifest: Path, text: str, imported: Imported, feature: str) -> Project:
    draft = Draft(manifest, text)
    merge(draft, imported, feature)
    project = parse_project(manifest, draft.text())
    check_specs(project)
    return project


def _seeds(context: Context, project: Project, imported: Imported, feature: str, old: Lock) -> dict[LockTarget, Pins]:
    """The pins that resolving starts from: the imported lock's, over the project's own."""
    if imported.lock is None:
        return {}
    categories = {feature_name(feature, scope.category): scope.category for scope in imported.conda if scope.category}
    seeds = {}
    for target, request in project.requests().items():
        name = target.environment
        if name not in project.environments:
            continue
        if feature and name != feature and name not in categories:
            continue
        base = Pins(request)
        if not imported.lock.has_conda_pins:
            base = _conda_side(context, project, target, request, old)
        new = imported.lock.pins(categories.get(name, ""), base)
        if new.files():
            seeds[target] = with_conda_suppliers(_laid_over(old.targets.get(target, base), new))
    return seeds


def _conda_side(context: Context, project: Project, target: LockTarget, request: Request, old: Lock) -> Pins:
    """Which of a lock's wheels fit depends on the Python, so the conda packages are solved first."""
    previous = []
    if pins := old.targets.get(target):
        previous.append(Pins(pins.request, pins.conda))
    with resolver_for(context, project) as resolver:
        return Pins(request, resolver.pins(target, replace(request, pypi=()), previous).conda)


def _laid_over(old: Pins, new: Pins) -> Pins:
    conda = {file.name: file for file in (*old.conda, *new.conda)}
    pypi = {file.name: file for file in (*old.pypi, *new.pypi)}
    return Pins(new.request, tuple(conda.values()), tuple(pypi.values()))


def _check_pins_kept(path: Path, seeds: dict[LockTarget, Pins], lock: Lock) -> None:
    for target, seed in seeds.items():
        kept = {file.key for file in lock.pins(target).files()}
        pinned: list[CondaFile | PypiFile] = list(seed.conda)
        pinned += [file for file in seed.pypi if file.kind != "conda"]
        if lost := [f"{file.name} {file.version}" for file in pinned if file.key not in kept]:
            hint = "import it into an empty folder, or as an environment of its own with --feature NAME"
            raise EnvlockError(f"{path}: {target} could not keep {some(lost)}", hint)


def _check_hashes(path: Path, hashes: dict[str, set[str]], lock: Lock) -> None:
    for target, pins in lock.targets.items():
        if target.role is not Role.USER:
            continue
        for file in pins.pypi:
            if file.sha256 and file.name in hashes and file.sha256 not in hashes[file.name]:
                hint = "check the index, or make the hashes again for this platform and Python"
                raise EnvlockError(f"{path}: {file.filename} has none of the hashes that are given for it", hint)
