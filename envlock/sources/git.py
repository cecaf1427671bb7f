"""Sources from git, pinned to a commit and to its content."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import msgspec

from envlock import inputs
from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.inputs.git import history_says
from envlock.net.secret import hidden
from envlock.net.urls import is_folder, location_url, with_variable_mirrors, without_secrets
from envlock.store.contents import add_tree, copy_content, files_of, tree_name, write_folder
from envlock.store.memos import asked
from envlock.store.store import Store

MAX_SUBMODULE_DEPTH = 16
# The user's own settings must not change the bytes of a checkout, or run anything.
_NEUTRAL_SETTINGS = (
    "core.autocrlf=false",
    "core.eol=lf",
    "core.symlinks=true",
    "core.hooksPath=/dev/null",
    "core.attributesFile=/dev/null",
    "filter.lfs.required=false",
    "filter.lfs.process=",
    "filter.lfs.smudge=",
)
# A hook that calls envlock leaves these, and they would point git at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SUBMODULE_MODE = "160000"
_UNTAGGED_VERSION = "0.1.dev0"

# Another address for a submodule's path, or "" to leave it empty. With None, all are left empty.
Submodules = dict[str, str] | None
_AS_RECORDED: Submodules = {}


class GitError(EnvlockError):
    pass


def git(folder: Path, *arguments: str, variables: dict[str, str] | None = None) -> str:
    environment = {name: value for name, value in inputs.passed_on().items() if name not in _HOOK_VARIABLES}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    environment |= variables or {}
    settings = []
    for setting in _NEUTRAL_SETTINGS:
        settings += ["-c", setting]
    try:
        done = subprocess.run(
            ["git", *settings, *arguments], cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL
        )
    except FileNotFoundError:
        raise EnvlockError("git is needed for this, and is not on PATH", "install git") from None
    if done.returncode:
        raise GitError(hidden(without_secrets(done.stderr.decode(errors="replace").strip())))
    return os.fsdecode(done.stdout)


def _fetch(context: Context, folder: Path, url: str, option: str, refspec: str) -> None:
    """From the first of the URL and its mirrors that has it."""
    failure = GitError("envlock is offline, and the store does not have it")
    for mirror in with_variable_mirrors([url]):
        for address in context.client.addresses(mirror):
            if context.client.offline and not address.startswith("file:"):
                continue
            try:
                _fetch_from(context, folder, address, option, refspec)
                return
            except GitError as error:
                failure = error
    raise failure


def _fetch_from(context: Context, folder: Path, address: str, option: str, refspec: str) -> None:
    settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(context.settings.network.timeout)}
    if address.startswith("http"):
        address, headers = context.client.credentials.request(address)
        for name, value in headers.items():  # They are secrets, for this address only.
            settings[f"http.{address}.extraHeader"] = f"{name}: {value}"
            settings["http.followRedirects"] = "false"
    git(folder, "fetch", "--quiet", option, "--", address, refspec, variables=_as_variables(settings))


def _as_variables(settings: dict[str, str]) -> dict[str, str]:
    """Given so, a secret shows in no process list."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def _get_commit(context: Context, folder: Path, url: str, ref: str, history: bool = False) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=")
    if ref.startswith("-") or ":" in ref:
        raise EnvlockError(f"{ref!r} is not a git branch, tag or commit")
    try:
        try:
            _fetch(context, folder, url, "--tags" if history else "--depth=1", ref or "HEAD")
            ref = "FETCH_HEAD"
        except GitError:
            # A short id cannot be asked for, and some servers give only the tips of refs.
            if not re.fullmatch(r"[0-9a-f]{4,64}", ref):
                raise
            _fetch(context, folder, url, "--tags", "+refs/heads/*:refs/remotes/origin/*")
        return git(folder, "rev-parse", "--verify", f"{ref}^{{commit}}").strip()
    except GitError as error:
        raise EnvlockError(f"cannot get {ref or 'HEAD'} from {url}: {error.message}") from None


class _Submodule(NamedTuple):
    path: str
    url: str  # As .gitmodules has it, so it may be relative.
    commit: str


