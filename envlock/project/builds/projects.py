"""Outputs that a Python project's own backend builds."""

import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envlock import inputs
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.files import read_text
from envlock.base.schema import convert, parse_toml
from envlock.project.builds.cibuildwheel import read_cibuildwheel
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.manifest.pyproject import Pyproject, group_requirements
from envlock.project.manifest.schema import Manifest
from envlock.project.requirements.build_options import BuildOptions, options_of
from envlock.project.requirements.pypi import SOURCES, path_text, project_name, source_in

OWN_PROJECT = "this-project"  # Stands for a project whose name only its build knows.


class ProjectOutput(msgspec.Struct, frozen=True):
    table: OutputTable
    package: str
    location: str  # As a requirement spells it.
    options: BuildOptions
    requirements: list[str] = []  # Those that its pyproject.toml states.
    test_requirements: list[str] = []  # Besides those in its table.
    is_implied: bool = False  # By a [build-system] or a setup.py, with no table.
    unread: list[str] = []  # Keys of [tool.cibuildwheel].


def declared_project(table: OutputTable, manifest: Manifest, root: Path) -> ProjectOutput:
    assert table.project is not None
    location = path_text(table.project.replace("${SOURCES}", SOURCES))
    options = replace(options_of(table), sdist=table.kind == "sdist")
    pyproject = Pyproject()
    if source := source_in(location):
        if source[0] not in manifest.sources:
            raise EnvlockError(f"there is no [sources.{source[0]}]", did_you_mean(source[0], manifest.sources))
        if table.test and table.test.groups:
            raise EnvlockError("test.groups are read from a folder's pyproject.toml", "use test.pypi-dependencies")
        from_index = None if source[1] else manifest.sources[source[0]].pypi
        package = project_name(from_index or OWN_PROJECT)
    else:
        pyproject = pyproject_in(root / inputs.expand_user(table.project))
        package = _package(pyproject)
    unread = ["any key, since the manifest declares the project's outputs"] if "cibuildwheel" in pyproject.tool else []
    return ProjectOutput(
        table, package, location, options, _stated(pyproject), _of_groups(table, pyproject), unread=unread
    )


def implied_project(root: Path, manifest: Manifest) -> ProjectOutput | None:
    """The project beside the manifest, unless the manifest says how that is built."""
    if any(table.project is not None for table in manifest.outputs.values()):
        return None
    pyproject = pyproject_in(root)
    if not (pyproject.build_system or inputs.is_file(root / "setup.py")):
        return None
    package = _package(pyproject)
    wheels = {project_name(table.name or name) for name, table in manifest.outputs.items() if table.kind == "wheel"}
    if package in wheels or (wheels and package == OWN_PROJECT):
        return None
    given = pyproject.tool.get("cibuildwheel")
    settings = read_cibuildwheel(given if isinstance(given, dict) else {}, str(root / "pyproject.toml"))
    table = OutputTable("wheel", project=".", test=settings.test, config_settings=settings.config_settings)
    options = replace(options_of(table), assignments=settings.assignments)
    requirements, unread = _pip_arguments(settings.test_requires if table.test else [], root)
    requirements += _of_groups(table, pyproject)
    return ProjectOutput(
        table, package, ".", options, _stated(pyproject), requirements, is_implied=True, unread=settings.unread + unread
    )


def pyproject_in(folder: Path) -> Pyproject:
    path = folder / "pyproject.toml"
    if not inputs.is_file(path):
        return Pyproject()
    return convert(parse_toml(read_text(path), str(path)), Pyproject, str(path))


def _package(pyproject: Pyproject) -> str:
    return project_name(pyproject.project.name if pyproject.project else OWN_PROJECT)


def _stated(pyproject: Pyproject) -> list[str]:
    return pyproject.project.dependencies if pyproject.project else []


def _of_groups(table: OutputTable, pyproject: Pyproject) -> list[str]:
    groups = table.test.groups if table.test else []
    return [text for group in groups for text in group_requirements(pyproject, group)]


def _pip_arguments(words: list[str], folder: Path) -> tuple[list[str], list[str]]:
    """The requirements among them, with those of `-r FILE`; and what else they say."""
    requirements, unread = [], []
    waiting = [(word, folder) for word in reversed(words)]
    seen = set()
    while waiting:
        word, base = waiting.pop()
        if word in ("-r", "--requirement") and waiting:
            word = f"-r{waiting.pop()[0]}"
        if included := re.fullmatch(r"(?:-r|--requirement[= ])\s*(.+)", word):
            path = Path(os.path.normpath(base / re.sub(r"\{(project|package)\}/?", "", included[1])))
            if not (path.is_relative_to(folder) and inputs.is_file(path)):
                unread.append(f"test-requires {word}")
            elif path not in seen:
                seen.add(path)
                waiting += [(line, path.parent) for line in reversed(_lines(path))]
        elif word[:1].isalnum():
            requirements.append(word)
        else:
            unread.append(f"test-requires {word}")
    return requirements, unread


def _lines(path: Path) -> list[str]:
    lines = read_text(path).replace("\r\n", "\n").replace("\\\n", " ").splitlines()
    bare = [re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in lines]
    return [line for line in bare if line]
