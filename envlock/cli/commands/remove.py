"""`remove`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say
from envlock.workspace import edit


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@options.feature
@options.edited_platform
@options.pypi
@options.offline
def remove(names: tuple[str, ...], feature: str | None, platform: str | None, pypi: bool, offline: bool) -> None:
    with api.load(offline=offline) as workspace:
        edit.remove(workspace, names, feature, platform, pypi)
    say(f"removed {', '.join(names)}")
