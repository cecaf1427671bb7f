"""git for a build: a repository made for its copy of the files, since the real one's settings can hold tokens."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from envlock.build.host_programs import lend
from envlock.build.place import Place
from envlock.inputs import machine
from envlock.inputs.git import repository_of
from envlock.inputs.history import SUBMODULE_MODE, History
from envlock.sources.git_commands import git
from envlock.sources.project_view import ProjectView

_CONFIG = """[core]
repositoryformatversion = 1
[extensions]
objectformat = {}
[submodule]
active = .
"""


def write_repository(history: History, copy: Path) -> None:
    """It borrows the real one's objects. A file that is clean there is clean here, even if the copy lacks it."""
    folder = copy / ".git"
    for name in ("objects/info", "refs/heads", "refs/tags"):
        (folder / name).mkdir(parents=True)
    is_sha256 = len(history.commit or history.index[7:].partition(" ")[0]) == 64
    (folder / "config").write_text(_CONFIG.format("sha256" if is_sha256 else "sha1"))
    _write(folder / "HEAD", f"ref: {history.branch}\n" if history.branch else f"{history.commit}\n")
    if history.branch and history.commit:
        _write(folder / history.branch, f"{history.commit}\n")
    _write(folder / "packed-refs", history.tags)
    if history.shallow:
        _write(folder / "shallow", history.shallow)
    _borrow_objects(history, folder / "objects")
    _write_index(history, copy)
    for path, inner in history.submodules.items():
        if (copy / path).is_dir():
            write_repository(inner, copy / path)


def write_whole_repository(project: ProjectView, copy: Path) -> None:
    """With objects of its own, for another machine."""
    repository = repository_of(project.top) if project.is_in_repository else None
    if repository:
        write_repository(History(repository), copy)
        for alternates in list(copy.glob("**/.git/objects/info/alternates")):
            git(alternates.parents[3], "repack", "-a", "-d", "--quiet")
            alternates.unlink()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def _borrow_objects(history: History, objects: Path) -> None:
    borrowed = _borrowed(history)
    for folder in set(history.object_folders) - set(borrowed):
        shutil.copytree(folder, objects, dirs_exist_ok=True, copy_function=shutil.copyfile)
    _write(objects / "info/alternates", "".join(f"{folder}\n" for folder in borrowed))


def _borrowed(history: History) -> list[str]:
    """Confined, root loses its power to read another user's folders, so those are copied."""
    if os.geteuid() != 0:
        return history.object_folders
    return [folder for folder in history.object_folders if os.stat(folder).st_uid == 0]


def _write_index(history: History, copy: Path) -> None:
    modified = set(history.modified)
    clean = [path for path, mode in history.tracked.items() if path not in modified and mode != SUBMODULE_MODE]
    for path, mode in history.tracked.items():
        if mode == SUBMODULE_MODE and (copy / path).parent.resolve() == (copy.resolve() / path).parent:
            (copy / path).mkdir(parents=True, exist_ok=True)
    git(copy, "update-index", "-z", "--index-info", stdin=history.index)
    git(copy, "update-index", "-z", "--assume-unchanged", "--stdin", stdin="\0".join([*clean, ""]))


def show_objects(place: Place, history: History) -> None:
    for folder in _borrowed(history):
        place.show(folder)
    for inner in history.submodules.values():
        show_objects(place, inner)


def lend_git(place: Place) -> None:
    """The host's, as pip would give. Its version is in no key; what it can tell a build is."""
    program = machine.program("git")
    if not program:
        return
    helpers = _exec_path(program)
    real = f"{helpers}/git"  # The one on PATH may be a script.
    lend(place, "git", real if os.path.isfile(real) else program)
    if os.path.isdir(helpers):
        place.show(helpers)
        place.export("GIT_EXEC_PATH", helpers)
    place.export("GIT_CONFIG_NOSYSTEM", "1")
    place.export("GIT_CEILING_DIRECTORIES", os.path.dirname(place.work.seen))


@cache
def _exec_path(program: str) -> str:
    return subprocess.run([program, "--exec-path"], capture_output=True, text=True, env={}).stdout.strip()
