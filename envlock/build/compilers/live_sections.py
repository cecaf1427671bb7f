"""Cutting a static library down to what some of its symbols need.

The linker takes whole members, with all that they refer to and all their initialisers. In libstdc++, one new function
would so bring a second set of locales.
"""

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from envlock.build.compilers import elf_objects as elf
from envlock.build.compilers.archives import Member
from envlock.build.compilers.elf_objects import RELOCATION, ElfFile, Section

_IN_GROUP = 0x200  # In a section's flags.
_EXCLUDE = 0x80000000
_STARTS_BY_ITSELF = (b".init_array", b".fini_array", b".ctors", b".dtors", b".note.gnu.", b".note.GNU-")


class _Object:
    def __init__(self, name: bytes, file: ElfFile, elsewhere: set[bytes]) -> None:
        self.name, self.file = name, file
        [self._table] = file.of_kind(elf.SYMBOLS)
        self.symbols = [
            (text, symbol.undefined() if symbol.is_global_definition and text in elsewhere else symbol)
            for text, symbol in file.symbols(self._table)
        ]
        self.live: set[int] = set()  # Sections.
        self.used: set[int] = set()  # Symbols.
        self._relocations = {section.info: section for section in file.of_kind(elf.RELOCATIONS)}
        self._names = [file.name_of(section) for section in file.sections]
        self._unwinding: dict[int | None, list[int]] = defaultdict(list)
        for function, symbols in self._frames():
            self._unwinding[function] += symbols

    def _relocations_of(self, section: int) -> list[tuple[int, int, int, int]]:
        found = self._relocations.get(section)
        return list(RELOCATION.iter_unpack(found.data)) if found else []

    def _frames(self) -> Iterator[tuple[int | None, list[int]]]:
        """The symbols that unwinding needs, by the section of their function. Under None are those for all."""
        for number, name in enumerate(self._names):
            if name != b".eh_frame":
                continue
            data, rows = self.file.sections[number].data, sorted(self._relocations_of(number))
            at = 0
            while at + 8 <= len(data):
                size, common_entry = struct.unpack_from("<II", data, at)
                start, at = at, at + 4 + size
                symbols = [row[2] for row in rows[bisect_left(rows, (start,)) : bisect_left(rows, (at,))]]
                yield (self.symbols[symbols[0]][1].section if common_entry else None), symbols

    def keep(self, section: int) -> list[int]:
        """Gives the symbols that are needed for it."""
        if section in self.live or section >= len(self.file.sections):
            return []
        is_first = not self.live
        self.live.add(section)
        needed = [row[2] for row in self._relocations_of(section)] + self._unwinding[section]
        if is_first:
            needed += self._unwinding[None]
            for number, name in enumerate(self._names):
                if name.startswith(_STARTS_BY_ITSELF):
                    needed += self.keep(number)
        return needed

    def member(self) -> Member:
        """With its live sections alone, and exporting nothing."""
        numbers = self._keep_symbols()
        for number, section in enumerate(self.file.sections):
            section.flags &= ~_IN_GROUP
            if section.kind in (0, elf.SYMBOLS, elf.STRINGS):
                continue
            target = section.info if section.kind == elf.RELOCATIONS else number
            if target not in self.live and self._names[target] != b".eh_frame":
                self.file.sections[number] = Section(section.name_at, elf.PROGRAM_DATA, _EXCLUDE, alignment=1)
            elif section.kind == elf.RELOCATIONS:
                rows = self._relocations_of(target)
                section.data = b"".join(RELOCATION.pack(at, kind, numbers[old], add) for at, kind, old, add in rows)
        defines = [self.symbols[old][0] for old in numbers if self.symbols[old][1].is_global_definition]
        return Member(self.name, self.file.encode(), defines)

    def _keep_symbols(self) -> dict[int, int]:
        """Gives the new number of each. The linker drops the frames of excluded sections, by their symbols."""
        in_frames = {number for symbols in self._unwinding.values() for number in symbols}
        kept = {
            number: symbol.hidden() if symbol.is_global_definition else symbol
            for number, (_, symbol) in enumerate(self.symbols)
            if number == 0 or number in self.used or number in in_frames or symbol.section in self.live
        }
        self._table.data = b"".join(symbol.encode() for symbol in kept.values())
        self._table.info = sum(number < self._table.info for number in kept)
        return {old: new for new, old in enumerate(kept)}


def members_for(files: Iterable[tuple[bytes, ElfFile]], wanted: set[bytes], elsewhere: set[bytes]) -> list[Member]:
    """They define what is `wanted`, and leave undefined what is `elsewhere`."""
    objects = [_Object(name, file, elsewhere) for name, file in files if file.of_kind(elf.SYMBOLS)]
    homes: dict[bytes, tuple[_Object, int]] = {}
    for each in objects:
        for number, (name, symbol) in enumerate(each.symbols):
            if symbol.is_global_definition:
                homes.setdefault(name, (each, number))
    waiting = [homes[name] for name in wanted & homes.keys()]
    while waiting:
        each, number = waiting.pop()
        if number in each.used:
            continue
        each.used.add(number)
        name, symbol = each.symbols[number]
        if symbol.section:
            waiting += [(each, needed) for needed in each.keep(symbol.section)]
        elif name in homes:
            waiting.append(homes[name])
    return [each.member() for each in objects if each.live]
