"""Reading a manifest into a project."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import check_no_nul, convert, parse_toml
from envlock.inputs.discovery import entered_manifest, find_manifest
from envlock.net.urls import channel_without_secrets
from envlock.project import matrix
from envlock.project.builds.environments import (
    project_environments,
    step_environments,
    with_output_needs,
)
from envlock.project.builds.matrix import BuildMatrix
from envlock.project.builds.projects import ProjectOutput, declared_project, implied_project, pyproject_in
from envlock.project.builds.source_pins import source_requests
from envlock.project.builds.validation import check_build_tables, check_build_uses
from envlock.project.compose import compose
from envlock.project.definitions import Features, user_environments
from envlock.project.manifest import schema
from envlock.project.manifest.dates import cutoff_text
from envlock.project.manifest.pixi import pixi_renames
from envlock.project.manifest.pyproject import Pyproject
from envlock.project.manifest.validation import check_manifest, located
from envlock.project.model import Environment, Project
from envlock.project.roles import Role, role_of
from envlock.project.tasks import check_tasks


def load_project(folder: Path) -> Project:
    # Each command looks afresh from its own folder, so no result depends on where this one began.
    with inputs.Recording(apart=True):
        found = find_manifest(inputs.real_path(folder)) or entered_manifest()
    if not found:
        raise EnvlockError(f"there is no manifest in {folder.resolve()} or above it", "run `envlock init`")
    return parse_project(Path(found), read_text(Path(found)))


def table_keys(path: Path, document: dict[str, Any]) -> tuple[str, ...]:
    """Where in the file envlock's tables are."""
    if path.name != "pyproject.toml":
        return ()
    tools = document.get("tool")
    for name in ("envlock", "pixi"):
        if isinstance(tools, dict) and name in tools:
            return "tool", name
    raise EnvlockError(f"{path} has no [tool.envlock] table", "run `envlock init`")


def parse_project(path: Path, text: str, to_build: bool = False) -> Project:
    """`to_build` asks for the project's own wheels even where the lock has so far done without them."""
    document = parse_toml(text, str(path))
    document.pop("$schema", None)
    keys = table_keys(path, document)
    table = document["tool"][keys[1]] if keys else document
    manifest = convert(table, schema.Manifest, str(path), ".".join(keys), schema.UNSUPPORTED)
    pyproject = convert(document, Pyproject, str(path)) if keys else Pyproject()
    with located(str(path)):
        workspace = _workspace_table(manifest)
        check_manifest(manifest, workspace)
        check_no_nul(table)
        cutoff = cutoff_text(workspace.exclude_newer)
        check_build_tables(manifest, workspace)

        features = Features(manifest, pyproject)
        cells = matrix.expand(manifest.matrix) if manifest.matrix else []
        builds = BuildMatrix(manifest, cells) if manifest.steps else None
        is_pixis = path.name == "pixi.toml" or "pixi" in keys
        projects = _project_outputs(path.parent, manifest, workspace, is_pixis, to_build)
        users = user_environments(manifest, cells, features)
        definitions = list(users)
        if builds:
            definitions += step_environments(manifest, workspace, builds, features)
        for name, output in projects.items():
            definitions += project_environments(manifest, name, output, users)

        renames = pixi_renames(manifest, workspace, path.parent) | manifest.pypi_names
        definitions = [with_output_needs(manifest, projects, each) for each in definitions]
        composed = [compose(each, workspace, cutoff, renames) for each in definitions]
        environments, tooling = _by_role(composed)
        project = Project(
            path=path,
            text=text,
            manifest=manifest,
            workspace=workspace,
            environments=environments,
            secret_urls=[each for each in _strings(document) if channel_without_secrets(each) != each],
            tooling=tooling,
            builds=builds,
            projects=projects,
            sources=source_requests(manifest, workspace),
            is_pixis=is_pixis,
        )
        check_build_uses(project)
        check_tasks(project.tasks())
    return project


def _workspace_table(manifest: schema.Manifest) -> schema.Workspace:
    tables = [table for table in (manifest.workspace, manifest.project) if table]
    if len(tables) != 1:
        hint = 'it holds channels = ["conda-forge"] and platforms = ["linux-64"]'
        raise EnvlockError("there must be one [workspace] table", hint)
    return tables[0]


def _by_role(composed: list[Environment]) -> tuple[dict[str, Environment], dict[str, Environment]]:
    """Those that people enter, and those that builds need. One that is for no platform is dropped."""
    environments = {}
    tooling = {}
    for environment in composed:
        if not environment.requests:
            continue
        if role_of(environment.name) is Role.USER:
            environments[environment.name] = environment
        else:
            tooling[environment.name] = environment
    if not environments:
        raise EnvlockError("none of the platforms has the matrix's GPUs", "add cpu = true, or linux-64")
    return environments, tooling


def _project_outputs(
    root: Path, manifest: schema.Manifest, workspace: schema.Workspace, is_pixis: bool, to_build: bool
) -> dict[str, ProjectOutput]:
    projects = {}
    for name, table in manifest.outputs.items():
        if table.project is not None:
            with located(f"outputs.{name}"):
                projects[name] = declared_project(table, manifest, root)
    if to_build or _locks_own_wheels(root, manifest, workspace, is_pixis):
        implied = implied_project(root, manifest)
        name = workspace.name or root.name
        if implied:
            projects[f"{name}-wheel" if name in manifest.outputs else name] = implied
    return projects


def _locks_own_wheels(root: Path, manifest: schema.Manifest, workspace: schema.Workspace, is_pixis: bool) -> bool:
    """Where they may not be meant, or a lock has done without them, only `build` adds them to the lock."""
    is_meant = not is_pixis and bool(pyproject_in(root).build_system)
    if is_meant and not manifest.steps:
        return True
    if not any(inputs.is_file(root / name) for name in ("pyproject.toml", "setup.py")):
        return False
    try:
        with inputs.Recording(apart=True):  # Whoever uses the lock records it, once it is up to date.
            return f'[environments."{Role.WHEEL}:'.encode() in inputs.read(root / workspace.lockfile)
    except OSError:
        return is_meant


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
