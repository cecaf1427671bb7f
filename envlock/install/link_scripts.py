"""Running packages' link scripts, confined.

They run in a copy of the environment, since a write through a hard link would reach the store's
trees. What they changed there is then moved into the real one.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.base.files import is_within, remove
from envlock.context import Context
from envlock.install.conda_info import LinkScript
from envlock.install.link_packages import Assembly, Part, assemble
from envlock.install.linker import Target
from envlock.install.package_activation import activation_script, package_activation
from envlock.install.probe_sandboxes import strongest_sandbox
from envlock.install.spec import Realise
from envlock.sandbox import jail
from envlock.sandbox.logs import log_tail
from envlock.store import records
from envlock.store.listing import FIXED_TIME, Entry, differences, encode_listing, read_chunks, walk, write_file
from envlock.store.store import Store

_MESSAGE_BYTES = 4000
_HINT = "it ran with no network and no home; link-scripts = false under [build] in your settings skips all"


def run_link_scripts(
    context: Context,
    name: str,
    scripts: Sequence[LinkScript],
    parts: Sequence[Part],
    target: Target,
    assembly: Assembly,
    realise: Realise,
) -> Assembly:
    """`assembly` is what `parts` made in `target`, for the environment `name`. Gives it as the scripts leave it."""
    with context.store.scratch() as copy:
        copied = assemble(parts, msgspec.structs.replace(target, staged=str(copy), copy=True))
        sandbox = strongest_sandbox(context, may_fetch=False, realise=realise)
        _run_all(context.store, sandbox, scripts, copy, name, target.prefix)
        _show_messages(copy)
        return _carry_over(copy, _untouched(copy, copied), Path(target.staged), assembly)


def _run_all(
    store: Store, sandbox: jail.Sandbox, scripts: Sequence[LinkScript], copy: Path, name: str, prefix: str
) -> None:
    if not sandbox.fixes_paths and prefix != str(store.path(name)):
        raise EnvlockError(f"an environment cannot be shown at {prefix} without bubblewrap")
    _set_writable(copy, True)
    shown_at_prefix = nullcontext() if sandbox.fixes_paths else _standing_in(store, name, copy)
    with shown_at_prefix:
        for script in scripts:
            _run(store, sandbox, script, copy, prefix)
    _set_writable(copy, False)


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


def _run(store: Store, sandbox: jail.Sandbox, script: LinkScript, copy: Path, prefix: str) -> None:
    with store.scratch() as scratch, store.scratch() as log:
        scratch.mkdir()
        temporary = "/tmp" if sandbox.fixes_paths else str(scratch)
        confined = jail.Jail(
            folder=prefix,
            variables=_variables(script, copy, prefix, temporary),
            readable={},
            writable={prefix: str(copy), temporary: str(scratch)},
            host=True,
        )
        shell_text = f'{activation_script(copy, prefix)}exec /bin/bash "$0"'
        command = ["/bin/bash", "-c", shell_text, f"{prefix}/{script.path}"]
        with log.open("wb") as sink:
            status = jail.run(sandbox, confined, command, sink)
        if status:
            raise EnvlockError(f"the link script of {script.package.name} failed:\n{log_tail(log)}", _HINT)


def _variables(script: LinkScript, copy: Path, prefix: str, temporary: str) -> dict[str, str]:
    return package_activation(copy).variables | {
        "HOME": temporary,
        "TMPDIR": temporary,
        "PREFIX": prefix,
        "CONDA_PREFIX": prefix,
        "PATH": f"{prefix}/bin:/usr/bin:/bin",
        "PKG_NAME": script.package.name,
        "PKG_VERSION": script.package.version,
        "PKG_BUILDNUM": str(script.package.build_number),
    }


def _show_messages(copy: Path) -> None:
    """By conda's custom, scripts speak to the user through this file."""
    messages = copy / ".messages.txt"
    if messages.is_file() and not messages.is_symlink():
        start = next(read_chunks(messages), b"")[:_MESSAGE_BYTES]
        report.note(start.decode(errors="replace").strip())
        messages.unlink()


def _untouched(copy: Path, copied: Assembly) -> set[str]:
    before = records.joined(copied.listings)
    touched = {difference.path for difference in differences(str(copy), before, thorough=False)}
    return {entry.path for entry in before} - touched


def _carry_over(copy: Path, untouched: set[str], staged: Path, assembly: Assembly) -> Assembly:
    """Repeat in `staged` what the scripts did in `copy`."""
    listing = {entry.path: entry for entry in records.joined(assembly.listings)}
    folders = set(assembly.folders)
    for path in listing.keys() - untouched:
        if is_within((staged / path).parent, staged):
            remove(staged / path)
        del listing[path]

    def is_new_or_changed(path: str) -> bool:
        return path not in untouched and not path.startswith(records.RECORD_FOLDER)

    for path, child in walk(str(copy), keep=is_new_or_changed):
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
    return Assembly([encode_listing(list(listing.values()))], folders, assembly.notices)
