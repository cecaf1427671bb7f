"""Linking packages into one folder, and settling the paths that several of them hold."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec

from envlock.base import workers
from envlock.base.errors import some
from envlock.base.files import is_within
from envlock.install.linker import Placed, Target, folder_clash
from envlock.store.listing import Entry, decode_listing, encode_listing

OWN_PART = "envlock"  # The part with envlock's own files, which replace others without a notice.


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
    assembler = _Assembler(parts, target, _link_side_by_side(parts, target))
    assembler.settle_shared_paths()
    assembler.make_links()
    return Assembly(assembler.listings, assembler.folders, assembler.notices)


def _link_side_by_side(parts: Sequence[Part], target: Target) -> list[Placed]:
    # The largest go first, so that none is left to finish alone.
    order = sorted(range(len(parts)), key=lambda index: -parts[index].size)
    results = workers.in_processes(partial(_link, target), [parts[index] for index in order])
    by_index = dict(zip(order, results, strict=True))
    return [by_index[index] for index in range(len(parts))]


def _link(target: Target, part: Part) -> Placed:
    return part.link(target)


class _Assembler:
    """What is left to do once each part has placed its files. A part is known by its index."""

    def __init__(self, parts: Sequence[Part], target: Target, placed: list[Placed]) -> None:
        self._parts = parts
        self._target = target
        self._top = target.staged
        self._placed = placed
        self._links: dict[str, str] = {}
        self.folders: set[str] = set()
        self.listings: list[bytes] = []
        self.notices: list[str] = []
        for each in placed:
            self._links |= each.links
            self.folders |= each.folders
            self.listings.append(each.listing)

    def settle_shared_paths(self) -> None:
        """Whichever part came first has written each such path, so it is taken away and its winner linked again."""
        counts = Counter(chain.from_iterable(each.paths for each in self._placed))
        self._check_no_file_is_a_folder(counts)
        holders = self._holders({path for path, count in counts.items() if count > 1})
        self._take_away(holders)
        self._link_winners(holders)
        self._give_notice(holders)

    def _check_no_file_is_a_folder(self, counts: Counter[str]) -> None:
        clashes = (self.folders & counts.keys()) - self._links.keys()
        if clashes:
            path = min(clashes)
            first_holder = self._holders({path})[path][0]
            raise folder_clash(path, self._parts[first_holder].name)

    def _holders(self, paths: set[str]) -> dict[str, list[int]]:
        """The parts that hold each of these paths, in order."""
        holders: dict[str, list[int]] = defaultdict(list)
        if not paths:
            return holders
        for index, each in enumerate(self._placed):
            for path in sorted(paths.intersection(each.paths)):
                holders[path].append(index)
        return holders

    def _take_away(self, holders: dict[str, list[int]]) -> None:
        for path in holders:
            self._links.pop(path, None)
            if os.path.isfile(f"{self._top}/{path}"):
                os.unlink(f"{self._top}/{path}")
        for index in set(chain.from_iterable(holders.values())):
            entries = decode_listing(self.listings[index])
            self.listings[index] = encode_listing([entry for entry in entries if entry.path not in holders])

    def _link_winners(self, holders: dict[str, list[int]]) -> None:
        won: dict[int, set[str]] = defaultdict(set)
        for path, indexes in holders.items():
            won[indexes[-1]].add(path)
        for index, paths in won.items():
            again = self._parts[index].link(msgspec.structs.replace(self._target, only=frozenset(paths)))
            self.listings.append(again.listing)
            self._links |= again.links

    def _give_notice(self, holders: dict[str, list[int]]) -> None:
        by_rivals: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path, indexes in sorted(holders.items()):
            rivals = tuple(dict.fromkeys(self._parts[index].name for index in indexes))
            by_rivals[rivals].append(path)
        for rivals, paths in by_rivals.items():
            winner = rivals[-1]
            if len(rivals) > 1 and winner != OWN_PART:
                self.notices.append(f"{' and '.join(rivals)} share {some(paths, 3)}; the copy from {winner} is used")

    def make_links(self) -> None:
        plain = sorted(self._links.keys() - self.folders)
        middle = len(plain) // 2
        halves = [self._links_at(plain[:middle]), self._links_at(plain[middle:])]
        self.listings += workers.in_processes(partial(_symlinks, self._top), halves)
        for path in sorted(self._links.keys() & self.folders):
            self._link_in_place_of_folder(path)

    def _links_at(self, paths: list[str]) -> dict[str, str]:
        return {path: self._links[path] for path in paths}

    def _link_in_place_of_folder(self, path: str) -> None:
        """One package links a folder that another fills: the files belong where the link leads."""
        real = os.path.realpath(os.path.join(self._top, os.path.dirname(path), self._links[path]))
        # An earlier move may have taken this folder with it.
        if path in self.folders and _can_move_into(self._top, path, real):
            self._move_folder(path, real)
            self.listings.append(_symlinks(self._top, self._links_at([path])))
        else:
            self.notices.append(f"{path} is a link in one package and a folder in another; the folder is used")

    def _move_folder(self, old: str, real: str) -> None:
        """Move all that one folder holds into another: on disk, in `folders` and in `listings`."""
        for name in os.listdir(f"{self._top}/{old}"):
            os.rename(f"{self._top}/{old}/{name}", f"{real}/{name}")
        os.rmdir(f"{self._top}/{old}")

        new = os.path.relpath(real, self._top)
        moved = {folder for folder in self.folders if f"{folder}/".startswith(f"{old}/")}
        self.folders -= moved
        self.folders |= {new + folder.removeprefix(old) for folder in moved}

        entries = list(chain.from_iterable(map(decode_listing, self.listings)))
        for entry in entries:
            if entry.path.startswith(f"{old}/"):
                entry.path = new + entry.path.removeprefix(old)
        self.listings = [encode_listing(entries)]


def _symlinks(top: str, links: dict[str, str]) -> bytes:
    """Make the links, and give their listing."""
    for path, target in links.items():
        os.symlink(target, f"{top}/{path}")
    return encode_listing([Entry(path, "link", content=os.fsencode(target)) for path, target in links.items()])


def _can_move_into(top: str, path: str, real: str) -> bool:
    """Whether `real` is another folder of the environment, with none of the names that are in `path`."""
    source = f"{top}/{path}"
    if not is_within(real, top) or not os.path.isdir(real) or is_within(real, source):
        return False
    return not any(os.path.lexists(f"{real}/{name}") for name in os.listdir(source))
