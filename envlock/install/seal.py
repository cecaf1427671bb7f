"""Making an environment's folders read-only."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from envlock.base import workers
from envlock.install.spec import Python

_READ_ONLY = 0o555


def seal_folders(top: Path, folders: Iterable[str], python: Python | None) -> None:
    """Those below `top`, except where Python keeps bytecode."""
    folders = [folder for folder in folders if folder and not folder.endswith("__pycache__")]
    if python and python.is_python2:
        folders = [folder for folder in folders if not folder.startswith("lib/python2")]
    close = partial(os.chmod, mode=top.stat().st_mode & _READ_ONLY)
    workers.in_processes(close, [f"{top}/{folder}" for folder in folders])


def seal_top(prefix: Path) -> None:
    """A folder has to be writable to be renamed in, so a kill can leave it so."""
    mode = prefix.stat().st_mode
    if mode & 0o222:
        with suppress(OSError):  # It may be another user's.
            prefix.chmod(mode & _READ_ONLY)
