"""`init`, `add` and `remove`."""

from pathlib import Path

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say
from envlock.workspace import edits

_feature = click.option("-f", "--feature", help="The feature to change, such as py37 or test.")
_pypi = click.option("--pypi", is_flag=True, help="These are PyPI projects.")
_platform = click.option("-p", "--platform", help="Change this platform's dependencies only.")


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("-c", "--channel", multiple=True, help="A channel; by default conda-forge.")
@click.option("-p", "--platform", multiple=True, help="A platform; by default this machine's.")
@click.option("--python", multiple=True, help="A Python version for the matrix; give it once for each.")
def init(folder: Path, channel: tuple[str, ...], platform: tuple[str, ...], python: tuple[str, ...]) -> None:
    say(f"wrote {edits.init(folder, channel, platform, python)}")


@click.command()
@click.argument("specs", metavar="SPEC...", nargs=-1, required=True)
@_feature
@_platform
@_pypi
@click.option("--editable", is_flag=True, help='With --pypi "NAME @ ./PATH": use the folder in place.')
@options.offline
def add(
    specs: tuple[str, ...], feature: str | None, platform: str | None, pypi: bool, editable: bool, offline: bool
) -> None:
    """A SPEC is such as numpy, "numpy>=2" or python=3.12."""
    with api.load(offline=offline) as workspace:
        edits.add(workspace, specs, feature, platform, pypi or editable, editable)
    say(f"added {', '.join(specs)}")


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@_feature
@_platform
@_pypi
@options.offline
def remove(names: tuple[str, ...], feature: str | None, platform: str | None, pypi: bool, offline: bool) -> None:
    with api.load(offline=offline) as workspace:
        edits.remove(workspace, names, feature, platform, pypi)
    say(f"removed {', '.join(names)}")
