"""`trust`."""

import click

from envlock.cli.output import say, show
from envlock.workspace.trust import trust_here


@click.command()
@click.option("-n", "--dry-run", is_flag=True, help="Show what it asks for, and allow nothing.")
@click.option("--revoke", is_flag=True, help="Take back all that was allowed.")
def trust(dry_run: bool, revoke: bool) -> None:
    """It allows just what it shows, so whatever the project asks for later needs your consent again."""
    if dry_run and revoke:
        raise click.UsageError("--dry-run and --revoke cannot be used together")
    consent, asks = trust_here()
    if revoke:
        consent.revoke()
        say(f"{consent.manifest} is no longer trusted")
        return
    if not asks:
        say(f"{consent.manifest} asks for nothing that needs trust")
        return
    say(f"{consent.manifest} {'asks to' if dry_run else 'may now'}:")
    for ask in sorted(map(str, asks)):
        show(f"  {ask}")
    if not dry_run:
        consent.grant(asks)
