"""What gc must keep: projects' links, running programs, and what other hosts used lately."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import symlink_atomic, write_atomic
from envlock.inputs.discovery import manifest_in
from envlock.store.leases import LATELY_SECONDS
from envlock.store.location import FORMAT_FOLDER
from envlock.store.records import RECORD_FOLDER
from envlock.store.store import Store

GRACE_DAYS = 30


class Root(msgspec.Struct):
    """Holds `objects` while `link` points to `target`, and for a grace period afterwards."""

    host: str
    link: bytes  # In a folder of a project's `.envlock`.
    target: bytes
    objects: list[str]

    @property
    def state_folder(self) -> Path:
        return Path(os.fsdecode(self.link)).parents[1]

    @property
    def project(self) -> Path:
        return self.state_folder.parent


def _write_root(store: Store, link: Path, target: str, objects: Iterable[str]) -> None:
    root = msgspec.msgpack.encode(Root(host.name(), bytes(link), os.fsencode(target), sorted(objects)))
    path = store.path(f"roots/{key_of(root)}")
    store.hold([f"roots/{path.name}"])
    # A store that is another user's, or full, can still be entered.
    with suppress(OSError):
        if path.exists():
            path.touch()
        else:
            write_atomic(path, root, durable=False)


def add_root(store: Store, link: Path, target: str, objects: Iterable[str]) -> None:
    if os.path.lexists(link) and not link.is_symlink():
        raise EnvlockError(f"{link} is in the way, and envlock did not write it", "move it elsewhere")
    _write_root(store, link, target, objects)
    if not link.is_symlink() or os.readlink(link) != target:
        _start_grace(store, link)
        symlink_atomic(link, target)
    # A second name for the link shows, by its count, that a project was moved and not deleted.
    with suppress(OSError, NotImplementedError):
        os.link(link, store.path(f"roots/{link.lstat().st_ino}.link"), follow_symlinks=False)


def add_passing_root(store: Store, link: Path, name: str) -> None:
    """Hold an object for the grace period alone: no link is made."""
    _write_root(store, link, name, [name])


def drop_root(store: Store, link: Path) -> None:
    _start_grace(store, link)
    link.unlink(missing_ok=True)


def is_link_into_store(link: Path) -> bool:
    return link.is_symlink() and os.path.dirname(os.readlink(link)).endswith(f"/{FORMAT_FOLDER}/envs")


def _start_grace(store: Store, link: Path) -> None:
    """A root's time is when it was last known to be current."""
    if not is_link_into_store(link):
        return
    target = os.readlink(bytes(link))
    for name in store.objects("roots"):
        with suppress(OSError):
            root = _read_root(store, name)
            if root and (root.link, root.target) == (bytes(link), target):
                store.path(name).touch()


def _read_root(store: Store, name: str) -> Root | None:
    if name.endswith(".link") or name.startswith("roots/."):
        return None
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(store.path(name).read_bytes(), type=Root)
    return None


class Roots(NamedTuple):
    """Each by its name in the store."""

    current: dict[str, Root]
    in_grace: dict[str, Root]
    lapsed: dict[str, Root | None]

    def holding(self) -> list[Root]:
        return [*self.current.values(), *self.in_grace.values()]


def read_roots(store: Store, grace_days: float = GRACE_DAYS) -> Roots:
    roots = Roots({}, {}, {})
    names = [name for name in store.objects("roots") if not name.startswith("roots/.")]
    moved = set()
    for name in (name for name in names if name.endswith(".link")):
        with suppress(FileNotFoundError):
            if store.path(name).lstat().st_nlink > 1:
                moved.add(os.readlink(bytes(store.path(name))))
            else:
                roots.lapsed[name] = None
    for name in (name for name in names if not name.endswith(".link")):
        root = _read_root(store, name)
        with suppress(FileNotFoundError):
            if root and _is_current(root, moved):
                roots.current[name] = root
            elif root and _is_in_grace(store, name, root, grace_days):
                roots.in_grace[name] = root
            else:
                roots.lapsed[name] = root
    return roots


def _is_current(root: Root, moved: set[bytes]) -> bool:
    try:
        if os.readlink(root.link) == root.target:
            return True
    except PermissionError:
        return True
    except OSError:
        is_passing = root.objects == [os.fsdecode(root.target)]
        if root.host != host.name() and not is_passing:
            return True  # The project may be on a disk that only the other host sees.
    return root.target in moved


def _is_in_grace(store: Store, name: str, root: Root, days: float) -> bool:
    """Git hooks, kernels and virtual environments hold the paths of earlier environments, and disks come back."""
    last_current = store.path(name).stat().st_mtime
    try:
        if (root.state_folder / ".gitignore").lstat().st_mtime > last_current + 2:
            return False  # It is from a `.envlock` that was deleted since.
    except OSError:
        if not os.path.lexists(root.state_folder) and _has_manifest(root.project):
            return False
    entries = (lease for each in root.objects for lease in store.path(each).glob(f"{RECORD_FOLDER}/used/*"))
    last_used = max([last_current, *(lease.stat().st_mtime for lease in entries)])
    return time.time() - last_used < days * 24 * 3600


def _has_manifest(folder: Path) -> bool:
    """Where a disk is not mounted, there can be an empty folder."""
    with suppress(OSError):
        return manifest_in(str(folder)) is not None
    return False


def _open_files(process: int) -> Iterator[str]:
    """A shell keeps its script open, whatever link led to it. psutil's list would stat each, and can hang on NFS."""
    with suppress(OSError):
        for name in os.listdir(f"/proc/{process}/fd"):
            with suppress(OSError):
                yield os.readlink(f"/proc/{process}/fd/{name}")


def environments_in_use(store: Store) -> Iterator[str]:
    import psutil

    marker = f"{store.path('envs')}/"
    for process in psutil.process_iter(["environ", "exe", "cwd", "cmdline"]):
        facts = process.info
        for text in [
            (facts["environ"] or {}).get("CONDA_PREFIX"),
            facts["exe"],
            facts["cwd"],
            *(facts["cmdline"] or [])[:1],
            *_open_files(process.pid),
        ]:
            if text and text.startswith(marker):
                yield "envs/" + text.removeprefix(marker).partition("/")[0]
    for name in store.objects("envs"):
        for lease in store.path(name).glob(f"{RECORD_FOLDER}/used/*"):
            with suppress(FileNotFoundError):
                if lease.name != host.name() and time.time() - lease.stat().st_mtime < LATELY_SECONDS:
                    yield name
