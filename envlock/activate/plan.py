"""Working out how a project enters one of its environments."""

import os
import re
import sys
from pathlib import Path

import msgspec

from envlock.activate.launcher import write_launcher
from envlock.activate.stamp import ActivationPlan, Template
from envlock.install.package_activation import package_activation
from envlock.install.spec import Built
from envlock.project.model import LockTarget, Project
from envlock.project.tasks import homes
from envlock.store.records import read_record
from envlock.store.store import Store

_REFERENCE = re.compile(r"\\(\$)|\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})", re.ASCII)


def template(text: str) -> Template:
    """`$NAME`, `${NAME}` and `${NAME:-default}` are filled in. All else stays text."""
    parts, start = [], 0
    for match in _REFERENCE.finditer(text):
        parts.append((text[start : match.start()] + (match[1] or ""), match[2] or match[3] or "", match[4] or ""))
        start = match.end()
    return [*parts, (text[start:], "", "")]


def plan_activation(store: Store, project: Project, target: LockTarget, prefix: Path) -> ActivationPlan:
    table = project.environments[target.environment].activations[target.platform]
    python = msgspec.json.decode(read_record(prefix).details, type=Built).python
    launcher = write_launcher(store)
    activation = ActivationPlan()
    activation.name, activation.root, activation.prefix = target.environment, str(project.root), str(prefix)
    activation.variables, activation.package_scripts = package_activation(prefix)
    activation.variables |= project.environments[target.environment].variables | {
        "CONDA_PREFIX": str(prefix),
        "CONDA_DEFAULT_ENV": target.environment,
        "CONDA_SHLVL": "1",
        "PYTHONNOUSERSITE": "1",
        "ENVLOCK_EXE": str(launcher or os.path.abspath(sys.argv[0])),
        "ENVLOCK_ENVIRONMENT": target.environment,
        "ENVLOCK_PROJECT_ROOT": str(project.root),
    }
    if project.is_pixis:
        activation.variables |= {
            "PIXI_EXE": activation.variables["ENVLOCK_EXE"],
            "PIXI_ENVIRONMENT_NAME": target.environment,
            "PIXI_ENVIRONMENT_PLATFORMS": ",".join(project.environments[target.environment].requests),
            "PIXI_PROJECT_ROOT": str(project.root),
            "PIXI_PROJECT_MANIFEST": str(project.path),
            "PIXI_PROJECT_NAME": project.name,
            "PIXI_PROJECT_VERSION": project.workspace.version or "NO_VERSION_SPECIFIED",
        }
    activation.tasks = {
        name: task | {"variables": {key: template(value) for key, value in task["variables"].items()}}
        for name, task in project.environments[target.environment].tasks[target.platform].items()
    }
    activation.task_homes = homes(project.tasks())
    activation.path = [
        str(prefix / "bin"),
        *([str(launcher.parent)] if launcher and ":" not in str(launcher) else []),
    ]
    activation.project_scripts = [str(project.root / s) for s in table.scripts if not s.endswith((".bat", ".ps1"))]
    activation.project_variables = {name: template(value) for name, value in table.env.items()}
    libraries = [prefix / "lib"]
    activation.guarded = {}
    if python:
        libraries += sorted((prefix / python.site_packages).glob("nvidia/*/lib"))
        activation.guarded["PYTHONPATH"] = [str(prefix / python.site_packages), str(prefix / python.stdlib)]
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        activation.guarded[name] = [str(folder) for folder in libraries]
    activation.notes = []
    activation.cells = [name for name, environment in project.environments.items() if environment.axes]
    return activation
