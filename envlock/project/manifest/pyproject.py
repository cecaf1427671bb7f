"""What a pyproject.toml's standard tables add to a manifest."""

import re
from typing import Any

import msgspec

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


class Declared(Feature, frozen=True):
    """A feature that standard tables give."""

    requirements: list[str] = []
    conda_requirements: list[str] = []
    requires_python: str | None = None


def declared_features(pyproject: Pyproject) -> dict[str, Declared]:
    """Extras and dependency groups by name, and the project's own needs as `default`."""
    project = pyproject.project or ProjectTable()
    lists = {name: list(requirements) for name, requirements in project.optional_dependencies.items()}
    if pyproject.dependency_groups:
        from packaging.dependency_groups import resolve_dependency_groups

        for name in pyproject.dependency_groups:
            try:
                lists.setdefault(name, []).extend(resolve_dependency_groups(pyproject.dependency_groups, name))
            except (ExceptionGroup, ValueError, LookupError, TypeError) as error:
                first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                raise EnvlockError(f"dependency-groups.{name}: {first}") from None
    lists["default"] = [*project.dependencies, *lists.get("default", [])]
    python = "".join(project.requires_python.split()) if project.requires_python else None
    return {
        name: Declared(
            requirements=_expanded(listed, project, set()), requires_python=python if name == "default" else None
        )
        for name, listed in lists.items()
    }


def _expanded(requirements: list[str], project: ProjectTable, seen: set[str]) -> list[str]:
    """An extra can name the project's other extras, which no index should be asked for."""
    extras = {project_name(name): listed for name, listed in project.optional_dependencies.items()}
    result = []
    for text in requirements:
        if project_name(text) != project_name(project.name):
            result.append(without_secrets(" ".join(text.split())))
            continue
        head, _, marker = text.partition(";")
        for extra in map(project_name, re.findall(r"[\w.-]+", head.partition("[")[2].partition("]")[0])):
            if extra not in seen:
                inner = _expanded(extras.get(extra, []), project, seen | {extra})
                result += [with_marker(each, marker.strip()) for each in inner]
    return result


def with_marker(requirement: str, marker: str) -> str:
    head, _, own = requirement.partition(" ;" if " @ " in requirement else ";")
    if not marker:
        return requirement
    return f"{head.strip()} ; ({own.strip()}) and ({marker})" if own else f"{head} ; {marker}"
