"""Git LFS: finding a checkout's pointers, and putting their data in their place."""

import re
import shutil
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.sources.git_commands import GitError, Settings, as_variables, from_any_mirror, git
from envlock.store import records
from envlock.store.contents import files_of, tree_name
from envlock.store.store import Store

_POINTER = re.compile(rb"version \S+/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*")
_MAX_POINTER_BYTES = 1024
_WITHOUT = "set `lfs = false` on the source or dependency to keep the pointers"


def pointers_in(folder: Path, variables: dict[str, str] | None = None) -> dict[str, str]:
    """By path, the id of the data for each pointer under a `filter=lfs` attribute."""
    listed = git(folder, "ls-files", "-z", "--cached", "--others", ":(attr:filter=lfs)", variables=variables)
    ids = {path: _data_id(folder / path) for path in listed.split("\0") if path}
    return {path: data_id for path, data_id in ids.items() if data_id}


def _data_id(path: Path) -> str:
    if path.is_symlink() or not path.is_file() or path.stat().st_size >= _MAX_POINTER_BYTES:
        return ""
    pointer = _POINTER.fullmatch(path.read_bytes())
    return pointer[1].decode() if pointer else ""


def holds_pointers(store: Store, content: str) -> bool:
    """For a tree in the store. Git is asked only where the files leave a doubt."""
    folder = files_of(store, content)
    files = [entry.path for entry in records.read_listing(store.path(tree_name(content))) if entry.kind != "link"]
    attributes = [folder / path for path in files if path.rpartition("/")[2] == ".gitattributes"]
    if not any(path.is_file() and b"filter=lfs" in path.read_bytes() for path in attributes):
        return False
    if not any(_data_id(folder / path) for path in files):
        return False
    with store.scratch() as empty:
        git(empty.parent, "init", "--quiet", "--template=", str(empty))
        return bool(pointers_in(folder, {"GIT_DIR": str(empty / ".git"), "GIT_WORK_TREE": str(folder)}))


def replace_pointers(context: Context, folder: Path, url: str, pointers: dict[str, str]) -> None:
    """`folder` is a checkout of `url`."""
    try:
        git(folder, "lfs", "version")
    except GitError:
        message = f"{url} keeps {min(pointers)} in Git LFS, and git-lfs is not on PATH"
        raise EnvlockError(message, f"install git-lfs, or {_WITHOUT}") from None
    data = {path: folder / ".git/lfs/objects" / each[:2] / each[2:4] / each for path, each in pointers.items()}

    def fetch_from(address: str, settings: Settings) -> None:
        settings |= {"remote.origin.url": address, "lfs.storage": "lfs"}
        settings["lfs.activityTimeout"] = str(max(1, round(context.settings.network.timeout)))
        if context.client.offline:
            settings["lfs.url"] = address  # The repository's .lfsconfig may name a server.
        # No setting may narrow what is fetched, since the content would then differ between machines.
        git(folder, "lfs", "fetch", "--include=", "--exclude=", "origin", "HEAD", variables=as_variables(settings))
        if missing := [path for path in data if not data[path].is_file()]:
            raise GitError(f"it has no data for {missing[0]}")

    try:
        from_any_mirror(context, url, fetch_from)
    except GitError as error:
        raise EnvlockError(f"cannot get the Git LFS files of {url}: {error.message}", _WITHOUT) from None
    for path, stored in data.items():
        shutil.copyfile(stored, folder / path)
