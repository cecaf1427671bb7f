"""The failure that envlock can explain."""

from collections.abc import Iterable


class EnvlockError(Exception):
    """What went wrong and where, with a hint at what to do."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    import difflib  # Every command imports this module, and only failures need that one.

    close = difflib.get_close_matches(word.lower(), sorted(set(known)), n=3, cutoff=0.7)
    return f"did you mean {' or '.join(close)}?" if close else otherwise


def some(items: Iterable[str], most: int = 6) -> str:
    """A list for a message, cut short if it is long."""
    listed = list(items)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
