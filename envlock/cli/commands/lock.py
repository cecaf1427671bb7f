"""`lock`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say
from envlock.lockfile.model import Lock


@click.command()
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the lock is stale.")
@click.option("--update", is_flag=True, help="Move the NAMEs, or else all packages, to their newest.")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.offline
def lock(check: bool, update: bool, names: tuple[str, ...], offline: bool) -> None:
    if (names and not update) or (check and update):
        raise click.UsageError("use --check, or --update with any names, or neither")
    with api.load(offline=offline) as workspace:
        if check:
            workspace.check()
        before = None
        if workspace.is_conflicted:
            say("repairing a merge conflict: both sides' pins are kept, and the later where they differ")
        elif update and workspace.lock_text:
            before = workspace.read_lock()
        changed = False
        if not check:
            changed = api.lock(workspace, names if update else None)
        if before and changed:
            _say_moves(before, workspace.read_lock())
        name = workspace.project.lock_path.name
        say(f"wrote {name}" if changed else f"{name} is up to date")


def _say_moves(before: Lock, after: Lock) -> None:
    from envlock.lockfile.diff import changes

    moves = {f"  {each.name} {each.old or '(none)'} -> {each.new or '(none)'}" for each in changes(before, after)}
    say("\n".join(sorted(moves)))
