"""The end of a command's log, for an error message."""

from pathlib import Path

TAIL_LINES = 25
_TRACEBACK = "Traceback (most recent call last):"
_TRACEBACK_LINES = 6
_TAIL_BYTES = 64_000
_LINE_LENGTH = 300


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").expandtabs().splitlines()
    return "\n".join(f"  | {line[:_LINE_LENGTH]}" for line in _with_short_traceback(lines)[-TAIL_LINES:])


def _with_short_traceback(lines: list[str]) -> list[str]:
    """A backend's long traceback would push out what the compiler said before it."""
    if _TRACEBACK not in lines:
        return lines
    start = len(lines) - lines[::-1].index(_TRACEBACK)
    end = next((number for number in range(start, len(lines)) if not lines[number].startswith(" ")), len(lines))
    if end - start <= _TRACEBACK_LINES:
        return lines
    return [*lines[:start], "  ...", *lines[end - _TRACEBACK_LINES : end], *lines[end:]]
