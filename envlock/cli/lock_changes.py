"""Showing how two locks differ."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from envlock import api
from envlock.base.errors import some
from envlock.cli.output import say, show, show_json
from envlock.cli.tables import show_table
from envlock.lockfile.diff import Change, changes
from envlock.lockfile.model import Lock
from envlock.project.model import LockTarget


class Row(NamedTuple):
    package: str
    kind: str
    change: str
    old: str | None
    new: str | None
    cells: str


def show_changes(workspace: api.Workspace, old: Lock, new: Lock, form: str, if_none: str) -> None:
    found = changes(old, new)
    if form == "json":
        show_json(found)
        return
    if not found:
        say(if_none)
        return
    rows = _rows(found, old, new, workspace.project.requests())
    if form == "markdown":
        _show_markdown(Row._fields, rows)
    else:
        show_table(Row._fields, rows)


def _rows(found: list[Change], old: Lock, new: Lock, targets: Collection[LockTarget]) -> list[Row]:
    """A cell that came or went takes one row, and not one for each of its packages."""
    added, removed = _whole_cells(old, new)
    rows = []
    for verb, names in (("added", added), ("removed", removed)):
        if names:
            rows.append(Row("(a whole cell)", "", verb, "", "", some(sorted(names), 12)))
    for change in found:
        if not set(change.cells) <= added | removed:
            cells = _cells_text(change, targets)
            rows.append(Row(change.name, change.kind, change.change, change.old, change.new, cells))
    return rows


def _whole_cells(old: Lock, new: Lock) -> tuple[set[str], set[str]]:
    """Those added and those removed. Against no lock at all there are none, so that each package is listed."""
    before = {target.environment for target in old.targets}
    after = {target.environment for target in new.targets}
    if not before:
        return set(), set()
    return after - before, before - after


def _cells_text(change: Change, targets: Collection[LockTarget]) -> str:
    every = sorted(target.environment for target in targets if target.platform == change.platform)
    is_everywhere = change.cells == every and len(every) > 1
    text = "all" if is_everywhere else some(change.cells, 12)
    if len({target.platform for target in targets}) > 1:
        text += f" ({change.platform})"
    return text


def _show_markdown(header: Sequence[str], rows: list[Row]) -> None:
    rule = ["---"] * len(header)
    for row in (header, rule, *rows):
        escaped = [re.sub(r"([|\\<\[`*])", r"\\\1", text or "") for text in row]
        show("| " + " | ".join(escaped) + " |")
