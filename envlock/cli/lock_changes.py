"""Showing how two locks differ."""

import re

from envlock import api
from envlock.base.errors import some
from envlock.cli.output import say, show, show_json, show_table
from envlock.lockfile.diff import changes
from envlock.lockfile.model import Lock


def show_changes(workspace: api.Workspace, old: Lock, new: Lock, form: str, if_none: str) -> None:
    found = changes(old, new)
    before, after = ({target.environment for target in lock.targets} for lock in (old, new))
    whole = (after - before, before - after) if before else (set(), set())
    requests = workspace.project.requests()
    if form == "json":
        show_json(found)
        return
    if not found:
        say(if_none)
        return
    several = len({target.platform for target in requests}) > 1
    header = ("package", "kind", "change", "old", "new", "cells")
    rows: list[tuple[str | None, ...]] = []
    for verb, names in (("added", whole[0]), ("removed", whole[1])):
        rows += [("(a whole cell)", "", verb, "", "", some(sorted(names), 12))] if names else []
    for change in (change for change in found if not set(change.cells) <= whole[0] | whole[1]):
        every = sorted(target.environment for target in requests if target.platform == change.platform)
        cells = "all" if change.cells == every and len(every) > 1 else some(change.cells, 12)
        rows.append(
            (change.name, change.kind, change.change, change.old, change.new, cells + f" ({change.platform})" * several)
        )
    if form == "markdown":
        for row in (header, ["---"] * len(header), *rows):
            show("| " + " | ".join(re.sub(r"([|\\<\[`*])", r"\\\1", cell or "") for cell in row) + " |")
    else:
        show_table(header, rows)
