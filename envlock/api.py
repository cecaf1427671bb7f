"""envlock for Python programs. The command line calls these same functions.

Failures raise `EnvlockError`. Nothing is printed unless a listener is set with `listen`.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envlock.base.errors import EnvlockError
from envlock.base.report import Listener, listen
from envlock.workspace.workspace import Mode, Workspace

if TYPE_CHECKING:
    from envlock.workspace.build_report import BuildReport

__all__ = ["EnvlockError", "Listener", "Workspace", "build", "listen", "load", "lock", "realise"]


def load(folder: str | os.PathLike[str] = ".", *, offline: bool = False) -> Workspace:
    """The project in or above `folder`. Use it in a `with` block, which holds its objects from gc."""
    return Workspace(folder, offline=offline)


def lock(workspace: Workspace, update: Collection[str] | None = None) -> bool:
    """Bring the lock up to date, and say whether it changed. `update` names packages to move; empty is all."""
    return workspace.lock(update)


def realise(workspace: Workspace, environment: str | None = None, mode: Mode = "update") -> Path:
    """Make an environment, and give its folder. `mode` can also be "locked" or "frozen"."""
    from envlock.workspace.install import prepare

    return Path(prepare(workspace, environment, mode).prefix)


def build(
    workspace: Workspace,
    outputs: Sequence[str] = (),
    mode: Mode = "update",
    check: bool = False,
    scheduler: str | None = None,
    environments: Sequence[str] = (),
    platforms: Sequence[str] = (),
) -> "BuildReport":
    """Run the steps and fill dist/. The report has `steps`, `checks` and `outputs`, as `build --json` has."""
    from envlock.workspace import build

    return build.build(workspace, outputs, mode, check, scheduler, environments, platforms)
