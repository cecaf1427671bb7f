"""What a lock says, without resolving or installing."""

import os
from pathlib import Path

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError, some
from envlock.base.files import read_text
from envlock.lockfile.model import Lock
from envlock.project.model import LockTarget
from envlock.workspace.select_environment import platform_here, select_name
from envlock.workspace.workspace import Workspace


class Package(msgspec.Struct):
    name: str
    version: str
    build: str | None
    kind: str
    sha256: str | None
    source: str


class CellPins(msgspec.Struct):
    name: str
    platform: str
    python: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    rocm: str | None = None


def target_for(workspace: Workspace, environment: str | None, platform: str | None) -> LockTarget:
    """As for entering, but any platform will do."""
    project = workspace.project
    name = select_name(project, environment)
    if name not in (environment, "default"):
        report.note(f"using {name}")
    platforms = project.environments[name].requests
    if platform and platform not in platforms:
        raise EnvlockError(f"{name} is not for {platform}", f"it is for {some(platforms)}")
    return LockTarget(name, platform or platform_here(project, name) or next(iter(platforms)))


def packages(workspace: Workspace, environment: str | None = None, platform: str | None = None) -> list[Package]:
    target = target_for(workspace, environment, platform)
    pins = workspace.pins(target)
    if pins.request != workspace.project.requests()[target]:
        report.warn("the manifest has changed since this was locked; run `envlock lock`")
    rows = [Package(f.name, f.version, f.build, "conda", f.sha256, f.channel) for f in pins.conda]
    rows += [Package(f.name, f.version, None, "pypi", f.sha256, f.location) for f in pins.pypi if f.kind != "conda"]
    return sorted(rows, key=lambda row: row.name)


def cells(workspace: Workspace) -> list[CellPins]:
    locked = workspace.read_lock().targets if workspace.lock_text is not None else {}
    rows = []
    for target in (LockTarget(e.name, p) for e in workspace.project.environments.values() for p in e.requests):
        pinned = {file.name: file.version for file in locked[target].conda} if target in locked else {}
        cuda = pinned.get("cudatoolkit") or pinned.get("cuda-version")
        rows.append(
            CellPins(
                target.environment,
                target.platform,
                pinned.get("python"),
                cuda,
                pinned.get("cudnn"),
                pinned.get("hip-runtime-amd"),
            )
        )
    return rows


def lock_at(workspace: Workspace, revision: str) -> Lock:
    """The lock as a git revision has it, or the lock in another file."""
    from envlock.lockfile.read import parse_lock
    from envlock.sources.git import GitError, git

    path = workspace.project.lock_path.resolve()
    if os.path.isfile(revision):
        return parse_lock(read_text(Path(revision)), revision)
    try:
        commit = git(path.parent, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except GitError:
        raise EnvlockError(
            f"cannot read {revision}: git has no such revision here", "give a git revision or a lock's path"
        ) from None
    old = Lock()
    if git(path.parent, "ls-tree", commit, "--", path.name):
        old = parse_lock(git(path.parent, "show", f"{commit}:./{path.name}"), f"{revision}:{path.name}")
    return old
