"""Sources from git, pinned to a commit and to its content."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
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
_NEUTRAL = ("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.hooksPath=/dev/null")
_NEUTRAL_TOO = (
    "core.attributesFile=/dev/null",
    "filter.lfs.required=false",
    "filter.lfs.process=",
    "filter.lfs.smudge=",
)
# Another address for a submodule's path, or "" to leave it empty. With None, all are left empty.
Submodules = dict[str, str] | None
_AS_RECORDED: Submodules = {}


def git(folder: Path, *arguments: str, variables: dict[str, str] | None = None) -> str:
    # A hook that calls envlock leaves variables that would point git at the hook's repository.
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    environment = {name: value for name, value in inputs.passed_on().items() if name not in local}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", **(variables or {})}
    settings = [word for setting in (*_NEUTRAL, *_NEUTRAL_TOO) for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", *settings, *arguments], cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL
        )
    except FileNotFoundError:
        raise EnvlockError("git is needed for this, and is not on PATH", "install git") from None
    if done.returncode:
        raise GitError(hidden(without_secrets(done.stderr.decode(errors="replace").strip())))
    return os.fsdecode(done.stdout)


class GitError(EnvlockError):
    pass


def _fetch(context: Context, folder: Path, url: str, *arguments: str) -> None:
    failure = GitError("envlock is offline, and the store does not have it")
    for address in (each for one in with_variable_mirrors([url]) for each in context.client.addresses(one)):
        if context.client.offline and not address.startswith("file:"):
            continue
        target, headers = context.client.credentials.request(address) if address.startswith("http") else (address, {})
        # Given as variables and for this address only, a secret shows in no process list.
        settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(context.settings.network.timeout)}
        settings |= {f"http.{target}.extraHeader": f"{name}: {value}" for name, value in headers.items()}
        settings |= {"http.followRedirects": "false"} if headers else {}
        variables = {"GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        try:
            git(folder, "fetch", "--quiet", *arguments[:-1], "--", target, arguments[-1], variables=variables)
            return
        except GitError as error:
            failure = error
    raise failure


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


def _check_out(context: Context, folder: Path, url: str, ref: str, submodules: Submodules, below: str = "") -> str:
    commit = _get_commit(context, folder, url, ref)
    git(folder, "checkout", "--quiet", commit)
    if submodules is None or not (folder / ".gitmodules").is_file():
        return commit
    if below.count("\0") >= MAX_SUBMODULE_DEPTH:
        raise EnvlockError(f"{url} nests submodules past the limit of {MAX_SUBMODULE_DEPTH}")
    settings = dict(s.partition("\n")[::2] for s in git(folder, "config", "-z", "-f", ".gitmodules", "-l").split("\0"))
    urls = {path: settings.get(f"{key[:-5]}.url", "") for key, path in settings.items() if key.endswith(".path")}
    for line in git(folder, "ls-files", "-z", "--stage").split("\0"):
        facts, _, path = line.partition("\t")
        if not facts.startswith("160000") or path not in urls:
            continue
        wanted = facts.split()[1]
        if (other := submodules.get(below.replace("\0", "/") + path)) == "":
            continue
        inner = urljoin(f"{url}/", urls[path]) if urls[path].startswith(".") else remote_url(urls[path], Path("/"))
        if not other and inner.startswith("file:") and not url.startswith("file:"):
            raise EnvlockError(f"the submodule {path} of {url} points at a folder on this machine")
        _check_out(
            context,
            folder / path,
            context.client.credentials.learn(other or inner),
            wanted,
            submodules,
            f"{below}{path}\0",
        )
    return commit


def remote_url(location: str, root: Path) -> str:
    if match := re.fullmatch(r"([\w.-]+@[\w.-]+):(.*)", location):
        return f"ssh://{match[1]}/{match[2]}"
    return location_url(location, root) if is_folder(location) or "://" not in location else location


def snapshot(context: Context, url: str, ref: str, submodules: Submodules = _AS_RECORDED) -> tuple[str, str]:
    """Put a ref's files in the store, submodules included. Gives its commit and content."""
    with context.store.scratch() as folder:
        commit = _check_out(context, folder, url, ref, submodules)
        keep = lambda path: path.rpartition("/")[2] != ".git"  # noqa: E731
        return commit, add_tree(context.store, url, lambda writer: write_folder(writer, folder, keep))


def described_version(store: Store, folder: Path, commit: str = "HEAD") -> str:
    """The version that a backend would work out from tags, had it the history."""
    described = asked(store, history_says, str(folder), "describe", "--tags", "--long", "--match=*[0-9]*", commit)
    if described is None:
        return "0.1.dev0"
    tag, distance, short = described.rsplit("-", 2)
    if not (found := re.search(r"\d+(\.\d+)*((a|b|rc)\d+)?", tag)):
        return "0.1.dev0"
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), found[0])
    return found[0] if distance == "0" else f"{following}.dev{distance}+{short.strip()[:8]}"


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
        moved = ""
        if self.ref.startswith("refs/tags/"):
            with suppress(EnvlockError):
                commit, content = snapshot(context, self.url, self.ref, self.submodules)
                if commit == self.commit:
                    return content
                moved = f"the tag {self.ref[10:]} of {self.url} has moved from {self.commit} to {commit}"
        try:
            content = snapshot(context, self.url, self.commit, self.submodules)[1]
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
            return described_version(
                context.store, folder, _get_commit(context, folder, self.url, self.commit, history=True)
            )
