"""`fetch`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say, show_json
from envlock.workspace.fetch import fetch_project


@click.command()
@options.lock_modes
@options.as_json
def fetch(locked: bool, frozen: bool, offline: bool, as_json: bool) -> None:
    with api.load(offline=offline) as workspace:
        names = fetch_project(workspace, options.mode_of(locked, frozen))
    say(f"the store has all {len(names)} files")
    if as_json:
        show_json({"steps": [], "outputs": [], "objects": names})
