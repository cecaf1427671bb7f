"""`lock`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say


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
        before = workspace.read_lock() if workspace.lock_text and not workspace.is_conflicted and update else None
        if workspace.is_conflicted:
            say("repairing a merge conflict: both sides' pins are kept, and the later where they differ")
        changed = not check and api.lock(workspace, names if update else None)
        if before and changed:
            from envlock.lockfile.diff import changes

            moved = {
                f"  {c.name} {c.old or '(none)'} -> {c.new or '(none)'}" for c in changes(before, workspace.read_lock())
            }
            say("\n".join(sorted(moved)))
        name = workspace.project.lock_path.name
        say(f"wrote {name}" if changed else f"{name} is up to date")
