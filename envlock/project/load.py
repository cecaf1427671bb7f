"""Reading a manifest into a project."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envlock import inputs
from envlock.base import report
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.files import read_text
from envlock.base.schema import convert, parse_toml
from envlock.inputs.discovery import entered_manifest, find_manifest
from envlock.net.urls import channel_without_secrets
from envlock.project import matrix
from envlock.project.builds.environments import (
    OWN_PROJECT,
    Named,
    step_environments,
    wheel_environments,
    with_output_needs,
)
from envlock.project.builds.matrix import BuildMatrix, check_references
from envlock.project.builds.source_pins import source_requests
from envlock.project.compose import EnvironmentDefinition, compose
from envlock.project.manifest import schema
from envlock.project.manifest.dates import cutoff_text
from envlock.project.manifest.pixi import pixi_renames
from envlock.project.manifest.pyproject import Declared, ProjectTable, Pyproject, declared_features
from envlock.project.manifest.validation import check_manifest, check_name, located
from envlock.project.model import Project
from envlock.project.requirements.pypi import project_name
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


def parse_project(path: Path, text: str) -> Project:
    document = parse_toml(text, str(path))
    document.pop("$schema", None)
    keys = table_keys(path, document)
    table = document["tool"][keys[1]] if keys else document
    manifest = convert(table, schema.Manifest, str(path), ".".join(keys), schema.UNSUPPORTED)
    pyproject = convert(document, Pyproject, str(path)) if keys else Pyproject()
    with located(str(path)):
        workspace = manifest.workspace or manifest.project
        if not workspace or (manifest.workspace and manifest.project):
            hint = 'it holds channels = ["conda-forge"] and platforms = ["linux-64"]'
            raise EnvlockError("there must be one [workspace] table", hint)
        check_manifest(manifest, workspace)
        cutoff = cutoff_text(workspace.exclude_newer)
        check_references(manifest)
        named = _feature_finder(manifest, declared_features(pyproject))
        cells = matrix.expand(manifest.matrix) if manifest.matrix else []
        builds = BuildMatrix(manifest, cells) if manifest.steps else None
        definitions = _definitions(
            manifest,
            cells,
            named,
            {*pyproject.dependency_groups, *(pyproject.project or ProjectTable()).optional_dependencies},
        )
        if builds:
            definitions += step_environments(manifest, workspace, builds, named)
        elif own := _buildable_project(path, keys, pyproject):
            definitions += wheel_environments(definitions, own)
        renames = pixi_renames(manifest, workspace, path.parent) | manifest.pypi_names
        composed = (
            compose(with_output_needs(manifest, definition), workspace, cutoff, renames) for definition in definitions
        )
        every = {each.name: each for each in composed if each.requests}
        environments = {name: each for name, each in every.items() if role_of(name) is Role.USER}
        if not environments:
            raise EnvlockError("none of the platforms has the matrix's GPUs", "add cpu = true, or linux-64")
    tooling = {name: each for name, each in every.items() if role_of(name) is not Role.USER}
    secret_urls = [text for text in _strings(document) if channel_without_secrets(text) != text]
    is_pixis = path.name == "pixi.toml" or "pixi" in keys
    project = Project(
        path,
        text,
        manifest,
        workspace,
        environments,
        secret_urls,
        tooling,
        builds,
        source_requests(manifest.sources),
        is_pixis,
    )
    with located(str(path)):
        check_tasks(project.tasks())
    return project


def _buildable_project(path: Path, keys: tuple[str, ...], pyproject: Pyproject) -> str | None:
    """The name of a project with a [build-system]. A manifest of pixi's has asked for no wheels."""
    beside = path.with_name("pyproject.toml")
    if path.name == "envlock.toml" and inputs.is_file(beside):
        pyproject = convert(parse_toml(read_text(beside), str(beside)), Pyproject, str(beside))
    if not pyproject.build_system or "pixi" in keys:
        return None
    return project_name(pyproject.project.name if pyproject.project else OWN_PROJECT)


def _feature_finder(manifest: schema.Manifest, declared: dict[str, Declared]) -> Named:
    top = schema.Feature(**{key: getattr(manifest, key) for key in schema.Shared.__struct_fields__})
    if "default" in manifest.feature:
        raise EnvlockError("feature.default: the top level of the manifest is the default feature", "move it there")
    features = manifest.feature | {"default": top}
    return lambda *names: [table[name] for name in names for table in (features, declared) if name in table]


def _definitions(
    manifest: schema.Manifest, cells: list[matrix.Cell], named: Named, declared: set[str]
) -> list[EnvironmentDefinition]:
    # A feature for an excluded cell is no mistake.
    unexcluded = matrix.expand(replace(manifest.matrix, exclude=[])) if manifest.matrix else []
    used = {name for cell in unexcluded for name in cell.features}
    definitions = {
        cell.name: EnvironmentDefinition(cell.name, named(*cell.features, "default"), cell.axes) for cell in cells
    }
    definitions = definitions or {"default": EnvironmentDefinition("default", named("default"))}
    for name, entry in manifest.environments.items():
        table = schema.Environment(features=entry) if isinstance(entry, list) else entry
        with located(f"environments.{name}"):
            check_name(name)
            if cells and name in definitions:
                raise EnvlockError("the matrix has a cell of this name", f"add to it with [feature.{name}]")
            for feature in table.features:
                if not named(feature):
                    hint = did_you_mean(feature, [*manifest.feature, *declared], f"add [feature.{feature}]")
                    raise EnvlockError(f"there is no feature named {feature}", hint)
        used.update(table.features)
        chosen = named(*table.features, *([] if table.no_default_feature else ["default"]))
        definitions[name] = EnvironmentDefinition(name, [table, *chosen], solve_group=table.solve_group)
    for name in manifest.feature:
        if name not in used and name not in declared:
            report.warn(
                f"no environment uses [feature.{name}]; {did_you_mean(name, used, 'list it under [environments]')}"
            )
    return list(definitions.values())


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
