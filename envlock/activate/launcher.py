"""The `envlock` and `pip` that an environment has on its PATH."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from envlock import inputs
from envlock.base.digest import key_of
from envlock.base.files import write_atomic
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
