"""Messages that cannot steer a terminal. Part of the fast path."""

import os


def plain(text: str) -> str:
    """Text that cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return character.encode("unicode_escape").decode()


def tell(note: str) -> None:
    os.write(2, plain(f"envlock: {note}\n").encode())
