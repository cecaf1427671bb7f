"""Splitting one of gcc's libraries into what an older system has, and the rest."""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

from envlock.build.compilers import elf_objects as elf
from envlock.build.compilers.archives import Member, read_members, write_archive
from envlock.build.compilers.elf_objects import ElfFile, Header, Section, Symbol
from envlock.build.compilers.live_sections import members_for

_NOT_DEFAULT = 0x8000  # In a symbol's version: a new link cannot bind to it.
_WRITABLE_MEMORY = 0x3  # A section's flags.
_FUNCTION = 2
_ADDRESS_RELOCATIONS = {62: 1, 183: 257, 21: 38}  # For x86-64, AArch64 and POWER.
# From GCC 13, <iostream> refers to this, and leaves it to the library to construct the standard streams.
_STREAMS_ARE_READY = b"_ZSt21ios_base_library_initv"


class OldPart(NamedTuple):
    library: bytes  # To link against, and never to load.
    offered: set[bytes]
    withheld: set[bytes]


def old_part(library: bytes, allowed: Collection[str]) -> OldPart:
    """A shared library that offers only the symbol versions in `allowed`."""
    file = ElfFile.decode(library)
    [table], [versions] = file.of_kind(elf.DYNAMIC_SYMBOLS), file.of_kind(elf.SYMBOL_VERSIONS)
    too_new = {number: name for number, name in _version_names(file) if number > 1 and name not in allowed}
    copy = bytearray(library)
    offered, withheld = set(), set()
    numbers = struct.unpack(f"<{len(versions.data) // 2}H", versions.data)
    for row, ((name, symbol), number) in enumerate(zip(file.symbols(table), numbers, strict=True)):
        if not symbol.is_global_definition or number & _NOT_DEFAULT:
            continue
        if number not in too_new:
            offered.add(name)
        elif name.decode() != too_new[number]:  # Each version also has a symbol that only names it.
            withheld.add(name)
            struct.pack_into("<H", copy, versions.offset + 2 * row, number | _NOT_DEFAULT)
    return OldPart(bytes(copy), offered, withheld)


def _version_names(file: ElfFile) -> Iterator[tuple[int, str]]:
    [section] = file.of_kind(elf.VERSION_DEFINITIONS)
    at = 0
    for _ in range(section.info):
        number, to_name, to_next = struct.unpack_from("<4xH6xII", section.data, at)
        [name_at] = struct.unpack_from("<I", section.data, at + to_name)
        yield number, file.text(section.link, name_at).decode()
        at += to_next


def new_part(archive: bytes, old: OldPart) -> bytes:
    """A static library of what `old` withholds. It exports nothing.

    It takes all else from `old`, and so holds no copy of what a process must have once, such as a facet's id.
    """
    files = [(name, ElfFile.decode(data)) for name, data in read_members(archive) if data.startswith(elf.MAGIC)]
    members = members_for(files, old.withheld, elsewhere=old.offered | {_STREAMS_ARE_READY})
    if _STREAMS_ARE_READY in old.withheld:
        members.append(Member(b"streams.o", _stream_starter(files[0][1].header), [_STREAMS_ARE_READY]))
    return write_archive(members)


def _stream_starter(like: Header) -> bytes:
    """An object that holds one `std::ios_base::Init`, as <iostream> did before GCC 13, and ahead of other statics.

    That class has no data, so the loader can call its constructor and destructor itself, and this needs no code.
    """
    strings = bytearray(1)

    def named(text: bytes) -> int:
        strings.extend(text + b"\0")
        return len(strings) - len(text) - 1

    def call(array: bytes, kind: int, number: int, symbol: int) -> list[Section]:
        relocation = elf.RELOCATION.pack(0, _ADDRESS_RELOCATIONS[like.machine], symbol, 0)
        name_at = named(b".rela" + array)
        return [
            Section(name_at + len(".rela"), kind, _WRITABLE_MEMORY, alignment=8, entry_size=8, data=bytes(8)),
            Section(name_at, elf.RELOCATIONS, link=2, info=number, alignment=8, entry_size=24, data=relocation),
        ]

    symbols = [
        Symbol(),
        Symbol(named(b"_ZNSt8ios_base4InitC1Ev"), elf.GLOBAL << 4 | _FUNCTION),
        Symbol(named(b"_ZNSt8ios_base4InitD1Ev"), elf.GLOBAL << 4 | _FUNCTION),
        Symbol(named(_STREAMS_ARE_READY), elf.GLOBAL << 4, elf.HIDDEN, section=3),
    ]
    table = b"".join(symbol.encode() for symbol in symbols)
    sections = [
        Section(),
        Section(named(b".strtab"), elf.STRINGS, alignment=1),
        Section(named(b".symtab"), elf.SYMBOLS, link=1, info=1, alignment=8, entry_size=24, data=table),
        *call(b".init_array.00090", elf.INIT_ARRAY, number=3, symbol=1),
        *call(b".fini_array.00090", elf.FINI_ARRAY, number=5, symbol=2),
        Section(named(b".note.GNU-stack"), elf.PROGRAM_DATA, alignment=1),  # Or the stack would be executable.
    ]
    sections[1].data = bytes(strings)
    return ElfFile(like._replace(names_section=1), sections).encode()
