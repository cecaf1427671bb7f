"""`export`."""

import sys
from functools import partial
from pathlib import Path
from typing import get_args

import click

from envlock import api
from envlock.base.files import check_replaceable, write_atomic
from envlock.cli import options
from envlock.cli.output import plain_json, say
from envlock.workspace.export import Format, export_text, has_format


@click.command()
@click.argument("form", metavar="FORMAT", type=click.Choice(get_args(Format)))
@click.option("-o", "--output", type=options.FILE, help="By default, stdout.")
@options.environment
@options.platform
@options.lock_modes
def export(
    form: Format,
    output: Path | None,
    environment: str | None,
    platform: str | None,
    locked: bool,
    frozen: bool,
    offline: bool,
) -> None:
    """FORMAT is conda-lock, explicit, environment, requirements, pylock or cyclonedx."""
    file = None if str(output) == "-" else output
    with api.load(offline=offline) as workspace:
        if output and output.resolve() in (workspace.project.path, workspace.project.lock_path.resolve()):
            raise click.UsageError(f"{output} is the project's own file")
        if file:
            check_replaceable(file, f"in the {form} format", partial(has_format, form))
        folder = output.resolve().parent if output else Path.cwd()
        text, left_out = export_text(workspace, form, folder, environment, platform, options.mode_of(locked, frozen))
    if left_out:
        say(f"the {form} format cannot hold these packages: {', '.join(sorted(set(left_out)))}")
    if file:
        write_atomic(file, text.encode())
        say(f"wrote {file}")
    else:
        sys.stdout.write(plain_json(text) if form == "cyclonedx" else text)
