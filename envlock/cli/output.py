"""Writing to the terminal: `say` is for messages, on stderr, and `show` is for data, on stdout."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from envlock.base import report
from envlock.cli.fast.plain import plain


def open_streams() -> None:
    """Output is UTF-8 whatever the locale. A closed stream is reopened, or else the next file would take its place."""
    if sys.stdin is None:
        sys.stdin = _reopened(0, os.O_RDONLY, "r")
    if sys.stdout is None:
        sys.stdout = _reopened(1, os.O_RDONLY, "w")  # Writing then fails, as it should.
    if sys.stderr is None:
        sys.stderr = _reopened(2, os.O_WRONLY, "w")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and (stream.encoding, stream.errors) != ("utf-8", "backslashreplace"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _reopened(descriptor: int, flags: int, mode: str) -> IO[Any]:
    opened = os.open(os.devnull, flags)
    if opened != descriptor:
        os.dup2(opened, descriptor, inheritable=False)
    return open(descriptor, mode, closefd=False)


def say(text: str) -> None:
    from envlock.net.secret import hidden
    from envlock.net.urls import without_secrets

    line = plain(hidden(without_secrets(text)))
    with suppress(OSError):  # `leave` reports it.
        sys.stdout.flush()  # So that a log of both streams is in order.
    sys.stderr.write(line + "\n")


def show(text: str) -> None:
    sys.stdout.write(plain(text) + "\n")


def show_json(value: object) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    sys.stdout.write(plain_json(text) + "\n")


def plain_json(text: str) -> str:
    """JSON leaves the second block of control characters bare, and terminals obey it."""
    if text.isascii():
        return text
    return text.translate({code: f"\\u{code:04x}" for code in range(0x80, 0xA0)})


def size_text(size: float) -> str:
    if size < 1000:
        return f"{size:.0f} B"
    for unit in ("kB", "MB"):
        size /= 1000
        if size < 1000:
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} GB"


class Terminal(report.Listener):
    """It shows what the library reports."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._drawing = threading.Lock()

    def note(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            say(f"warning: {text}")

    def confirm(self, question: str) -> bool:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        say(f"{question} [y/N]")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[report.Advance]:
        if not sys.stderr.isatty() or not self._drawing.acquire(blocking=False):
            say(label)
            yield lambda amount: None
            return
        from rich import console, progress

        columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
        screen = console.Console(stderr=True)
        try:
            with progress.Progress(label, *columns, console=screen, transient=True) as bars:
                task = bars.add_task(label, total=total or None)
                yield lambda amount: bars.advance(task, amount)
        finally:
            self._drawing.release()
