"""`import`."""

from pathlib import Path

import click

from envlock.cli import options
from envlock.cli.output import say


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("-f", "--feature", default="", help="Make it an environment of this name.")
@options.offline
def import_(file: Path, feature: str, offline: bool) -> None:
    """FILE is an environment.yml, a requirements.txt, a conda-lock.yml, an explicit list or a pylock.toml."""
    from envlock.workspace.import_ import import_file

    manifest = import_file(file, Path(), feature, offline)
    say(f"imported {file} into {manifest.name}")
