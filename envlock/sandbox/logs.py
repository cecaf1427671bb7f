"""The end of a command's log, for an error message."""

from pathlib import Path

TAIL_LINES = 25
_TAIL_BYTES = 16_000
_LINE_LENGTH = 300


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").expandtabs().splitlines()
    return "\n".join(f"  | {line[:_LINE_LENGTH]}" for line in lines[-TAIL_LINES:])
