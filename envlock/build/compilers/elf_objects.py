"""The sections and symbols of 64-bit little-endian ELF files. pyelftools only reads, and takes minutes on libstdc++."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"

# Kinds of section.
PROGRAM_DATA = 1
SYMBOLS = 2
STRINGS = 3
RELOCATIONS = 4
NO_BYTES = 8
DYNAMIC_SYMBOLS = 11
INIT_ARRAY = 14
FINI_ARRAY = 15
VERSION_DEFINITIONS = 0x6FFFFFFD
SYMBOL_VERSIONS = 0x6FFFFFFF

GLOBAL = 1  # A binding.
WEAK = 2
HIDDEN = 2  # A visibility.

RELOCATION = struct.Struct("<QIIq")  # Its place, kind, symbol and addend.
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")


class Header(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


@dataclass
class Section:
    name_at: int = 0
    kind: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0
    data: bytes = b""


class Symbol(NamedTuple):
    name_at: int = 0
    info: int = 0  # Its binding, and then its kind, in four bits each.
    other: int = 0  # The lowest two bits are its visibility.
    section: int = 0
    value: int = 0
    size: int = 0

    @property
    def is_global_definition(self) -> bool:
        return self.section != 0 and self.info >> 4 != 0

    def undefined(self) -> "Symbol":
        return Symbol(self.name_at, GLOBAL << 4 | self.info & 0xF)

    def hidden(self) -> "Symbol":
        """And weak, since a program may have its own copy."""
        return self._replace(info=WEAK << 4 | self.info & 0xF, other=self.other & ~3 | HIDDEN)

    def encode(self) -> bytes:
        return _SYMBOL.pack(*self)


class ElfFile(NamedTuple):
    header: Header
    sections: list[Section]

    @classmethod
    def decode(cls, data: bytes) -> "ElfFile":
        header = Header(*_HEADER.unpack_from(data))
        table = data[header.sections_at : header.sections_at + header.section_count * _SECTION.size]
        sections = [Section(*row) for row in _SECTION.iter_unpack(table)]
        for section in sections:
            if section.kind != NO_BYTES:
                section.data = data[section.offset : section.offset + section.size]
        return cls(header, sections)

    def of_kind(self, kind: int) -> list[Section]:
        return [section for section in self.sections if section.kind == kind]

    def text(self, section: int, offset: int) -> bytes:
        strings = self.sections[section].data
        return strings[offset : strings.index(0, offset)]

    def name_of(self, section: Section) -> bytes:
        return self.text(self.header.names_section, section.name_at)

    def symbols(self, table: Section) -> Iterator[tuple[bytes, Symbol]]:
        for row in _SYMBOL.iter_unpack(table.data):
            yield self.text(table.link, row[0]), Symbol(*row)

    def encode(self) -> bytes:
        """For an object file, whose sections may lie anywhere."""
        body = bytearray(_HEADER.size)
        table = bytearray(_SECTION.size)
        for each in self.sections[1:]:
            body += bytes(-len(body) % max(each.alignment, 8))
            size = each.size if each.kind == NO_BYTES else len(each.data)
            place = (each.address, len(body), size, each.link, each.info, each.alignment, each.entry_size)
            table += _SECTION.pack(each.name_at, each.kind, each.flags, *place)
            body += each.data
        body += bytes(-len(body) % 8)
        _HEADER.pack_into(body, 0, *self.header._replace(sections_at=len(body), section_count=len(self.sections)))
        return bytes(body + table)
