"""The end of a command's log, for an error message."""

from pathlib import Path

TAIL_LINES = 25


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 16_000))
        lines = file.read().decode(errors="replace").expandtabs().splitlines()
    return "\n".join(f"  | {line[:300]}" for line in lines[-TAIL_LINES:])
