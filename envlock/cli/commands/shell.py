"""`shell`."""

from typing import Any

import click

from envlock.cli import options
from envlock.cli.fast.enter import Invocation
from envlock.cli.slow_entry import prepare_and_enter


@click.command()
@options.environment_argument
@options.environment
@options.shell_kind
@options.lock_modes
def shell(shell: str | None, **rest: Any) -> None:
    """With a piped stdin, it runs the commands that it reads."""
    prepare_and_enter(Invocation("shell", shell=shell or ""), **rest)
