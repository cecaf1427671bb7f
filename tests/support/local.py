"""Projects of the user's own that build in a moment: a tiny real Python, and a backend that a project scripts."""

import json
import sys
from pathlib import Path

from tests.support.channel import Link

MINOR = f"{sys.version_info.major}.{sys.version_info.minor}"

# It runs the project's `make.py`, which can set `version` and `needs`, fill `files`, and write products.
BACKEND = """
import os, subprocess, tomllib, zipfile

def described():
    tag = subprocess.run(["git", "describe", "--tags", "--abbrev=0"], capture_output=True, text=True).stdout
    return tag.strip().removeprefix("v") or "0"

def build_wheel(folder, config_settings=None, metadata_directory=None, editable=False):
    project = tomllib.load(open("pyproject.toml", "rb"))["project"]
    name = project["name"]
    version = project.get("version") or (described() if os.path.exists("from-git") else "0")
    facts = {"version": version, "needs": project.get("dependencies", []), "files": {}}
    facts["settings"] = config_settings
    exec(open("make.py").read(), facts)
    info = f"{name}-{facts['version']}.dist-info"
    files = facts["files"] | ({f"{name}.pth": os.getcwd()} if editable else {})
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {facts['version']}\\n"
    files[f"{info}/METADATA"] += "".join(f"Requires-Dist: {each}\\n" for each in facts["needs"])
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nTag: py3-none-any\\n"
    with zipfile.ZipFile(f"{folder}/made.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return "made.whl"

def build_editable(folder, config_settings=None, metadata_directory=None):
    return build_wheel(folder, config_settings, editable=True)
"""


def add_own_python(project, channel, index):
    """The tests' own Python, as a package of three files. A sandbox would hide the rest of it, so there is none."""
    program = Path(sys.executable).resolve()
    files = {f"bin/python{MINOR}": program.read_bytes(), "bin/python": Link(f"python{MINOR}")}
    channel.add("python", f"{MINOR}.0", files=files | {"pyvenv.cfg": f"home = {program.parent}\n"})
    index.add_backend(code=BACKEND), index.add("scm")
    project.variables["ENVLOCK_SANDBOX"] = "none"


def local_project(project, name, make="", dynamic=(), **files):
    table = {"name": name, "dynamic": list(dynamic)} | ({} if "version" in dynamic else {"version": "1.0"})
    text = "[build-system]\nrequires = ['backend', 'scm']\nbuild-backend = 'backend'\n[project]\n"
    project.file(f"{name}/pyproject.toml", text + "".join(f"{key} = {json.dumps(v)}\n" for key, v in table.items()))
    project.file(f"{name}/make.py", make)
    if "version" in dynamic and "version" not in make:
        project.file(f"{name}/from-git", "")
    for path, content in files.items():
        project.file(f"{name}/{path}", content)


def value(project, expression, *arguments, **more):
    module = expression.partition(".")[0]
    return project.out("run", *arguments, "python", "-c", f"import {module}; print({expression})", **more)


def takes_the_fast_path(project, *arguments):
    return " click\n" not in project.run("run", *arguments, "true", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
