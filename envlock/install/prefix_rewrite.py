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
        yield from _rewritten_binary(chunks, placeholder, prefix, encodings)
    else:
        yield from _rewritten_text(chunks, placeholder.encode(), prefix.encode())


def _rewritten_binary(chunks: Iterator[bytes], old: str, new: str, encodings: Sequence[str]) -> Iterator[bytes]:
    for encoding in encodings:
        chunks = _replaced(chunks, old.encode(encoding), new.encode(encoding), terminator="\0".encode(encoding))
    return chunks


def _rewritten_text(chunks: Iterator[bytes], old: bytes, new: bytes) -> Iterator[bytes]:
    first = next(chunks, b"")
    line, newline, rest = first.partition(b"\n")
    if line.startswith(b"#!") and line[2:].lstrip().startswith(old):
        after_placeholder = line[2:].strip()[len(old) :]
        program, _, arguments = after_placeholder.partition(b" ")
        yield shebang(new + program, arguments.replace(old, new), rest)
        first = newline + rest
    yield from _replaced(chain([first], chunks), old, new, terminator=b"")


def has_wide_placeholder(chunks: Iterable[bytes], placeholder: str) -> bool:
    """Few files do, and knowing which saves two searches in every environment."""
    marks = [placeholder.encode(encoding) for encoding in ENCODINGS[1:]]
    overlap = max(map(len, marks))  # A mark may lie across two chunks.
    data = b""
    for chunk in chunks:
        data = data[-overlap:] + chunk
        if any(mark in data for mark in marks):
            return True
    return False


def _replaced(chunks: Iterable[bytes], old: bytes, new: bytes, terminator: bytes) -> Iterator[bytes]:
    """With a terminator, the file keeps its size: a string that shrinks is padded at its end."""
    width = len(terminator)
    shrinkage = len(old) - len(new) if terminator else 0
    held = b""  # The tail of the last chunk.
    owed = 0  # The padding that is due where the current string ends.
    for chunk in chunks:
        data = held + chunk
        start = 0
        pieces = []
        while True:
            hit = data.find(old, start)
            if owed:
                limit = hit if hit >= 0 else len(data)
                end = _find_aligned(data, terminator, start, limit)
                if end >= 0:
                    pieces += [data[start:end], bytes(owed)]
                    start = end
                    owed = 0
            if hit < 0:
                break
            pieces += [data[start:hit], new]
            start = hit + len(old)
            owed += shrinkage
        # The tail may begin a placeholder that the next chunk ends.
        cut = max(start, len(data) - len(old) + 1)
        if owed:  # The search for the terminator has to go on from a whole character.
            cut -= (cut - start) % width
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
    words = [program, arguments] if arguments else [program]
    line = b"#!" + b" ".join(words)
    if len(line) <= MAX_SHEBANG and not re.search(rb"\s", program):
        return line
    name = program.rpartition(b"/")[2]
    if name.startswith((b"python", b"pypy")) and b"\n" not in program:
        return _through_sh(words, body)
    if arguments:
        return b"#!/usr/bin/env -S %b %b" % (name, arguments)
    return b"#!/usr/bin/env " + name


def _through_sh(words: list[bytes], body: bytes) -> bytes:
    """Two lines that make sh start Python on the script.

    To Python the second is a comment, so a docstring and __future__ imports still come first.
    To sh the form feed starts a command, which fails in silence before the exec.
    """
    command = b" ".join(map(_quoted, words))
    lines = b'#!/bin/sh\n\f# 2>/dev/null; exec %b "$0" "$@"' % command
    coding = _CODING.match(body)
    if coding:  # Python looks for it on the first two lines only.
        lines += b" # " + coding[1]
    return lines


def _quoted(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"
