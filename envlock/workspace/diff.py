"""`diff`."""

import os
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.lockfile.model import Lock
from envlock.lockfile.read import parse_lock
from envlock.sources.git_commands import GitError, git
from envlock.workspace.workspace import Workspace


def lock_at(workspace: Workspace, revision: str) -> Lock:
    """The lock as a git revision has it, or the lock in another file."""
    if os.path.isfile(revision):
        return parse_lock(read_text(Path(revision)), revision)
    path = workspace.project.lock_path.resolve()
    try:
        commit = git(path.parent, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except GitError:
        hint = "give a git revision or a lock's path"
        raise EnvlockError(f"cannot read {revision}: git has no such revision here", hint) from None
    if not git(path.parent, "ls-tree", commit, "--", path.name):
        return Lock()
    text = git(path.parent, "show", f"{commit}:./{path.name}")
    return parse_lock(text, f"{revision}:{path.name}")
