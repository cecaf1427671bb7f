"""`init`."""

from pathlib import Path

import click

from envlock.cli.output import say
from envlock.workspace.init import init as write_manifest


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("-c", "--channel", multiple=True, help="A channel; by default conda-forge.")
@click.option("-p", "--platform", multiple=True, help="A platform; by default this machine's.")
@click.option("--python", multiple=True, help="A Python version for the matrix; give it once for each.")
def init(folder: Path, channel: tuple[str, ...], platform: tuple[str, ...], python: tuple[str, ...]) -> None:
    manifest = write_manifest(folder, channel, platform, python)
    say(f"wrote {manifest}")
