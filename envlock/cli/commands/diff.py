"""`diff`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.lock_changes import show_changes
from envlock.workspace.diff import lock_at


@click.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option("--format", "form", type=click.Choice(["table", "markdown", "json"]), default="table")
@click.option("--markdown", is_flag=True, help="The same as --format markdown.")
@options.as_json
def diff(revision: str, form: str, markdown: bool, as_json: bool) -> None:
    """REV is a git revision, by default HEAD, or the path of another lock."""
    if as_json:
        form = "json"
    elif markdown:
        form = "markdown"
    with api.load(offline=True) as workspace:
        old = lock_at(workspace, revision)
        new = workspace.read_lock()
    show_changes(workspace, old, new, form, f"no package differs from {revision}")
