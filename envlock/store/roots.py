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


def read_roots(store: Store) -> dict[str, Root | None]:
    """Each root by name, or None for one that has lapsed."""
    roots: dict[str, Root | None] = {}
    for name in store.objects("roots"):
        if not name.startswith("roots/."):
            with suppress(FileNotFoundError):
                roots[name] = _if_alive(store.path(name))
    return roots


def _if_alive(path: Path) -> Root | None:
    try:
        root = msgspec.msgpack.decode(path.read_bytes(), type=Root)
    except msgspec.DecodeError:
        return None
    try:
        return root if os.readlink(root.link) == root.target else None
    except PermissionError:
        return root
    except OSError:
        # The project may be on a disk that only the other host sees.
        return None if root.host == host.name() else root


def environments_in_use(store: Store) -> Iterator[str]:
    import psutil

    marker = f"{store.path('envs')}/"
    for process in psutil.process_iter(["environ", "exe", "cmdline"]):
        facts = process.info
        for text in [
            (facts["environ"] or {}).get("CONDA_PREFIX"),
            facts["exe"],
            *(facts["cmdline"] or [])[:1],
        ]:
            if text and text.startswith(marker):
                yield "envs/" + text.removeprefix(marker).partition("/")[0]
    for name in store.objects("envs"):
        for lease in store.path(name).glob(f"{RECORD_FOLDER}/used/*"):
            with suppress(FileNotFoundError):
                if lease.name != host.name() and time.time() - lease.stat().st_mtime < LATELY_SECONDS:
                    yield name
