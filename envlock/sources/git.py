"""Sources from git, pinned to a commit and to its content."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.inputs.history import SUBMODULE_MODE
from envlock.lockfile.model import PypiFile
from envlock.net.urls import is_folder, location_url
from envlock.sources.git_commands import get_commit, git
from envlock.sources.git_history import make_repository, store_history
from envlock.sources.git_lfs import holds_pointers, pointers_in, replace_pointers
from envlock.store.contents import add_tree, copy_content, files_of, tree_name, write_folder

MAX_SUBMODULE_DEPTH = 16

# Another address for a submodule's path, or "" to leave it empty. With None, all are left empty.
Submodules = dict[str, str] | None
_AS_RECORDED: Submodules = {}


class _Submodule(NamedTuple):
    path: str
    url: str  # As .gitmodules has it, so it may be relative.
    commit: str


class _Repository(NamedTuple):
    folder: Path
    url: str
    commit: str


def _check_out(
    context: Context, folder: Path, url: str, ref: str, submodules: Submodules, parents: tuple[str, ...] = ()
) -> list[_Repository]:
    """Gives this repository, then those within it. `parents` are the paths of the submodules on the way to it."""
    commit = get_commit(context, folder, url, ref)
    git(folder, "checkout", "--quiet", commit)
    repositories = [_Repository(folder, url, commit)]
    if submodules is None or not (folder / ".gitmodules").is_file():
        return repositories
    if len(parents) >= MAX_SUBMODULE_DEPTH:
        raise EnvlockError(f"{url} nests submodules past the limit of {MAX_SUBMODULE_DEPTH}")
    for submodule in _submodules_in(folder):
        paths = (*parents, submodule.path)
        replacement = submodules.get("/".join(paths))
        if replacement == "":
            continue
        address = context.client.credentials.learn(replacement or _recorded_url(submodule, url))
        repositories += _check_out(context, folder / submodule.path, address, submodule.commit, submodules, paths)
    return repositories


def _submodules_in(folder: Path) -> list[_Submodule]:
    """Those that both .gitmodules and the checkout have."""
    settings = {}
    for setting in git(folder, "config", "-z", "-f", ".gitmodules", "-l").split("\0"):
        key, _, value = setting.partition("\n")
        settings[key] = value
    urls = {}
    for key, path in settings.items():
        if key.endswith(".path"):
            urls[path] = settings.get(key.removesuffix(".path") + ".url", "")
    found = []
    for line in git(folder, "ls-files", "-z", "--stage").split("\0"):
        facts, _, path = line.partition("\t")
        if facts.startswith(SUBMODULE_MODE) and path in urls:
            _, commit, _ = facts.split()
            found.append(_Submodule(path, urls[path], commit))
    return found


def _recorded_url(submodule: _Submodule, parent_url: str) -> str:
    if submodule.url.startswith("."):
        url = urljoin(f"{parent_url}/", submodule.url)
    else:
        url = remote_url(submodule.url, Path("/"))
    if url.startswith("file:") and not parent_url.startswith("file:"):
        raise EnvlockError(f"the submodule {submodule.path} of {parent_url} points at a folder on this machine")
    return url


def remote_url(location: str, root: Path) -> str:
    if scp_style := re.fullmatch(r"([\w.-]+@[\w.-]+):(.*)", location):
        return f"ssh://{scp_style[1]}/{scp_style[2]}"
    if is_folder(location) or "://" not in location:
        return location_url(location, root)
    return location


class Snapshot(NamedTuple):
    commit: str
    content: str
    history: str


def snapshot(
    context: Context, url: str, ref: str, submodules: Submodules = _AS_RECORDED, lfs: bool = True, history: bool = True
) -> Snapshot:
    """Put a ref's files in the store, submodules included."""
    with context.store.scratch() as folder:
        repositories = _check_out(context, folder, url, ref, submodules)
        commit = repositories[0].commit
        if lfs:
            _get_lfs_data(context, repositories)
        content = _store_files(context, repositories[0])
        return Snapshot(commit, content, store_history(context, url, ref, commit) if history else "")


