"""What a confined command may see, and running one."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Protocol

_HOST_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_GPU_DEVICES = ("nvidia*", "kfd", "dri", "dxg")
_SUPERVISOR = Path(__file__).with_name("supervisor.py")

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
        return command


def run(sandbox: Sandbox, jail: Jail, command: list[str], log: IO[bytes]) -> int:
    words = sandbox.wrap(jail, command)
    if sys.platform == "linux" and not sandbox.fixes_paths:
        words = [sys.executable, "-I", "-S", str(_SUPERVISOR), str(os.getpid()), *words]
    process = subprocess.Popen(
        words,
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
