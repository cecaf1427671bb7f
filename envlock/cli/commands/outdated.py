"""`outdated`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.lock_changes import show_changes


@click.command()
@options.offline
@options.as_json
def outdated(offline: bool, as_json: bool) -> None:
    """It writes nothing. For what the manifest holds back, see `why`."""
    with api.load(offline=offline) as workspace:
        old = workspace.read_lock()
        new = workspace.resolve(workspace.project, update=())
    show_changes(workspace, old, new, "json" if as_json else "table", "nothing would move")
