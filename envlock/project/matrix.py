"""Expanding `[matrix]` into cells."""

import re

import msgspec

from envlock.base.errors import EnvlockError
from envlock.project.schema import Matrix


class Cell(msgspec.Struct, frozen=True):
    name: str
    axes: dict[str, str]
    features: list[str]
    requires: list[str]


def expand(matrix: Matrix) -> list[Cell]:
    if not matrix.python:
        raise EnvlockError("matrix.python: there are no values", 'list some, such as ["3.12"]')
    cells: dict[str, Cell] = {}
    for version in matrix.python:
        if not re.fullmatch(r"\d\.\d+(\.\d+)?", version):
            raise EnvlockError(
                f"matrix.python: {version!r} is not a Python version", 'give each value apart, such as "3.12"'
            )
        name = "py" + version.replace(".", "")
        if name in cells:
            raise EnvlockError(f"matrix.python: two values give the name {name}", "keep one of them")
        cells[name] = Cell(name, {"python": version}, [name], [f"python {version}.*"])
    return list(cells.values())
