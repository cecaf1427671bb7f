"""`pack`."""

from pathlib import Path
from typing import Any

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say, size_text
from envlock.workspace.pack import PackRequest, write_pack


@click.command()
@click.argument("file", type=options.FILE)
@click.option("-e", "--environment", "environments", multiple=True, metavar="ENV", help="By default, all.")
@click.option("-p", "--platform", "platforms", multiple=True, help="By default, this machine's.")
@click.option("--sources/--no-sources", default=None, help="All that builds need. It is on unless -e is given.")
@click.option("--outputs", is_flag=True, help="The step outputs that this store has.")
@click.option("--without", multiple=True, type=options.FILE, help="Leave out what this earlier pack held.")
@options.signing_key
@options.also
@options.lock_modes
def pack(file: Path, locked: bool, frozen: bool, offline: bool, **request: Any) -> None:
    with api.load(offline=offline) as workspace:
        sent = write_pack(workspace, file, PackRequest(**request), options.mode_of(locked, frozen))
    say(f"wrote {file}: {sent.sent} entries, {size_text(sent.bytes)}")
