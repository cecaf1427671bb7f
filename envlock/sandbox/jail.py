"""What a confined command may see, and running one."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from envlock.sandbox.restrict import Rules

_HOST_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_GPU_DEVICES = ("nvidia*", "kfd", "dri", "dxg")
# The supervisor has the command's folder and variables, so its Python is isolated, and is told where envlock is.
_SUPERVISOR = "import sys; sys.path.append(sys.argv.pop(1)); from envlock.sandbox.supervisor import main; main()"
_IMPORT_FOLDER = str(Path(__file__).parents[2])

_running: set[int] = set()  # Process groups.


class Jail(NamedTuple):
    """Folders are keyed by where the command sees them. Without fixed paths, that is where they are."""

    folder: str
    variables: dict[str, str]
    readable: dict[str, str]
    writable: dict[str, str]
    tools: str = ""  # A folder that stands in for /usr/bin.
    host: bool = False  # Show the host's programs and libraries too.
    gpu: bool = False

    def host_folders(self) -> tuple[str, ...]:
        return _HOST_FOLDERS if self.host else ()

    def gpu_devices(self) -> list[str]:
        if not self.gpu:
            return []
        return [str(path) for pattern in _GPU_DEVICES for path in Path("/dev").glob(pattern)]


class Sandbox(Protocol):
    level: str  # Its name, in settings and in a step's result.
    fixes_paths: bool  # It can show a folder at another path.

    def wrap(self, jail: Jail, command: list[str]) -> list[str]: ...


class Unconfined:
    level = "none"
    fixes_paths = False

    def wrap(self, jail: Jail, command: list[str]) -> list[str]:
        return supervised(command) if sys.platform == "linux" else command


def supervised(command: list[str], rules: Rules | None = None) -> list[str]:
    """This process must be the one that starts it."""
    python = [sys.executable, "-I", "-S", "-B"]
    return [*python, "-c", _SUPERVISOR, _IMPORT_FOLDER, json.dumps([os.getpid(), rules]), *command]


def run(sandbox: Sandbox, jail: Jail, command: list[str], log: IO[bytes]) -> int:
    process = subprocess.Popen(
        sandbox.wrap(jail, command),
        cwd="/" if sandbox.fixes_paths else jail.folder,
        env=jail.variables,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
        umask=0o022,
    )
    _running.add(process.pid)
    try:
        return process.wait()
    finally:
        _running.discard(process.pid)
        _end(process.pid)  # What it left in the background must not go on writing.


def end_all() -> None:
    for group in list(_running):
        _end(group)


def _end(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGTERM if sys.platform == "linux" else signal.SIGKILL)  # Its leader ends the rest.
