"""Roots: what projects' links hold from gc, while they stand and for a grace period afterwards."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import symlink_atomic, write_atomic
from envlock.inputs.discovery import manifest_in
from envlock.store.location import FORMAT_FOLDER
from envlock.store.records import RECORD_FOLDER
from envlock.store.store import ObjectKind, Store

GRACE_DAYS = 30
# A twin is a second name, in the store, for a project's link. Its count shows that a project was moved, not deleted.
_TWIN_SUFFIX = ".link"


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

    @property
    def is_passing(self) -> bool:
        """Whether it is from `add_passing_root`."""
        return self.objects == [os.fsdecode(self.target)]


def _new_root(link: Path, target: str, objects: Iterable[str]) -> Root:
    return Root(host.name(), bytes(link), os.fsencode(target), sorted(objects))


def _name_of(root: Root) -> str:
    return f"roots/{key_of(msgspec.msgpack.encode(root))}"


def _write_root(store: Store, root: Root) -> None:
    name = _name_of(root)
    path = store.path(name)
    store.hold([name])
    # A store that is another user's, or full, can still be entered.
    with suppress(OSError):
        if path.exists():
            path.touch()
        else:
            write_atomic(path, msgspec.msgpack.encode(root), durable=False)


def add_root(store: Store, link: Path, target: str, objects: Iterable[str]) -> None:
    if os.path.lexists(link) and not link.is_symlink():
        raise EnvlockError(f"{link} is in the way, and envlock did not write it", "move it elsewhere")
    _write_root(store, _new_root(link, target, objects))
    if not link.is_symlink() or os.readlink(link) != target:
        _start_grace(store, link)
        symlink_atomic(link, target)
    with suppress(OSError, NotImplementedError):
        twin = store.path(f"roots/{link.lstat().st_ino}{_TWIN_SUFFIX}")
        os.link(link, twin, follow_symlinks=False)


def add_passing_root(store: Store, link: Path, name: str) -> None:
    """Hold an object for the grace period alone: no link is made."""
    _write_root(store, _new_root(link, name, [name]))


def drop_root(store: Store, link: Path) -> None:
    _start_grace(store, link)
    link.unlink(missing_ok=True)


def is_link_into_store(link: Path) -> bool:
    if not link.is_symlink():
        return False
    return os.path.dirname(os.readlink(link)).endswith(f"/{FORMAT_FOLDER}/{ObjectKind.ENVIRONMENT}")


def _start_grace(store: Store, link: Path) -> None:
    """A root's time is when it was last known to be current."""
    if not is_link_into_store(link):
        return
    for name in _roots_behind(store, link):
        with suppress(OSError):
            store.path(name).touch()


def _roots_behind(store: Store, link: Path) -> list[str]:
    """The roots that are current because of this link to an environment."""
    target = os.readlink(link)
    # With nothing built from source, a root holds the environment alone, so its name can be worked out.
    usual = _new_root(link, target, [ObjectKind.ENVIRONMENT.named(os.path.basename(target))])
    if os.path.exists(store.path(_name_of(usual))):
        return [_name_of(usual)]
    names = []
    for name in _list_roots_folder(store).roots:
        with suppress(OSError):
            root = _read_root(store, name)
            if root and root.link == usual.link and root.target == usual.target:
                names.append(name)
    return names


class _RootsFolder(NamedTuple):
    roots: list[str]
    twins: list[str]


def _list_roots_folder(store: Store) -> _RootsFolder:
    found = _RootsFolder(roots=[], twins=[])
    for name in store.objects("roots"):
        if name.startswith("roots/."):  # It is still being written.
            continue
        if name.endswith(_TWIN_SUFFIX):
            found.twins.append(name)
        else:
            found.roots.append(name)
    return found


def _read_root(store: Store, name: str) -> Root | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(store.path(name).read_bytes(), type=Root)
    return None


class Roots(NamedTuple):
    """Each by its name in the store."""

    current: dict[str, Root]
    in_grace: dict[str, Root]
    lapsed: dict[str, Root | None]  # None for a twin whose link is gone, or a root that cannot be read.

    def holding(self) -> list[Root]:
        return [*self.current.values(), *self.in_grace.values()]


def read_roots(store: Store, grace_days: float = GRACE_DAYS) -> Roots:
    roots = Roots(current={}, in_grace={}, lapsed={})
    folder = _list_roots_folder(store)
    still_linked = set()  # The targets of links that exist somewhere.
    for name in folder.twins:
        with suppress(FileNotFoundError):
            twin = store.path(name)
            if twin.lstat().st_nlink > 1:
                still_linked.add(os.readlink(bytes(twin)))
            else:
                roots.lapsed[name] = None
    for name in folder.roots:
        root = _read_root(store, name)
        with suppress(FileNotFoundError):
            if root and _is_current(root, still_linked):
                roots.current[name] = root
            elif root and _is_in_grace(store, name, root, grace_days):
                roots.in_grace[name] = root
            else:
                roots.lapsed[name] = root
    return roots


def _is_current(root: Root, still_linked: set[bytes]) -> bool:
    try:
        if os.readlink(root.link) == root.target:
            return True
    except PermissionError:
        return True
    except OSError:
        if root.host != host.name() and not root.is_passing:
            return True  # The project may be on a disk that only the other host sees.
    return root.target in still_linked


def _is_in_grace(store: Store, name: str, root: Root, days: float) -> bool:
    """Git hooks, kernels and virtual environments hold the paths of earlier environments, and disks come back."""
    last_current = store.path(name).stat().st_mtime
    if _was_state_folder_deleted(root, since=last_current):
        return False
    last_used = last_current
    for each in root.objects:
        for mark in entry_marks(store, each):
            last_used = max(last_used, mark.stat().st_mtime)
    return time.time() - last_used < days * 24 * 3600


def _was_state_folder_deleted(root: Root, since: float) -> bool:
    """Deleting a project's `.envlock` lets go at once, even if a new one has been made."""
    try:
        made = (root.state_folder / ".gitignore").lstat().st_mtime
    except OSError:
        return not os.path.lexists(root.state_folder) and _has_manifest(root.project)
    return made > since + 2  # Some file systems keep time in steps of two seconds.


def _has_manifest(folder: Path) -> bool:
    """Where a disk is not mounted, there can be an empty folder."""
    with suppress(OSError):
        return manifest_in(str(folder)) is not None
    return False


def entry_marks(store: Store, name: str) -> Iterable[Path]:
    """A file for each host that has entered an environment, with the time at which it last did."""
    return store.path(name).glob(f"{RECORD_FOLDER}/used/*")
