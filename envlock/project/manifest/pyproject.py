"""What a pyproject.toml's standard tables add to a manifest."""

import re
from typing import Any

import msgspec
from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.net.urls import without_secrets
from envlock.project.manifest.schema import Feature
from envlock.project.requirements.pypi import project_name


class ProjectTable(msgspec.Struct, rename="kebab"):
    name: str = ""
    version: str | None = None
    requires_python: str | None = None
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class BuildSystem(msgspec.Struct, rename="kebab"):
    requires: list[str] = msgspec.field(default_factory=lambda: ["setuptools>=40.8.0"])
    build_backend: str = "setuptools.build_meta:__legacy__"
    backend_path: list[str] = []


class Pyproject(msgspec.Struct, rename="kebab"):
    project: ProjectTable | None = None
    build_system: BuildSystem | None = None
    dependency_groups: dict[str, list[Any]] = {}
    tool: dict[str, Any] = {}


class Declared(Feature, frozen=True):
    """A feature that standard tables give."""

    requirements: list[str] = []
    conda_requirements: list[str] = []
    requires_python: str | None = None


def declared_features(pyproject: Pyproject) -> dict[str, Declared]:
    """Extras and dependency groups by name, and the project's own needs as `default`."""
    project = pyproject.project or ProjectTable()
    lists = {name: list(requirements) for name, requirements in project.optional_dependencies.items()}
    for name in pyproject.dependency_groups:
        lists.setdefault(name, []).extend(_group(pyproject, name))
    lists["default"] = [*project.dependencies, *lists.get("default", [])]
    features = {name: Declared(requirements=_expanded(listed, project, set())) for name, listed in lists.items()}
    if project.requires_python:
        python = "".join(project.requires_python.split())
        features["default"] = replace(features["default"], requires_python=python)
    return features


def group_requirements(pyproject: Pyproject, name: str) -> list[str]:
    return _expanded(list(_group(pyproject, name)), pyproject.project or ProjectTable(), set())


def _group(pyproject: Pyproject, name: str) -> tuple[str, ...]:
    from packaging.dependency_groups import resolve_dependency_groups  # It is slow to import, and seldom needed.

    try:
        return resolve_dependency_groups(pyproject.dependency_groups, name)
    except ExceptionGroup as errors:
        raise EnvlockError(f"dependency-groups.{name}: {errors.exceptions[0]}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise EnvlockError(f"dependency-groups.{name}: {error}") from None


def _expanded(requirements: list[str], project: ProjectTable, seen: set[str]) -> list[str]:
    """An extra can name the project's other extras, which no index should be asked for."""
    extras = {project_name(name): listed for name, listed in project.optional_dependencies.items()}
    result = []
    for text in requirements:
        if project_name(text) != project_name(project.name):
            result.append(without_secrets(" ".join(text.split())))
            continue
        head, _, marker = text.partition(";")
        for extra in _extras_in(head):
            if extra not in seen:
                inner = _expanded(extras.get(extra, []), project, seen | {extra})
                result += [with_marker(each, marker.strip()) for each in inner]
    return result


def _extras_in(requirement: str) -> list[str]:
    _, _, rest = requirement.partition("[")
    listed, _, _ = rest.partition("]")
    return [project_name(name) for name in re.findall(r"[\w.-]+", listed)]


def with_marker(requirement: str, marker: str) -> str:
    if not marker:
        return requirement
    separator = " ;" if " @ " in requirement else ";"  # An address can hold a semicolon.
    head, _, own = requirement.partition(separator)
    if own:
        return f"{head.strip()} ; ({own.strip()}) and ({marker})"
    return f"{head} ; {marker}"
