"""Working out how a project enters one of its environments."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from envlock.activate.launcher import write_launcher
from envlock.activate.stamp import ActivationPlan
from envlock.install.package_activation import package_activation
from envlock.install.spec import read_built
from envlock.project.model import LockTarget, Project
from envlock.project.tasks import homes
from envlock.store.store import Store

if TYPE_CHECKING:
    from envlock.activate.stamp import Template

_REFERENCE = re.compile(
    r"\\(?P<dollar>\$)|\$(?:(?P<bare>[A-Za-z_]\w*)|\{(?P<braced>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})", re.ASCII
)
_WINDOWS_SCRIPTS = (".bat", ".ps1")


def plan_activation(store: Store, project: Project, target: LockTarget, prefix: Path) -> ActivationPlan:
    environment = project.environments[target.environment]
    table = environment.activations[target.platform]
    guarded = _guarded_folders(prefix)
    launcher = write_launcher(store)
    program = str(launcher or os.path.abspath(sys.argv[0]))
    package_variables, package_scripts = package_activation(prefix)

    plan = ActivationPlan()
    plan.name = target.environment
    plan.root = str(project.root)
    plan.prefix = str(prefix)
    plan.is_pixis = project.is_pixis
    plan.cells = [name for name, each in project.environments.items() if each.axes]
    plan.notes = []

    plan.variables = package_variables | environment.variables | _own_variables(project, target, prefix, program)
    if project.is_pixis:
        plan.variables |= _pixi_variables(project, target, program)
    plan.project_variables = _templates(table.env)
    plan.path = _program_folders(prefix, launcher)
    plan.guarded = guarded
    plan.package_scripts = package_scripts
    plan.project_scripts = [str(project.root / path) for path in table.scripts if not path.endswith(_WINDOWS_SCRIPTS)]

    plan.tasks = environment.tasks[target.platform]
    plan.task_variables = {name: _templates(task["variables"]) for name, task in plan.tasks.items()}
    plan.task_homes = homes(project.tasks())
    return plan


def _own_variables(project: Project, target: LockTarget, prefix: Path, program: str) -> dict[str, str]:
    return {
        "CONDA_PREFIX": str(prefix),
        "CONDA_DEFAULT_ENV": target.environment,
        "CONDA_SHLVL": "1",
        "PYTHONNOUSERSITE": "1",
        "ENVLOCK_EXE": program,
        "ENVLOCK_ENVIRONMENT": target.environment,
        "ENVLOCK_PROJECT_ROOT": str(project.root),
    }


def _pixi_variables(project: Project, target: LockTarget, program: str) -> dict[str, str]:
    return {
        "PIXI_EXE": program,
        "PIXI_IN_SHELL": "1",
        "PIXI_ENVIRONMENT_NAME": target.environment,
        "PIXI_ENVIRONMENT_PLATFORMS": ",".join(project.environments[target.environment].requests),
        "PIXI_PROJECT_ROOT": str(project.root),
        "PIXI_PROJECT_MANIFEST": str(project.path),
        "PIXI_PROJECT_NAME": project.name,
        "PIXI_PROJECT_VERSION": project.workspace.version or "NO_VERSION_SPECIFIED",
    }


def _program_folders(prefix: Path, launcher: Path | None) -> list[str]:
    folders = [str(prefix / "bin")]
    if launcher and ":" not in str(launcher):  # PATH cannot hold a colon.
        folders.append(str(launcher.parent))
    return folders


def _guarded_folders(prefix: Path) -> dict[str, list[str]]:
    """For each search path, the environment's folders whose content it must not hide."""
    python = read_built(prefix).python
    guarded = {}
    libraries = [prefix / "lib"]
    if python:
        libraries += sorted((prefix / python.site_packages).glob("nvidia/*/lib"))
        guarded["PYTHONPATH"] = [str(prefix / python.site_packages), str(prefix / python.stdlib)]
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        guarded[name] = [str(folder) for folder in libraries]
    return guarded


def _templates(variables: dict[str, str]) -> "dict[str, Template]":
    return {name: _template(value) for name, value in variables.items()}


def _template(text: str) -> "Template":
    """`$NAME`, `${NAME}` and `${NAME:-default}` are filled in. All else stays text."""
    pieces: Template = []
    start = 0
    for match in _REFERENCE.finditer(text):
        before = text[start : match.start()] + (match["dollar"] or "")
        variable = match["bare"] or match["braced"] or ""
        pieces.append({"text": before, "variable": variable, "default": match["default"] or ""})
        start = match.end()
    pieces.append({"text": text[start:], "variable": "", "default": ""})
    return pieces
