"""Making another tool's pins fit to start from."""

from msgspec.structs import replace

from envlock.base import report
from envlock.context import Context
from envlock.interop.pixi_lock import read_pixi_lock
from envlock.lockfile.model import Lock, Pins, PypiFile
from envlock.project.model import Project
from envlock.sources.git import remote_url, snapshot


def pins_of_pixi_lock(context: Context, project: Project) -> Lock:
    lock = with_git_contents(context, project, read_pixi_lock(project.root / "pixi.lock", project))
    report.note("keeping the pins of pixi.lock")
    return lock


def with_git_contents(context: Context, project: Project, lock: Lock) -> Lock:
    """Other tools pin a git dependency by commit alone. envlock also pins its content."""
    for target, pins in lock.targets.items():
        pypi = tuple(_with_content(context, project, pins, file) for file in pins.pypi)
        lock.targets[target] = replace(pins, pypi=pypi)
    return lock


def _with_content(context: Context, project: Project, pins: Pins, file: PypiFile) -> PypiFile:
    if file.kind != "git" or file.content:
        return file
    lfs = pins.request.pypi_rules.options_for(file.name).lfs
    _, content, history = snapshot(context, remote_url(file.location, project.root), file.commit, lfs=lfs)
    return replace(file, content=content, history=history)
