"""A password or token. Only `reveal` gives its text, for the one request that needs it."""

from collections.abc import Callable
from typing import NoReturn, TypeVar
from urllib.parse import quote

T = TypeVar("T")
_SHORTEST_HIDDEN = 6  # Anything shorter would be found in ordinary words.
_revealed: set[str] = set()


class Secret:
    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        if len(self._text) >= _SHORTEST_HIDDEN:
            _revealed.update((self._text, quote(self._text, safe="", errors="replace")))
        return self._text

    def changed(self, change: Callable[[str], str]) -> "Secret":
        return Secret(change(self._text))

    def read_with(self, reader: Callable[[str], T]) -> T:
        """For a fact about it that is itself no secret."""
        return reader(self._text)

    def __repr__(self) -> str:
        return "***"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a secret cannot be written")


def hidden(text: str) -> str:
    """What a server or another program said, which may quote a secret that it was sent."""
    for secret in sorted(_revealed.copy(), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