def _check_out(
    context: Context, folder: Path, url: str, ref: str, submodules: Submodules, parents: tuple[str, ...] = ()
) -> str:
    """Gives the commit. `parents` are the paths of the submodules on the way to this repository."""
    commit = _get_commit(context, folder, url, ref)
    git(folder, "checkout", "--quiet", commit)
    if submodules is None or not (folder / ".gitmodules").is_file():
        return commit
    if len(parents) >= MAX_SUBMODULE_DEPTH:
        raise EnvlockError(f"{url} nests submodules past the limit of {MAX_SUBMODULE_DEPTH}")
    for submodule in _submodules_in(folder):
        paths = (*parents, submodule.path)
        replacement = submodules.get("/".join(paths))
        if replacement == "":
            continue
        address = context.client.credentials.learn(replacement or _recorded_url(submodule, url))
        _check_out(context, folder / submodule.path, address, submodule.commit, submodules, paths)
    return commit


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
        if facts.startswith(_SUBMODULE_MODE) and path in urls:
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


def snapshot(context: Context, url: str, ref: str, submodules: Submodules = _AS_RECORDED) -> tuple[str, str]:
    """Put a ref's files in the store, submodules included. Gives its commit and content."""
    with context.store.scratch() as folder:
        commit = _check_out(context, folder, url, ref, submodules)
        return commit, add_tree(context.store, url, lambda writer: write_folder(writer, folder, _is_not_gits_own))


def _is_not_gits_own(path: str) -> bool:
    return path.rpartition("/")[2] != ".git"


def described_version(store: Store, folder: Path, commit: str = "HEAD") -> str:
    """The version that a backend would work out from tags, had it the history."""
    described = asked(store, history_says, str(folder), "describe", "--tags", "--long", "--match=*[0-9]*", commit)
    if described is None:
        return _UNTAGGED_VERSION
    tag, distance, short_commit = described.rsplit("-", 2)
    released = re.search(r"\d+(\.\d+)*((a|b|rc)\d+)?", tag)
    if not released:
        return _UNTAGGED_VERSION
    if distance == "0":
        return released[0]
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), released[0])
    return f"{following}.dev{distance}+{short_commit.strip()[:8]}"


class Checkout(msgspec.Struct, frozen=True):
    url: str
    commit: str
    content: str
    ref: str = ""
    submodules: Submodules = {}

    def identity(self, context: Context) -> str:
        return self.content

    def fetch(self, context: Context) -> list[str]:
        if not obtain_content(context, self.content):
            found = self._snapshot(context)
            if found != self.content:
                message = f"{self.url} at {self.commit} has other files than were locked"
                raise EnvlockError(f"{message}\n  expected {self.content}\n  found    {found}")
        return [tree_name(self.content)]

    def _snapshot(self, context: Context) -> str:
        """Gives the content. A tag is asked for first, since not every server gives a commit by its id."""
        moved = ""
        if self.ref.startswith("refs/tags/"):
            with suppress(EnvlockError):
                commit, content = snapshot(context, self.url, self.ref, self.submodules)
                if commit == self.commit:
                    return content
                tag = self.ref.removeprefix("refs/tags/")
                moved = f"the tag {tag} of {self.url} has moved from {self.commit} to {commit}"
        try:
            _, content = snapshot(context, self.url, self.commit, self.submodules)
        except EnvlockError:
            if moved:
                raise EnvlockError(moved, "if that is right, run `envlock lock --update` with its name") from None
            raise
        if moved:
            report.warn(f"{moved}; the locked commit is used")
        return content

    def folder(self, context: Context) -> Path:
        self.fetch(context)
        return files_of(context.store, self.content)

    def copy_to(self, context: Context, target: Path) -> None:
        self.fetch(context)
        copy_content(context.store, self.content, target)

    def version(self, context: Context) -> str:
        with context.store.scratch() as folder:
            commit = _get_commit(context, folder, self.url, self.commit, history=True)
            return described_version(context.store, folder, commit)
