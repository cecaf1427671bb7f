"""Running one command in many environments."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from fnmatch import fnmatchcase
from typing import IO, TextIO

import msgspec

from envlock.base import host, workers
from envlock.base.errors import EnvlockError
from envlock.cli.output import say
from envlock.cli.tables import GridCell, show_grid
from envlock.project.model import Project
from envlock.workspace.install import prepare
from envlock.workspace.select_environment import platform_here
from envlock.workspace.workspace import Mode, Workspace

_printing = threading.Lock()


class Verdict(msgspec.Struct, frozen=True):
    passed: bool
    text: str


def run_in_all(workspace: Workspace, pattern: str, command: list[str], mode: Mode, jobs: int | None) -> int:
    project = workspace.project
    names = _environments_for(project, pattern, command[0])
    workspace.ensure_lock(mode, entering=True)
    launchers = _install_each(workspace, names, mode)
    flags = ["--frozen", "--offline"] if workspace.context.client.offline else ["--frozen"]
    verdicts = {name: Verdict(False, "FAIL (not installed)") for name in names}

    def run(name: str) -> None:
        verdicts[name] = _run_one(name, [launchers[name], "run", *flags, "-e", name, "--", *command])

    workers.in_threads(run, launchers, jobs or max(host.cores(), 2))
    show_grid([GridCell(name, project.environments[name].axes, verdicts[name].text) for name in names])
    return 0 if all(verdict.passed for verdict in verdicts.values()) else 1


def _environments_for(project: Project, pattern: str, program: str) -> list[str]:
    """Those that match and are for this machine. A task runs only in those that have it."""
    names = [name for name in project.environments if fnmatchcase(name, pattern) and platform_here(project, name)]
    if not names:
        raise project.unknown(pattern)
    with_task = [name for name in names if program in project.environments[name].tasks_on_any_platform()]
    return with_task or names


def _install_each(workspace: Workspace, names: list[str], mode: Mode) -> dict[str, str]:
    """The launcher of each environment that could be installed."""
    launchers = {}
    for name in names:
        try:
            launchers[name] = prepare(workspace, name, mode).variables["ENVLOCK_EXE"]
        except EnvlockError as error:
            say(f"error: {name}: {error}")
    return launchers


def _run_one(name: str, words: list[str]) -> Verdict:
    """Its output is held and shown whole, so that none is mixed with another's."""
    started = time.monotonic()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        outcome = f"FAIL ({status})" if status else "pass"
        verdict = Verdict(status == 0, f"{outcome} {time.monotonic() - started:.1f} s")
        with _printing:
            say(f"==> {name}: {verdict.text}")
            _replay(err, sys.stderr)
            _replay(out, sys.stdout)
    return verdict


def _replay(held: IO[bytes], stream: TextIO) -> None:
    held.seek(0)
    shutil.copyfileobj(held, stream.buffer)
    stream.flush()
