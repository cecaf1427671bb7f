"""What gc must keep: projects' links, running programs, and what other hosts used lately."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.files import symlink_atomic, write_atomic
from envlock.store.leases import LATELY_SECONDS
from envlock.store.records import RECORD_FOLDER
from envlock.store.store import Store


class Root(msgspec.Struct):
    """Holds `objects` while `link` points to `target`."""

    host: str
    link: bytes
    target: bytes
    objects: list[str]


def add_root(store: Store, link: Path, target: str, objects: Iterable[str]) -> None:
    root = msgspec.msgpack.encode(Root(host.name(), bytes(link), os.fsencode(target), sorted(objects)))
    path = store.path(f"roots/{key_of(root)}")
    store.hold([f"roots/{path.name}"])
    # A store that is another user's, or full, can still be entered.
    with suppress(OSError):
        if path.exists():
            path.touch()
        else:
            write_atomic(path, root, durable=False)
    if not link.is_symlink() or os.readlink(link) != target:
        symlink_atomic(link, target)
    # A second name for the link shows, by its count, that a project was moved and not deleted.
    with suppress(OSError, NotImplementedError):
        os.link(link, path.with_name(f"{link.lstat().st_ino}.link"), follow_symlinks=False)


def read_roots(store: Store) -> dict[str, Root | None]:
    """Each root by name, or None for one that has lapsed."""
    roots: dict[str, Root | None] = {}
    linked = set()
    for name in sorted(store.objects("roots"), key=lambda name: not name.endswith(".link")):
        path = store.path(name)
        with suppress(FileNotFoundError):
            if name.endswith(".link") and path.lstat().st_nlink > 1:
                linked.add(os.readlink(bytes(path)))
            elif not name.startswith("roots/."):
                roots[name] = None if name.endswith(".link") else _if_alive(path, linked)
    return roots


def _if_alive(path: Path, linked: set[bytes]) -> Root | None:
    try:
        root = msgspec.msgpack.decode(path.read_bytes(), type=Root)
    except msgspec.DecodeError:
        return None
    try:
        if os.readlink(root.link) == root.target:
            return root
    except PermissionError:
        return root
    except OSError:
        if root.host != host.name():
            return root  # The project may be on a disk that only the other host sees.
    return root if root.target in linked else None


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
