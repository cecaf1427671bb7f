"""Messages and progress. The library reports here, and only a listener prints."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Listener:
    """Hears nothing. Subclass it and pass it to `listen`."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def confirm(self, question: str) -> bool:
        """Whether a person says yes."""
        return False

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Advance]:
        """A transfer of `total` bytes."""
        yield lambda amount: None


_listener = Listener()


def listen(listener: Listener) -> None:
    global _listener
    _listener = listener


def listener() -> Listener:
    return _listener


def note(text: str) -> None:
    _listener.note(text)


def warn(text: str) -> None:
    _listener.warn(text)
