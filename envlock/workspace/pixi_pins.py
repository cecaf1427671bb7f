"""The first lock of a pixi project."""

from envlock.base import report
from envlock.context import Context
from envlock.interop.pixi_lock import read_pixi_lock
from envlock.lockfile.model import Lock
from envlock.project.model import Project
from envlock.workspace.resolve import with_git_contents


def pins_of_pixi_lock(context: Context, project: Project) -> Lock:
    lock = with_git_contents(context, project, read_pixi_lock(project.root / "pixi.lock", project))
    report.note("keeping the pins of pixi.lock")
    return lock
