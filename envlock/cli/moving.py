"""`import` and `export`."""

import sys
from functools import partial
from pathlib import Path
from typing import get_args

import click

from envlock import api
from envlock.base.files import check_replaceable, write_atomic
from envlock.cli import options
from envlock.cli.output import plain_json, say
from envlock.workspace import exporting


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("-f", "--feature", default="", help="Make it an environment of this name.")
@options.offline
def import_(file: Path, feature: str, offline: bool) -> None:
    """FILE is an environment.yml, a requirements.txt, a conda-lock.yml, an explicit list or a pylock.toml."""
    from envlock.workspace.importing import import_file

    say(f"imported {file} into {import_file(file, Path(), feature, offline).name}")


@click.command()
@click.argument("form", metavar="FORMAT", type=click.Choice(get_args(exporting.Format)))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="By default, stdout.")
@options.environment
@options.platform
@options.lock_modes
def export(
    form: exporting.Format,
    output: Path | None,
    environment: str | None,
    platform: str | None,
    locked: bool,
    frozen: bool,
    offline: bool,
) -> None:
    """FORMAT is conda-lock, explicit, environment, requirements, pylock or cyclonedx."""
    with api.load(offline=offline) as workspace:
        if output and output.resolve() in (workspace.project.path, workspace.project.lock_path.resolve()):
            raise click.UsageError(f"{output} is the project's own file")
        if output and str(output) != "-":
            check_replaceable(output, f"in the {form} format", partial(exporting.has_format, form))
        folder = output.resolve().parent if output else Path.cwd()
        text, left_out = exporting.export(
            workspace, form, folder, environment, platform, options.mode_of(locked, frozen)
        )
    if left_out:
        say(f"the {form} format cannot hold these packages: {', '.join(sorted(set(left_out)))}")
    if output and str(output) != "-":
        write_atomic(output, text.encode())
        say(f"wrote {output}")
    else:
        sys.stdout.write(plain_json(text) if form == "cyclonedx" else text)
