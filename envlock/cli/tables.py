"""Rows and columns on the terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO

import msgspec

from envlock import inputs
from envlock.cli.fast.plain import plain
from envlock.project.matrix import part


def show_table(header: Sequence[str], rows: Sequence[Sequence[object]], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    texts = [list(header)]
    for row in rows:
        texts.append(["" if value is None else plain(str(value)) for value in row])
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = [_padded(row, widths) for row in texts]
    if stream.isatty() and not inputs.variable("NO_COLOR"):
        lines[0] = f"\x1b[1m{lines[0]}\x1b[0m"
    stream.write("\n".join(lines) + "\n")


def _padded(row: list[str], widths: list[int]) -> str:
    return "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()


class GridCell(msgspec.Struct, frozen=True):
    """What to show for one environment."""

    name: str
    axes: dict[str, str]
    text: str
    remark: str = ""


def show_grid(cells: Sequence[GridCell], remarks_heading: str = "", stream: TextIO | None = None) -> None:
    """Stacks down the side and Pythons along the top. Given a heading, each row ends with its cells' remarks."""
    grid: dict[str, dict[str, GridCell]] = {}
    for cell in cells:
        python = part("python", cell.axes["python"]) if "python" in cell.axes else ""
        stack = "-".join(word for word in cell.name.split("-") if word != python) or "cpu"
        grid.setdefault(stack, {})[python] = cell
    pythons = sorted({python for by_python in grid.values() for python in by_python}, key=_oldest_first)
    header = ["", *pythons]
    if remarks_heading:
        header.append(remarks_heading)
    rows = []
    for stack, by_python in grid.items():
        row = [stack]
        row += [by_python[python].text if python in by_python else "-" for python in pythons]
        if remarks_heading:
            row.append(" / ".join(dict.fromkeys(cell.remark for cell in by_python.values())))
        rows.append(row)
    show_table(header, rows, stream)


def _oldest_first(python: str) -> tuple[object, ...]:
    """py27, py39, py310, and last the column of those with no Python."""
    major = python[:3]
    return not python, major, len(python.removesuffix("t")), python
