"""Messages that cannot steer a terminal. Part of the fast path."""

import os


def plain(text: str) -> str:
    """Text that cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def tell(note: str) -> None:
    os.write(2, plain(f"envlock: {note}\n").encode())
