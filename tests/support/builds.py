"""Helpers for tests of builds."""

import shutil
import zipfile
from pathlib import Path


def statuses(report):
    return {step["name"] + (f":{step['cell']}" if step["cell"] else ""): step["status"] for step in report["steps"]}


def built(report):
    return sorted(name for name, status in statuses(report).items() if status == "built")


def hashes(report):
    return {Path(output["path"]).name: output["sha256"] for output in report["outputs"]}


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def add_host_shell(channel):
    """Stand-ins for a step's own bash and coreutils. They run the host's, so they work only with no sandbox."""
    for package, programs in {"bash": ["bash"], "coreutils": ["cat", "cp", "ln", "mkdir"]}.items():
        channel.add(package, files={f"bin/{name}": f'#!/bin/sh\nexec {shutil.which(name)} "$@"' for name in programs})


def step(script, more=""):
    """A manifest whose one output is what one script makes."""
    return f"[steps.s]\nscript = '''{script}'''\n{more}\n[outputs.out]\nkind = 'files'\nsteps = ['s']\n"


def copying(source, body):
    """A manifest whose one output is a copy of a source."""
    copy = f"[steps.copy]\nsources = ['{source}']\nscript = 'cp -a {source}/. $OUT'\n"
    return f"{body}\n{copy}[outputs.out]\nkind = 'files'\nsteps = ['copy']\n"


def delivered(project, output="out"):
    top = project.folder / "dist" / output
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if path.is_file()}
