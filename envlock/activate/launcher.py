"""The `envlock` and `pip` that an environment has on its PATH."""

import os
import shlex
from pathlib import Path

from envlock import inputs
from envlock.base.digest import key_of
from envlock.base.files import write_atomic
from envlock.base.settings import user_folder
from envlock.inputs import machine
from envlock.store.store import Store

_NO_PIP = """#!/bin/sh
echo 'error: this environment has no pip. To add a package, run: envlock add --pypi NAME' >&2
exit 1
"""


def write_launcher(store: Store) -> Path | None:
    """An `envlock` that ignores the Python variables of whatever environment calls it.

    Its folder goes on PATH, so it is never in the project, where a repository could add programs to it.
    """
    python, package = machine.installation()
    start = f"import sys; sys.path.append({os.path.dirname(package)!r}); from envlock.cli.fast import main; main()"
    launcher = f'#!/bin/sh\nexec {shlex.join([python, "-E", "-P", "-c", start])} "$@"\n'
    files = {"envlock": launcher, "pip": _NO_PIP, "pip3": _NO_PIP}
    inner = f"launchers/{key_of(os.fsencode(python), os.fsencode(package), length=10)}"
    in_store = _with_files(store.path(inner), files)
    if in_store:
        return in_store
    return _with_files(user_folder("cache") / inner, files)


def _with_files(folder: Path, files: dict[str, str]) -> Path | None:
    """The launcher in this folder, or None if the files cannot be put there."""
    try:
        for name, text in files.items():
            _ensure_program(folder / name, os.fsencode(text))
    except OSError:
        return None
    return folder / "envlock"


def _ensure_program(path: Path, content: bytes) -> None:
    if not os.access(path, os.X_OK) or path.read_bytes() != content:
        write_atomic(path, content, mode=0o755)
    inputs.digest(path)  # The stamp then notices if it is lost or changed.