def _get_lfs_data(context: Context, repositories: list[_Repository]) -> bool:
    """Says whether there was any."""
    found = False
    for repository in repositories:
        if pointers := pointers_in(repository.folder):
            replace_pointers(context, repository.folder, repository.url, pointers)
            found = True
    return found


def _store_files(context: Context, top: _Repository) -> str:
    return add_tree(context.store, top.url, lambda writer: write_folder(writer, top.folder, _is_not_gits_own))


def _is_not_gits_own(path: str) -> bool:
    return path.rpartition("/")[2] != ".git"


class Checkout(msgspec.Struct, frozen=True):
    url: str
    commit: str
    content: str
    ref: str = ""
    submodules: Submodules = {}
    history: str = ""
    name: str = ""  # What `lock --update` knows it by.
    may_lack_lfs_data: bool = False  # It should have that data, but an earlier envlock may have pinned the pointers.

    def identity(self, context: Context) -> str:
        return f"{self.content} {self.history}" if self.history else self.content

    def fetch(self, context: Context) -> list[str]:
        trees = [tree for tree in (self.content, self.history) if tree]
        if missing := [tree for tree in trees if not obtain_content(context, tree)]:
            with context.store.scratch() as scratch:
                self._fetch_again(context, scratch, missing)
        if self.may_lack_lfs_data and holds_pointers(context.store, self.content):
            report.warn(f"{self.name} is locked with Git LFS pointers; {self._update} to get their data")
        return [tree_name(tree) for tree in trees]

    @property
    def _update(self) -> str:
        return f"run `envlock lock --update {self.name}`"

    def _fetch_again(self, context: Context, scratch: Path, missing: list[str]) -> None:
        ref, repositories = self._check_out(context, scratch)
        top = repositories[0]
        if self.content in missing:
            found = _store_files(context, top)  # What was locked may be the pointers.
            if found != self.content and _get_lfs_data(context, repositories):
                found = _store_files(context, top)
            if found != self.content:
                message = f"{self.url} at {self.commit} has other files than were locked"
                raise EnvlockError(f"{message}\n  expected {self.content}\n  found    {found}")
        if self.history in missing:
            found = store_history(context, self.url, ref, self.commit, self.history)
            if found != self.history:
                raise EnvlockError(
                    f"{self.url} has other tags or history for {self.commit} than were locked",
                    f"get it from a cache or a pack that has it, or {self._update}",
                )

    def _check_out(self, context: Context, scratch: Path) -> tuple[str, list[_Repository]]:
        """Gives the ref that served too. A tag is asked for first, since not every server gives a commit by its id."""
        moved = ""
        if self.ref.startswith("refs/tags/"):
            with suppress(EnvlockError):
                repositories = _check_out(context, scratch / "tag", self.url, self.ref, self.submodules)
                commit = repositories[0].commit
                if commit == self.commit:
                    return self.ref, repositories
                tag = self.ref.removeprefix("refs/tags/")
                moved = f"the tag {tag} of {self.url} has moved from {self.commit} to {commit}"
        try:
            repositories = _check_out(context, scratch / "commit", self.url, self.commit, self.submodules)
        except EnvlockError:
            if moved:
                raise EnvlockError(moved, "if that is right, run `envlock lock --update` with its name") from None
            raise
        if moved:
            report.warn(f"{moved}; the locked commit is used")
        return self.commit, repositories

    def folder(self, context: Context) -> Path:
        self.fetch(context)
        return files_of(context.store, self.content)

    def copy_to(self, context: Context, target: Path) -> None:
        self.fetch(context)
        copy_content(context.store, self.content, target)
        if self.history:
            make_repository(context.store, self.history, self.commit, target)


def dependency_checkout(file: PypiFile, root: Path) -> Checkout:
    """A pin with no history is older than envlock's knowledge of LFS."""
    url = remote_url(file.location, root)
    return Checkout(
        url, file.commit, file.content, history=file.history, name=file.name, may_lack_lfs_data=not file.history
    )
