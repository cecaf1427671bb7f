"""Checks on a manifest that its types cannot express. Each error starts with its key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.project import platforms
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.manifest.dependency_schema import CondaSpec
from envlock.project.manifest.schema import Feature, Manifest, Shared, Target, TaskTable, Workspace
from envlock.project.model import Project
from envlock.project.requirements.conda import spec_text
from envlock.project.requirements.pypi import requirement_text

# Names go into paths and prompts.
SAFE_NAME = re.compile(r"[A-Za-z0-9_][\w.-]{0,99}", re.ASCII)
VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except EnvlockError as error:
        raise EnvlockError(f"{where}: {error.message}", error.hint) from None


def check_name(name: str) -> None:
    if not SAFE_NAME.fullmatch(name):
        raise EnvlockError(f"{name!r} cannot be a name", "use letters, digits, '.', '_' and '-'")


def check_variables(variables: dict[str, str], key: str) -> None:
    for name, value in variables.items():
        if not VARIABLE.fullmatch(name) or "\0" in value:
            hint = "a name has letters, digits and '_', and a value has no NUL"
            raise EnvlockError(f"{key}: {name!r} cannot be set as a variable", hint)


def check_manifest(manifest: Manifest, workspace: Workspace) -> None:
    _check_workspace_platforms(workspace)
    platform_names = [platforms.name_of(entry) for entry in workspace.platforms]
    for key, feature in _features(manifest):
        _check_features_platforms(key, feature, platform_names)
    _check_build_names(manifest)
    for name, step in manifest.steps.items():
        check_variables(step.env, f"steps.{name}.env")
    for key, target in _targets(manifest):
        _check_target(key, target)
    for key, table in conda_tables(manifest):
        _check_conda_table(key, table)


def _check_workspace_platforms(workspace: Workspace) -> None:
    if not workspace.platforms:
        raise EnvlockError("workspace.platforms: the list is empty", 'add one, such as "linux-64"')
    with located("workspace.platforms"):
        for entry in workspace.platforms:
            # Each of these refuses what it cannot read.
            platforms.subdir_of(entry)
            platforms.stated(entry)
            name = platforms.name_of(entry)
            check_name(name)
            if any(other != entry and platforms.name_of(other) == name for other in workspace.platforms):
                raise EnvlockError(f"two entries are called {name}", "give each a name")


def _check_features_platforms(key: str, feature: Shared, platform_names: list[str]) -> None:
    with located(f"{key}system-requirements"):
        platforms.stated(feature.system_requirements)
    if isinstance(feature, Feature) and feature.platforms:
        with located(f"{key}platforms"):
            for entry in feature.platforms:
                if platforms.name_of(entry) not in platform_names:
                    platforms.subdir_of(entry)
                    check_name(platforms.name_of(entry))
    known = {*platforms.SUBDIRS, *platforms.FAMILIES, *platform_names}
    for name in feature.target:
        if name not in known:
            raise EnvlockError(f"{key}target.{name}: not a platform", did_you_mean(name, known))


def _check_build_names(manifest: Manifest) -> None:
    for section in ("sources", "steps", "outputs", "toolchains"):
        with located(section):
            for name, table in getattr(manifest, section).items():
                check_name(name)
                if isinstance(table, OutputTable) and table.name:
                    check_name(table.name)


def _check_target(key: str, target: Target) -> None:
    check_variables(target.activation.env, f"{key}activation.env")
    for name, task in target.tasks.items():
        if isinstance(task, TaskTable):
            check_variables(task.env, f"{key}tasks.{name}.env")
    for name, spec in target.pypi_specs():
        with located(f"{key}pypi-dependencies.{name}"):
            requirement_text(name, spec)


def _check_conda_table(key: str, table: dict[str, str | CondaSpec]) -> None:
    seen = set()
    for name, spec in table.items():
        with located(f"{key}.{name}"):
            spec_text(name, spec)
            if name.lower() in seen:
                raise EnvlockError("this package is listed twice", "names ignore case; keep one")
            seen.add(name.lower())


def check_specs(project: Project) -> None:
    """Parse each requirement. A lock that is current proves this, and spares importing the parsers."""
    _check_conda_specs(project.manifest)
    _check_pypi_specs(project)


def _check_conda_specs(manifest: Manifest) -> None:
    from envlock.project.requirements.conda_matching import match_spec

    for key, table in conda_tables(manifest):
        for name, spec in table.items():
            with located(f"{key}.{name}"):
                match_spec(spec_text(name, spec))


def _check_pypi_specs(project: Project) -> None:
    texts: set[str] = set()
    for request in project.requests().values():
        texts.update(request.pypi, request.pypi_rules.overrides, request.pypi_rules.constraints)
    if not texts:
        return
    from envlock.project.requirements.pypi_parsing import requirement

    for text in sorted(texts):
        requirement(text)


def conda_tables(manifest: Manifest) -> Iterator[tuple[str, dict[str, str | CondaSpec]]]:
    for key, target in _targets(manifest):
        yield f"{key}dependencies", target.dependencies
        yield f"{key}host-dependencies", target.host_dependencies
        yield f"{key}build-dependencies", target.build_dependencies
        yield f"{key}constraints", target.constraints


def _features(manifest: Manifest) -> Iterator[tuple[str, Shared]]:
    yield "", manifest
    for name, feature in manifest.feature.items():
        yield f"feature.{name}.", feature
    for name, step in manifest.steps.items():
        yield f"steps.{name}.", step
    for name, environment in manifest.environments.items():
        if not isinstance(environment, list):
            yield f"environments.{name}.", environment


def _targets(manifest: Manifest) -> Iterator[tuple[str, Target]]:
    for key, feature in _features(manifest):
        yield key, feature
        for name, target in feature.target.items():
            yield f"{key}target.{name}.", target
