"""`unpack`."""

from pathlib import Path

import click

from envlock.cli import options
from envlock.cli.output import say
from envlock.context import Context
from envlock.workspace.pack import unpack_into_store


@click.command()
@click.argument("file", type=options.FILE)
def unpack(file: Path) -> None:
    with Context(offline=True) as context:
        count = unpack_into_store(context, file)
    say(f"unpacked {count} entries")
