"""Static libraries, in GNU ar's format."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"!<arch>\n"
HEADER_SIZE = 60


class Member(NamedTuple):
    name: bytes
    data: bytes
    defines: list[bytes]  # The symbols that the linker takes it for.


def read_members(archive: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and bytes of each."""
    long_names = b""
    at = len(MAGIC)
    while at < len(archive):
        name, size = archive[at : at + 16].rstrip(), int(archive[at + 48 : at + 58])
        data = archive[at + HEADER_SIZE : at + HEADER_SIZE + size]
        at += HEADER_SIZE + size + size % 2
        if name == b"//":
            long_names = data
        elif name[:1] == b"/" and name[1:].isdigit():
            yield long_names[int(name[1:]) :].partition(b"/\n")[0], data
        elif name[:1] != b"/":
            yield name.removesuffix(b"/"), data


def write_archive(members: list[Member]) -> bytes:
    long_names = b""
    entries = []
    for member in members:
        entries.append(_entry(b"/%d" % len(long_names), member.data))
        long_names += member.name + b"/\n"
    names_entry = _entry(b"//", long_names)
    symbols = [symbol + b"\0" for member in members for symbol in member.defines]

    def index(offsets: list[int]) -> bytes:
        return _entry(b"/", struct.pack(f">{len(offsets) + 1}I", len(offsets), *offsets) + b"".join(symbols))

    at = len(MAGIC) + len(index([0] * len(symbols))) + len(names_entry)
    offsets = []
    for member, entry in zip(members, entries, strict=True):
        offsets += [at] * len(member.defines)
        at += len(entry)
    return b"".join([MAGIC, index(offsets), names_entry, *entries])


def _entry(name: bytes, data: bytes) -> bytes:
    return b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(data)) + data + b"\n" * (len(data) % 2)
