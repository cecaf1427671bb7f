"""`diff` and `outdated`."""

import re

import click

from envlock import api
from envlock.base.errors import some
from envlock.cli import options
from envlock.cli.output import say, show, show_json, show_table
from envlock.lockfile.diff import changes
from envlock.lockfile.model import Lock
from envlock.workspace.views import lock_at


@click.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option("--format", "form", type=click.Choice(["table", "markdown", "json"]), default="table")
@click.option("--markdown", is_flag=True, help="The same as --format markdown.")
@options.as_json
def diff(revision: str, form: str, markdown: bool, as_json: bool) -> None:
    """REV is a git revision, by default HEAD, or the path of another lock."""
    with api.load(offline=True) as workspace:
        old, new = lock_at(workspace, revision), workspace.read_lock()
    _show_changes(
        workspace,
        old,
        new,
        "json" if as_json else "markdown" if markdown else form,
        f"no package differs from {revision}",
    )


@click.command()
@options.offline
@options.as_json
def outdated(offline: bool, as_json: bool) -> None:
    """It writes nothing. For what the manifest holds back, see `why`."""
    with api.load(offline=offline) as workspace:
        old, new = workspace.read_lock(), workspace.resolve(workspace.project, update=())
    _show_changes(workspace, old, new, "json" if as_json else "table", "nothing would move")


def _show_changes(workspace: api.Workspace, old: Lock, new: Lock, form: str, if_none: str) -> None:
    found = changes(old, new)
    before, after = ({place.environment for place in lock.places} for lock in (old, new))
    whole = (after - before, before - after) if before else (set(), set())
    requests = workspace.project.requests()
    if form == "json":
        show_json(found)
        return
    if not found:
        say(if_none)
        return
    several = len({place.platform for place in requests}) > 1
    header = ("package", "kind", "change", "old", "new", "cells")
    rows: list[tuple[str | None, ...]] = []
    for verb, names in (("added", whole[0]), ("removed", whole[1])):
        rows += [("(a whole cell)", "", verb, "", "", some(sorted(names), 12))] if names else []
    for change in (change for change in found if not set(change.cells) <= whole[0] | whole[1]):
        every = sorted(place.environment for place in requests if place.platform == change.platform)
        cells = "all" if change.cells == every and len(every) > 1 else some(change.cells, 12)
        rows.append(
            (change.name, change.kind, change.change, change.old, change.new, cells + f" ({change.platform})" * several)
        )
    if form == "markdown":
        for row in (header, ["---"] * len(header), *rows):
            show("| " + " | ".join(re.sub(r"([|\\<\[`*])", r"\\\1", cell or "") for cell in row) + " |")
    else:
        show_table(header, rows)
