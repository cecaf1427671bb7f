"""Putting an environment's path where a package has a placeholder, in bounded memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

ENCODINGS = ("utf-8", "utf-16-le", "utf-32-le")
MAX_SHEBANG = 127
_CODING = re.compile(rb"[ \t\f]*#.*?(coding[:=][ \t]*[-\w.]+)")


def rewritten(chunks: Iterator[bytes], placeholder: str, prefix: str, encodings: Sequence[str]) -> Iterator[bytes]:
    """`encodings` are those of a binary file's strings; a text file has none."""
    if encodings:
        for encoding in encodings:
            chunks = _replaced(chunks, placeholder.encode(encoding), prefix.encode(encoding), "\0".encode(encoding))
        yield from chunks
        return
    old, new = placeholder.encode(), prefix.encode()
    first = next(chunks, b"")
    line, newline, rest = first.partition(b"\n")
    if line.startswith(b"#!") and line[2:].lstrip().startswith(old):
        program, _, arguments = line[2:].strip()[len(old) :].partition(b" ")
        yield shebang(new + program, arguments.replace(old, new), rest)
        first = newline + rest
    yield from _replaced(chain([first], chunks), old, new, b"")


def has_wide_placeholder(chunks: Iterable[bytes], placeholder: str) -> bool:
    """Few files do, and knowing which saves two searches in every environment."""
    marks = [placeholder.encode(encoding) for encoding in ENCODINGS[1:]]
    data = b""
    for chunk in chunks:
        data = data[-len(marks[-1]) :] + chunk
        if any(mark in data for mark in marks):
            return True
    return False


def _replaced(chunks: Iterable[bytes], old: bytes, new: bytes, terminator: bytes) -> Iterator[bytes]:
    """With a terminator, the file keeps its size: a string that shrinks is padded at its end."""
    held = b""
    owed = 0
    width = len(terminator)
    for chunk in chunks:
        data, start, pieces = held + chunk, 0, []
        while True:
            hit = data.find(old, start)
            if owed and (end := _find_aligned(data, terminator, start, len(data) if hit < 0 else hit)) >= 0:
                pieces += [data[start:end], bytes(owed)]
                start, owed = end, 0
            if hit < 0:
                break
            pieces += [data[start:hit], new]
            start = hit + len(old)
            owed += len(old) - len(new) if width else 0
        # The tail may begin a placeholder that the next chunk ends.
        cut = max(start, len(data) - len(old) + 1)
        cut -= (cut - start) % width if owed else 0
        yield b"".join([*pieces, data[start:cut]])
        held = data[cut:]
    yield held + bytes(owed)


def _find_aligned(data: bytes, terminator: bytes, start: int, end: int) -> int:
    found = data.find(terminator, start, end)
    while found >= 0 and (found - start) % len(terminator):
        found = data.find(terminator, found + 1, end)
    return found


def shebang(program: bytes, arguments: bytes = b"", body: bytes = b"") -> bytes:
    """A script's first line, or two lines where the kernel could not take the path."""
    line = b" ".join(filter(None, [b"#!" + program, arguments]))
    if len(line) <= MAX_SHEBANG and not re.search(rb"\s", program):
        return line
    name = program.rpartition(b"/")[2]
    if not name.startswith((b"python", b"pypy")) or b"\n" in program:
        return b"#!/usr/bin/env " + (b"-S %b %b" % (name, arguments) if arguments else name)
    # To Python the second line is a comment, so a docstring and __future__ imports still come
    # first. To sh the form feed starts a command, which fails in silence before the exec.
    words = b" ".join(b"'%b'" % word.replace(b"'", b"'\\''") for word in filter(None, [program, arguments]))
    coding = _CODING.match(body)
    return b'#!/bin/sh\n\f# 2>/dev/null; exec %b "$0" "$@"%b' % (words, b" # " + coding[1] if coding else b"")
