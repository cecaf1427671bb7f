"""Running packages' link scripts, confined.

They run in a copy of the environment, since a write through a hard link would reach the store's
trees. What they changed there is then moved into the real one.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.base.files import is_within, remove
from envlock.context import Context
from envlock.install.choose_sandbox import choose_sandbox
from envlock.install.package_activation import activation_script, package_activation
from envlock.lockfile.model import CondaFile
from envlock.sandbox import jail
from envlock.sandbox.logs import log_tail
from envlock.store.listing import FIXED_TIME, Entry, differences, read_chunks, walk, write_file
from envlock.store.store import Store

Script = tuple[CondaFile, str]


def run_scripts(context: Context, scripts: Sequence[Script], copy: Path, name: str, prefix: str) -> None:
    sandbox = choose_sandbox(context, may_fetch=False)
    if not sandbox.fixes_paths and prefix != str(context.store.path(name)):
        raise EnvlockError(f"an environment cannot be shown at {prefix} without bubblewrap")
    _set_writable(copy, True)
    with nullcontext() if sandbox.fixes_paths else _standing_in(context.store, name, copy):
        for file, script in scripts:
            _run(context, sandbox, file, script, copy, prefix)
    _set_writable(copy, False)
    if (messages := copy / ".messages.txt").is_file() and not messages.is_symlink():
        report.note(next(read_chunks(messages), b"")[:4000].decode(errors="replace").strip())
        messages.unlink()


@contextmanager
def _standing_in(store: Store, name: str, copy: Path) -> Iterator[None]:
    """With no way to mount, a link stands at the environment's path. One that is being mended waits aside."""
    prefix = store.path(name)
    prefix.parent.mkdir(exist_ok=True)
    with store.scratch() as aside:
        store.retire(name, aside)
        os.symlink(copy, prefix)
        try:
            yield
        finally:
            prefix.unlink(missing_ok=True)
            if aside.is_dir() and not aside.is_symlink():
                store.publish(aside, name)


def _set_writable(folder: Path, writable: bool) -> None:
    for _, child in walk(str(folder)):
        if child.is_file(follow_symlinks=False):
            mode = child.stat().st_mode
            os.chmod(child, mode | 0o200 if writable else mode & ~0o222)


def _run(context: Context, sandbox: jail.Sandbox, file: CondaFile, script: str, copy: Path, prefix: str) -> None:
    with context.store.scratch() as scratch:
        scratch.mkdir()
        temporary = "/tmp" if sandbox.fixes_paths else str(scratch)
        variables = package_activation(copy)[0] | dict.fromkeys(("HOME", "TMPDIR"), temporary)
        variables |= dict.fromkeys(("PREFIX", "CONDA_PREFIX"), prefix) | {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
        variables |= {"PKG_NAME": file.name, "PKG_VERSION": file.version, "PKG_BUILDNUM": str(file.build_number)}
        writable = {prefix: str(copy), temporary: str(scratch)}
        command = ["/bin/bash", "-c", f'{activation_script(copy, prefix)}exec /bin/bash "$0"', f"{prefix}/{script}"]
        with context.store.scratch() as log:
            with log.open("wb") as sink:
                status = jail.run(sandbox, jail.Jail(prefix, variables, {}, writable, host=True), command, sink)
            if status:
                hint = (
                    "it ran with no network and no home; link-scripts = false under [build] in your settings skips all"
                )
                raise EnvlockError(f"the link script of {file.name} failed:\n{log_tail(log)}", hint)


def carry_over(copy: Path, before: list[Entry], staged: Path, entries: list[Entry], folders: set[str]) -> list[Entry]:
    """Repeat in `staged` what the scripts did in `copy`, and give the new listing."""
    listing = {entry.path: entry for entry in entries}
    untouched = {entry.path for entry in before} - {path for path, _ in differences(str(copy), before, thorough=False)}
    for path in listing.keys() - untouched:
        if is_within((staged / path).parent, staged):
            remove(staged / path)
        del listing[path]
    for path, child in walk(str(copy), keep=lambda path: path not in untouched and not path.startswith(".envlock")):
        target = staged / path
        if child.is_dir(follow_symlinks=False):
            target.mkdir(exist_ok=True)
            folders.add(path)
            continue
        remove(target)
        folders -= {folder for folder in folders if f"{folder}/".startswith(f"{path}/")}
        if child.is_symlink():
            target.symlink_to(os.readlink(child))
            listing[path] = Entry(path, "link", content=os.readlink(bytes(target)))
        elif child.is_file():
            executable = bool(child.stat().st_mode & 0o100)
            listing[path] = write_file(str(target), path, read_chunks(child), executable, FIXED_TIME)
    return list(listing.values())
