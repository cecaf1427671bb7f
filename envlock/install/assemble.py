"""Linking packages into one folder, and settling the paths that several of them hold."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from envlock.base import workers
from envlock.base.errors import some
from envlock.base.files import is_within
from envlock.install.linker import Placed, Target, folder_clash
from envlock.store.listing import Entry, decode_listing, encode_listing


class Part(NamedTuple):
    """A package to link. Of two that hold one path, the later wins."""

    name: str
    size: int
    link: Callable[[Target], Placed]


class Assembly(NamedTuple):
    listings: list[bytes]
    folders: set[str]
    notices: list[str]


def assemble(parts: Sequence[Part], target: Target) -> Assembly:
    os.mkdir(target.staged)
    order = sorted(range(len(parts)), key=lambda index: -parts[index].size)
    results = workers.in_processes(_link, [(parts[index].link, target) for index in order])
    placed = [result for _, result in sorted(zip(order, results, strict=True), key=lambda pair: pair[0])]
    folders = set().union(*(each.folders for each in placed))
    links = {path: link for each in placed for path, link in each.links.items()}
    listings = [each.listing for each in placed]
    counts = Counter(path for each in placed for path in each.paths)
    for path in (folders & counts.keys()) - links.keys():
        raise folder_clash(path, [part.name for part, each in zip(parts, placed, strict=True) if path in each.paths])
    shared = {path for path, count in counts.items() if count > 1}
    owners: dict[str, list[int]] = defaultdict(list)
    for index, each in enumerate(placed if shared else ()):
        for path in sorted(shared.intersection(each.paths)):
            owners[path].append(index)
    won: dict[int, set[str]] = defaultdict(set)
    for path, indexes in owners.items():
        won[indexes[-1]].add(path)
        links.pop(path, None)
        if os.path.isfile(f"{target.staged}/{path}"):
            os.unlink(f"{target.staged}/{path}")
    for index in {index for indexes in owners.values() for index in indexes}:
        listings[index] = encode_listing([each for each in decode_listing(listings[index]) if each.path not in shared])
    for index, paths in won.items():
        again = parts[index].link(msgspec.structs.replace(target, only=frozenset(paths)))
        listings.append(again.listing)
        links |= again.links
    notices = _notices(parts, owners)
    listings = _make_links(target.staged, links, folders, listings, notices)
    return Assembly(listings, folders, notices)


def _link(job: tuple[Callable[[Target], Placed], Target]) -> Placed:
    return job[0](job[1])


def _notices(parts: Sequence[Part], owners: dict[str, list[int]]) -> list[str]:
    by_rivals: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path, indexes in sorted(owners.items()):
        by_rivals[tuple(dict.fromkeys(parts[index].name for index in indexes))].append(path)
    return [
        f"{' and '.join(names)} share {some(paths, 3)}; the copy from {names[-1]} is used"
        for names, paths in by_rivals.items()
        if len(names) > 1 and names[-1] != "envlock"
    ]


def _make_links(
    top: str, links: dict[str, str], folders: set[str], listings: list[bytes], notices: list[str]
) -> list[bytes]:
    plain = sorted(links.keys() - folders)
    halves = [plain[: len(plain) // 2], plain[len(plain) // 2 :]]
    listings = [*listings, *workers.in_processes(partial(_symlinks, top), [{p: links[p] for p in h} for h in halves])]
    # One package links a folder that another fills: the files belong where the link leads.
    for path in sorted(links.keys() & folders):
        real = os.path.realpath(os.path.join(top, os.path.dirname(path), links[path]))
        if path not in folders or not _move_into(top, path, real, folders):
            notices.append(f"{path} is a link in one package and a folder in another; the folder is used")
            continue
        entries = [entry for listing in listings for entry in decode_listing(listing)]
        for entry in entries:
            if entry.path.startswith(f"{path}/"):
                entry.path = os.path.relpath(real, top) + entry.path[len(path) :]
        listings = [encode_listing(entries), _symlinks(top, {path: links[path]})]
    return listings


def _symlinks(top: str, links: dict[str, str]) -> bytes:
    for path, target in links.items():
        os.symlink(target, f"{top}/{path}")
    return encode_listing([Entry(path, "link", content=os.fsencode(target)) for path, target in links.items()])


def _move_into(top: str, path: str, real: str, folders: set[str]) -> bool:
    source = f"{top}/{path}"
    if not (is_within(real, top) and os.path.isdir(real)) or is_within(real, source):
        return False
    names = os.listdir(source)
    if any(os.path.lexists(f"{real}/{name}") for name in names):
        return False
    for name in names:
        os.rename(f"{source}/{name}", f"{real}/{name}")
    os.rmdir(source)
    moved = {folder for folder in folders if f"{folder}/".startswith(f"{path}/")}
    folders -= moved
    folders.update(os.path.relpath(real, top) + folder[len(path) :] for folder in moved)
    return True


def seal(top: str, folders: set[str], python2: bool) -> None:
    """Make folders read-only, except those where Python keeps bytecode."""
    closed = [
        f"{top}/{folder}"
        for folder in folders
        if folder and not folder.endswith("__pycache__") and not (python2 and folder.startswith("lib/python2"))
    ]
    workers.in_processes(partial(os.chmod, mode=os.stat(top).st_mode & 0o555), closed)
