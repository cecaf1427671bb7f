"""How to enter an environment, and the stamp that keeps this for the next time.

The fast path imports this, so it uses only what the interpreter has built in.
"""

import marshal
import os
import sys
from _blake2 import blake2b

from envlock import __version__
from envlock.base import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STATE_FOLDER = ".envlock"
# What decides which store and which cell a name stands for.
_DECIDING_VARIABLES = (
    "ENVLOCK_STORE",
    "XDG_DATA_HOME",
    "HOME",
    "ENVLOCK_CONFIG",
    "CONDA_OVERRIDE_GLIBC",
    "CONDA_OVERRIDE_CUDA",
)

Template = list[tuple[str, str, str]]  # Text, then a variable's name and its default.


class Entrance:
    """All that entering needs. It holds no value from any caller's variables."""

    name: str
    root: str
    prefix: str
    variables: dict[str, str]
    path: list[str]
    package_scripts: list[str]
    project_scripts: list[str]
    project_variables: dict[str, Template]
    guarded: dict[str, list[str]]  # Search paths, and the folders whose content they must not hide.
    notes: list[str]
    tasks: "dict[str, dict[str, Any]]"
    task_homes: dict[str, list[str]]  # Where each of the project's tasks may run.


def fingerprint(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()


def fingerprint_of(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return fingerprint(file.read())
    except (FileNotFoundError, PermissionError):
        return b""
    except IsADirectoryError:
        return fingerprint(b"/".join(sorted(os.listdir(os.fsencode(path)))))


def is_unchanged(watched: dict[str, bytes]) -> bool:
    return all(fingerprint_of(path) == expected for path, expected in watched.items())


def context(manifest: str) -> list[str]:
    store = os.environ.get("ENVLOCK_STORE", "/")
    return [
        __version__,
        sys.executable,
        manifest,
        host.subdir(),
        host.glibc(),
        "" if store.startswith("/") else os.getcwd(),
        *(os.environ.get(name, "\0") for name in _DECIDING_VARIABLES),
    ]


def _stamp_path(manifest: str, asked: str) -> str:
    return f"{os.path.dirname(manifest)}/{STATE_FOLDER}/stamps/{asked or '@'}"


def stamp(
    manifest: str, asked: str, entrance: Entrance, watched: dict[str, bytes], checked: bool, settled: bool
) -> tuple[str, bytes]:
    """The stamp's path and content. Files are watched by content, which no clock can fool."""
    boot = "" if settled else host.boot()
    return _stamp_path(manifest, asked), marshal.dumps((context(manifest), watched, checked, boot, vars(entrance)))


def stamped(manifest: str, asked: str, frozen: bool) -> Entrance | None:
    """The entrance from last time, if nothing that it depends on has changed."""
    if "/" in asked:
        return None
    try:
        with open(_stamp_path(manifest, asked), "rb", buffering=0) as file:
            before, watched, checked, boot, fields = marshal.loads(file.read())
        if before != context(manifest) or not (checked or frozen) or (boot and boot != host.boot()):
            return None
        if not is_unchanged(watched):
            return None
        entrance = Entrance()
        vars(entrance).update(fields)
        link = f"{entrance.root}/{STATE_FOLDER}/envs/{entrance.name}"
        os.stat(f"{link}/{STATE_FOLDER}/record")
        os.stat(entrance.variables["ENVLOCK_EXE"])
        return entrance if os.readlink(link) == entrance.prefix else None
    except (OSError, ValueError, EOFError, TypeError):
        return None


def touch_lease(entrance: Entrance, unseen: bool = False) -> None:
    """Tell gc on other hosts that this is in use. `unseen`: no process here will show it either."""
    path = f"{entrance.prefix}/{STATE_FOLDER}/used/{host.name()}{'+hook' if unseen else ''}"
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644))
    except OSError:
        return
