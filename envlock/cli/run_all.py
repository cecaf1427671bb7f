"""Running one command in many environments."""

import subprocess
import sys
import tempfile
import threading
import time
from fnmatch import fnmatchcase

from envlock.base import host, workers
from envlock.base.errors import EnvlockError
from envlock.cli.output import say, show_grid
from envlock.workspace.install import prepare
from envlock.workspace.select_environment import platform_here
from envlock.workspace.workspace import Mode, Workspace


def run_in_all(workspace: Workspace, pattern: str, command: list[str], mode: Mode, jobs: int | None) -> int:
    project = workspace.project
    names = [name for name in project.environments if fnmatchcase(name, pattern) and platform_here(project, name)]
    having = [name for name in names if any(command[0] in tasks for tasks in project.environments[name].tasks.values())]
    if not (names := having or names):
        raise project.unknown(pattern)
    workspace.ensure_lock(mode, entering=True)
    verdicts, programs = {}, {}
    for name in names:
        try:
            programs[name] = prepare(workspace, name, mode).variables["ENVLOCK_EXE"]
        except EnvlockError as error:
            say(f"error: {name}: {error}")
            verdicts[name] = "FAIL (not installed)"
    printing = threading.Lock()

    def run(name: str) -> None:
        started = time.monotonic()
        words = [
            programs[name],
            "run",
            "--frozen",
            *["--offline"] * workspace.context.client.offline,
            "-e",
            name,
            "--",
            *command,
        ]
        # Each cell's output is held and shown whole, so that none is mixed with another's.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            verdicts[name] = f"{f'FAIL ({status})' if status else 'pass'} {time.monotonic() - started:.1f} s"
            with printing:
                say(f"==> {name}: {verdicts[name]}")
                for file, stream in ((err, sys.stderr), (out, sys.stdout)):
                    file.seek(0)
                    stream.buffer.writelines(iter(lambda file=file: file.read(1 << 16), b""))  # type: ignore[misc]
                    stream.flush()

    workers.in_threads(run, programs, jobs or max(host.cores(), 2))
    show_grid([(name, project.environments[name].axes, verdicts[name]) for name in names])
    return int(any(verdict.startswith("FAIL") for verdict in verdicts.values()))
