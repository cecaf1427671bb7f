"""`add`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say
from envlock.workspace import edit


@click.command()
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@options.feature
@options.edited_platform
@options.pypi
@click.option("--editable", is_flag=True, help='With --pypi "NAME @ ./PATH": use the folder in place.')
@options.offline
def add(
    specs: tuple[str, ...], feature: str | None, platform: str | None, pypi: bool, editable: bool, offline: bool
) -> None:
    """A SPEC is such as numpy, "numpy>=2" or python=3.12."""
    with api.load(offline=offline) as workspace:
        edit.add(workspace, specs, feature, platform, pypi or editable, editable)
    say(f"added {', '.join(specs)}")
