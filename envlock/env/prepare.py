"""Working out how a project enters one of its environments."""

import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import write_atomic
from envlock.env.entrance import Entrance, Template
from envlock.env.spec import Built
from envlock.inputs import machine
from envlock.project.model import Place, Project
from envlock.project.tasks import homes
from envlock.project.validation import VARIABLE
from envlock.store.records import read_record
from envlock.store.store import Store

_REFERENCE = re.compile(r"\\(\$)|\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^}]*))?\})", re.ASCII)
_NO_PIP = """#!/bin/sh
echo 'error: this environment has no pip. To add a package, run: envlock add --pypi NAME' >&2
exit 1
"""


def template(text: str) -> Template:
    """`$NAME`, `${NAME}` and `${NAME:-default}` are filled in. All else stays text."""
    parts, start = [], 0
    for match in _REFERENCE.finditer(text):
        parts.append((text[start : match.start()] + (match[1] or ""), match[2] or match[3] or "", match[4] or ""))
        start = match.end()
    return [*parts, (text[start:], "", "")]


def package_activation(prefix: Path) -> tuple[dict[str, str], list[str]]:
    """The variables that an environment's packages set, and their scripts."""
    variables: dict[str, str] = {}
    for path in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        try:
            variables |= msgspec.json.decode(path.read_bytes(), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise EnvlockError(f"{path} is not a table of variables: {error}") from None
    allowed = {
        name: value
        for name, value in variables.items()
        if VARIABLE.fullmatch(name) and name != "PATH" and value != "***unset***" and "\0" not in value
    }
    return allowed, sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))


def activation_script(prefix: Path, seen_at: str) -> str:
    """Shell text that runs the packages' scripts, for a command that sees the environment at `seen_at`."""
    scripts = (seen_at + script.removeprefix(str(prefix)) for script in package_activation(prefix)[1])
    return "".join(f". {shlex.quote(script)}; set +aeu\n" for script in scripts)


def entrance_for(store: Store, project: Project, place: Place, prefix: Path) -> Entrance:
    activation = project.environments[place.environment].activations[place.platform]
    python = msgspec.json.decode(read_record(prefix).details, type=Built).python
    launcher = _launcher(store)
    entrance = Entrance()
    entrance.name, entrance.root, entrance.prefix = place.environment, str(project.root), str(prefix)
    entrance.variables, entrance.package_scripts = package_activation(prefix)
    entrance.variables |= project.environments[place.environment].variables | {
        "CONDA_PREFIX": str(prefix),
        "CONDA_DEFAULT_ENV": place.environment,
        "CONDA_SHLVL": "1",
        "PYTHONNOUSERSITE": "1",
        "ENVLOCK_EXE": str(launcher or os.path.abspath(sys.argv[0])),
        "ENVLOCK_ENVIRONMENT": place.environment,
        "ENVLOCK_PROJECT_ROOT": str(project.root),
    }
    if project.is_pixis:
        entrance.variables |= {
            "PIXI_EXE": entrance.variables["ENVLOCK_EXE"],
            "PIXI_ENVIRONMENT_NAME": place.environment,
            "PIXI_ENVIRONMENT_PLATFORMS": ",".join(project.environments[place.environment].requests),
            "PIXI_PROJECT_ROOT": str(project.root),
            "PIXI_PROJECT_MANIFEST": str(project.path),
            "PIXI_PROJECT_NAME": project.name,
            "PIXI_PROJECT_VERSION": project.workspace.version or "NO_VERSION_SPECIFIED",
        }
    entrance.tasks = {
        name: task | {"variables": {key: template(value) for key, value in task["variables"].items()}}
        for name, task in project.environments[place.environment].tasks[place.platform].items()
    }
    entrance.task_homes = homes(project.tasks())
    entrance.path = [
        str(prefix / "bin"),
        *([str(launcher.parent)] if launcher and ":" not in str(launcher) else []),
    ]
    entrance.project_scripts = [str(project.root / s) for s in activation.scripts if not s.endswith((".bat", ".ps1"))]
    entrance.project_variables = {name: template(value) for name, value in activation.env.items()}
    libraries = [prefix / "lib"]
    entrance.guarded = {}
    if python:
        libraries += sorted((prefix / python.site_packages).glob("nvidia/*/lib"))
        entrance.guarded["PYTHONPATH"] = [str(prefix / python.site_packages), str(prefix / python.stdlib)]
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"):
        entrance.guarded[name] = [str(folder) for folder in libraries]
    entrance.notes = []
    entrance.cells = [name for name, environment in project.environments.items() if environment.axes]
    return entrance


def _launcher(store: Store) -> Path | None:
    """An `envlock` that ignores the Python variables of whatever environment calls it.

    Its folder goes on PATH, so it is never in the project, where a repository could add programs to it.
    """
    python, package = machine.installation()
    start = f"import sys; sys.path.append({os.path.dirname(package)!r}); from envlock.cli.fast import main; main()"
    launcher = f'#!/bin/sh\nexec {shlex.join([python, "-E", "-P", "-c", start])} "$@"\n'
    files = {"envlock": launcher, "pip": _NO_PIP, "pip3": _NO_PIP}
    inner = f"launchers/{key_of(os.fsencode(python), os.fsencode(package), length=10)}"
    if found := _with_files(store.path(inner), files):
        return found
    import platformdirs

    with inputs.watching_variables():
        own_cache = platformdirs.user_cache_path("envlock")
    return _with_files(own_cache / inner, files)


def _with_files(folder: Path, files: dict[str, str]) -> Path | None:
    with suppress(OSError):
        for name, text in files.items():
            if not os.access(folder / name, os.X_OK) or (folder / name).read_bytes() != os.fsencode(text):
                write_atomic(folder / name, os.fsencode(text), mode=0o755)
            inputs.digest(folder / name)
        return folder / "envlock"
    return None
