"""Asking git about the repository that a folder is in."""

import os

from envlock.inputs import machine
from envlock.inputs.files import digest, exists, is_file, listing, read, real_path
from envlock.inputs.record import Recording, fingerprint, of_path
from envlock.inputs.variables import passed_on, variable, variables_like

_LFS_FILTERS = ("git-lfs clean -- %f", "git-lfs filter-process")
_EMPTY = "ENVLOCK_EMPTY"  # Unlike -c, --config-env can set a key that holds an equals sign.


class Repository:
    """Its answers are git's. The files that git reads for them are recorded beside them."""

    def __init__(self, program: str, top: str) -> None:
        self._program = program
        self.top = top
        self._git_folder = ""
        self._common_folder = ""  # What all worktrees share.

    def ask(self, folder: str, *arguments: str, given: str = "") -> str | None:
        """What git prints, or None if it fails."""
        import subprocess  # The fast path asks git nothing while its record holds.

        # A hook that calls envlock leaves variables that would point git at the hook's repository.
        variables = {name: value for name, value in passed_on().items() if not name.startswith("GIT_")}
        variables |= variables_like("GIT_CONFIG", "") | {_EMPTY: ""}
        # Named outright, a repository can be read though another user owns it, so it must run nothing.
        repository = [f"--git-dir={self.top}/.git", f"--work-tree={self.top}", "-c", "core.fsmonitor="]
        done = subprocess.run(
            [self._program, *repository, *arguments],
            cwd=folder,
            env=variables,
            input=os.fsencode(given),
            capture_output=True,
        )
        return None if done.returncode else os.fsdecode(done.stdout)

    def open(self) -> bool:
        if is_file(f"{self.top}/.git"):  # That of a worktree or a submodule says where the rest is.
            digest(f"{self.top}/.git")
        exists(f"{self.top}/.git/HEAD")
        answer = self.ask(self.top, "rev-parse", "--git-dir", "--git-common-dir")
        if answer is None:
            return False
        self._git_folder, self._common_folder = (os.path.join(self.top, line) for line in answer.splitlines())
        return True

    def record_ignore_rules(self, folder: str) -> None:
        """All that decides which files under `folder` count, but for the .gitignore files there."""
        paths = _usual_config_files()
        paths += [f"{self._git_folder}/index", f"{self._common_folder}/info/exclude"]
        paths += self._configured_files()
        while len(folder) > len(self.top):
            folder = os.path.dirname(folder)
            paths.append(f"{folder}/.gitignore")
        for path in dict.fromkeys(paths):
            digest(path)

    def _configured_files(self) -> list[str]:
        """Those that git's settings come from, and the ignore files that they name."""
        paths = []
        fields = (self.ask(self.top, "config", "--list", "--show-origin", "-z") or "").split("\0")
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = setting.partition("\n")
            if origin.startswith("file:"):
                paths.append(os.path.join(self.top, origin.removeprefix("file:")))
            if key == "core.excludesfile":
                paths.append(os.path.join(self.top, os.path.expanduser(value)))
        return paths

    def record_index(self) -> None:
        digest(f"{self._git_folder}/index")

    def shallow_commits(self) -> str:
        path = f"{self._common_folder}/shallow"
        return read(path).decode() if is_file(path) else ""

    def object_folders(self) -> list[str]:
        """Its own, and those that it borrows from."""
        counts = self.ask(self.top, "-c", "core.quotePath=false", "count-objects", "--verbose") or ""
        borrowed = [line.removeprefix("alternate: ") for line in counts.splitlines() if line.startswith("alternate: ")]
        return [real_path(folder) for folder in (f"{self._common_folder}/objects", *borrowed)]

    def without_own_filters(self) -> list[str]:
        """Options that keep git from running a program that the repository's own settings name, git-lfs apart."""
        settings = self.ask(self.top, "config", "-z", "--show-scope", "--get-regexp", r"^filter\.") or ""
        fields = settings.split("\0")
        options = []
        for scope, setting in zip(fields[::2], fields[1::2], strict=False):
            key, _, value = setting.partition("\n")
            if scope in ("local", "worktree") and value not in _LFS_FILTERS:
                options += ["--config-env", f"{key}={_EMPTY}"]
        return options

    def record_refs(self) -> None:
        digest(f"{self._git_folder}/HEAD")
        for name in ("packed-refs", "shallow", "reftable/tables.list"):
            digest(f"{self._common_folder}/{name}")
        digest(f"{self._git_folder}/reftable/tables.list")
        # git replaces a ref by renaming, so a folder's signature stands for all the refs in it.
        waiting = [f"{self._common_folder}/refs/heads", f"{self._common_folder}/refs/tags"]
        for folder in waiting:
            waiting += [f"{folder}/{name}" for name, kind in listing(folder).items() if kind == "folder"]
            _refs_in(folder, True)


def _usual_config_files() -> list[str]:
    """They count even where they are missing, since one could be made."""
    home = variable("HOME") or ""
    config_home = variable("XDG_CONFIG_HOME") or f"{home}/.config"
    return [f"{home}/.gitconfig", f"{config_home}/git/config", f"{config_home}/git/ignore", "/etc/gitconfig"]


@of_path
def _refs_in(folder: str, follow: bool) -> bytes:
    with Recording(apart=True):
        return fingerprint([(name, digest(f"{folder}/{name}")) for name in listing(folder)])


def repository_of(folder: str) -> Repository | None:
    """None outside a repository, and where there is no git that can read it."""
    top = real_path(folder)
    while not exists(f"{top}/.git"):
        top, name = os.path.split(top)
        if not name:
            return None
    program = machine.program("git")
    if not program:
        return None
    repository = Repository(os.path.abspath(program), top)
    return repository if repository.open() else None
