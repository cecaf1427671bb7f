"""Writing to the terminal, and leaving."""

import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from envlock import inputs
from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.cli.fast.plain import plain

_SYSTEM_HINTS = {
    errno.ENOSPC: "free some space or inodes; `envlock store gc` may help. Nothing was lost",
    errno.EDQUOT: "a quota of space or files is used up; `envlock store gc` may help. Nothing was lost",
    errno.EROFS: "if this is the store, set ENVLOCK_STORE to a folder that you can write",
    errno.EACCES: "check who owns it",
}


class Signalled(KeyboardInterrupt):
    """It unwinds as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def open_streams() -> None:
    """Output is UTF-8 whatever the locale. A closed stream is reopened, or else the next file would take its place."""
    for number, (name, flags) in enumerate(
        {"stdin": os.O_RDONLY, "stdout": os.O_RDONLY, "stderr": os.O_WRONLY}.items()
    ):
        if getattr(sys, name) is None:
            # Writing to stdout then fails, as it should.
            if (opened := os.open(os.devnull, flags)) != number:
                os.dup2(opened, number, inheritable=False)
            setattr(sys, name, open(number, "w" if number else "r", closefd=False))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and (stream.encoding, stream.errors) != ("utf-8", "backslashreplace"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


class Terminal(report.Listener):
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


def _write_line(descriptor: int, text: str) -> None:
    if descriptor == 2:
        with suppress(OSError):  # `leave` reports it.
            sys.stdout.flush()  # So that a log of both streams is in order.
    (sys.stdout if descriptor == 1 else sys.stderr).write(text + "\n")


def say(text: str) -> None:
    from envlock.net.secret import hidden
    from envlock.net.urls import without_secrets

    _write_line(2, plain(hidden(without_secrets(text))))


def show(text: str) -> None:
    _write_line(1, plain(text))


def plain_json(text: str) -> str:
    """JSON leaves the second block of control characters bare, and terminals obey it."""
    return text if text.isascii() else text.translate({code: f"\\u{code:04x}" for code in range(0x80, 0xA0)})


def show_json(value: object) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    _write_line(1, plain_json(text))


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [list(header), *([plain("" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
    if sys.stdout.isatty() and not inputs.variable("NO_COLOR"):
        lines[0] = f"\x1b[1m{lines[0]}\x1b[0m"
    _write_line(1, "\n".join(lines))


def show_grid(cells: Sequence[tuple[str, dict[str, str], str]], last: tuple[str, dict[str, str]] | None = None) -> None:
    """Stacks down the side and Pythons along the top; a cell is its name, its axes and its text.

    `last` is one more column: its heading, and its text for each cell's name.
    """
    from envlock.project.matrix import part

    grid: dict[str, dict[str, tuple[str, str]]] = {}
    for name, axes, text in cells:
        column = part("python", axes["python"]) if "python" in axes else ""
        row = "-".join(word for word in name.split("-") if word != column) or "cpu"
        grid.setdefault(row, {})[column] = name, text
    columns = sorted(
        {column for row in grid.values() for column in row}, key=lambda name: (not name, name[:3], len(name), name)
    )
    rows = [[label, *(row[column][1] if column in row else "-" for column in columns)] for label, row in grid.items()]
    for line, row_cells in zip(rows, grid.values(), strict=True) if last else ():
        line.append(" / ".join(dict.fromkeys(last[1][name] for name, _ in row_cells.values())) if last else "")
    show_table(["", *columns, *(last[:1] if last else ())], rows)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"


def leave(status: int) -> NoReturn:
    """Exit without the interpreter's clean-up, which is slow and which py-rattler's threads can crash."""
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        status = status or 141
    except OSError as error:
        say(f"error: cannot write the output: {error.strerror}")
        status = 1
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)


def fail(error: BaseException) -> NoReturn:
    """Explain a failure and leave. One that envlock did not foresee keeps its traceback."""
    open_streams()
    if isinstance(error, BrokenPipeError):
        leave(141)
    if isinstance(error, KeyboardInterrupt):
        from envlock.cli.children import end_children

        end_children()
        leave(128 + (error.number if isinstance(error, Signalled) else signal.SIGINT))
    if isinstance(error, OSError):
        where = error.filename2 or error.filename
        message = f"{where}: {error.strerror}" if where else error.strerror or str(error)
        error = EnvlockError(message, _SYSTEM_HINTS.get(error.errno or 0, ""))
    if isinstance(error, ValueError) and "embedded null" in str(error):
        error = EnvlockError("a path or a variable holds a NUL character", "look for %00 or \\u0000 in the manifest")
    if isinstance(error, EnvlockError):
        say(f"error: {error}")
    else:
        import traceback

        say("".join(traceback.format_exception(error)) + "error: this is a fault in envlock; please report it")
    leave(1)
