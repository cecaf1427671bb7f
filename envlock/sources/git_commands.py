"""Running git with neutral settings, and fetching with envlock's mirrors and credentials."""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from envlock import inputs
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.net.secret import hidden
from envlock.net.urls import with_variable_mirrors, without_secrets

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
    "maintenance.auto=false",
)
# A hook that calls envlock leaves these, and they would point git at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")

Settings = dict[str, str]


class GitError(EnvlockError):
    pass


def git(
    folder: Path,
    *arguments: str,
    variables: dict[str, str] | None = None,
    stdin: str = "",
    stdout: BinaryIO | None = None,
) -> str:
    """Gives what it prints, unless that goes to `stdout`."""
    environment = {name: value for name, value in inputs.passed_on().items() if name not in _HOOK_VARIABLES}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    environment |= variables or {}
    settings = []
    for setting in _NEUTRAL_SETTINGS:
        settings += ["-c", setting]
    try:
        done = subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=environment,
            input=os.fsencode(stdin),
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except FileNotFoundError:
        raise EnvlockError("git is needed for this, and is not on PATH", "install git") from None
    if done.returncode:
        raise GitError(hidden(without_secrets(done.stderr.decode(errors="replace").strip())))
    return os.fsdecode(done.stdout or b"")


def from_any_mirror(context: Context, url: str, fetch: Callable[[str, Settings], object]) -> None:
    """Call `fetch` with each mirror of the URL and its settings, and then with the URL, until one has it."""
    failure = GitError("envlock is offline, and the store does not have it")
    for mirror in with_variable_mirrors([url]):
        for address in context.client.addresses(mirror):
            if context.client.offline and not address.startswith("file:"):
                continue
            try:
                fetch(*_with_credentials(context, address))
                return
            except GitError as error:
                failure = error
    raise failure


def _with_credentials(context: Context, address: str) -> tuple[str, Settings]:
    settings = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": str(context.settings.network.timeout)}
    if address.startswith("http"):
        address, headers = context.client.credentials.request(address)
        for name, value in headers.items():  # They are secrets, for this address only.
            settings[f"http.{address}.extraHeader"] = f"{name}: {value}"
            settings["http.followRedirects"] = "false"
    return address, settings


def as_variables(settings: Settings) -> dict[str, str]:
    """Given so, a secret shows in no process list."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def _fetch(context: Context, folder: Path, url: str, options: Sequence[str], refspec: str) -> None:
    def fetch_from(address: str, settings: Settings) -> None:
        git(folder, "fetch", "--quiet", *options, "--", address, refspec, variables=as_variables(settings))

    from_any_mirror(context, url, fetch_from)


def get_commit(context: Context, folder: Path, url: str, ref: str, history: bool = False) -> str:
    """Fetch into a new repository: a ref's commit, and with `history` its ancestors and all tags."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=")
    if ref.startswith("-") or ":" in ref:
        raise EnvlockError(f"{ref!r} is not a git branch, tag or commit")
    # An origin may be shallow itself. A --filter would save much, but then git 2.39 starts fetches without end.
    deep = ["--tags", "--update-shallow"]
    try:
        try:
            _fetch(context, folder, url, deep if history else ["--depth=1"], ref or "HEAD")
            ref = "FETCH_HEAD"
        except GitError:
            # A short id cannot be asked for, and some servers give only the tips of refs.
            if not re.fullmatch(r"[0-9a-f]{4,64}", ref):
                raise
            _fetch(context, folder, url, deep, "+refs/heads/*:refs/remotes/origin/*")
        return git(folder, "rev-parse", "--verify", f"{ref}^{{commit}}").strip()
    except GitError as error:
        raise EnvlockError(f"cannot get {ref or 'HEAD'} from {url}: {error.message}") from None
