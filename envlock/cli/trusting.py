"""`trust`."""

import click

from envlock import api
from envlock.cli.output import say, show
from envlock.workspace.asks import asks_of


@click.command()
@click.option("-n", "--dry-run", is_flag=True, help="Show what it asks for, and allow nothing.")
@click.option("--revoke", is_flag=True, help="Take back all that was allowed.")
def trust(dry_run: bool, revoke: bool) -> None:
    """It allows just what it shows, so whatever the project asks for later needs your consent again."""
    if dry_run and revoke:
        raise click.UsageError("--dry-run and --revoke cannot be used together")
    with api.load(offline=True) as workspace:
        manifest, consent = workspace.project.path, workspace.trust
        if revoke:
            consent.revoke()
            say(f"{manifest} is no longer trusted")
            return
        asks = asks_of(workspace.project, consent) | consent.refused()
        if not asks:
            say(f"{manifest} asks for nothing that needs trust")
            return
        say(f"{manifest} {'asks to' if dry_run else 'may now'}:")
        for ask in sorted(map(str, asks)):
            show(f"  {ask}")
        if not dry_run:
            consent.grant(asks)
