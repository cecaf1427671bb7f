"""`shell-hook`."""

from typing import Any

import click

from envlock.cli import options
from envlock.cli.fast.enter import Invocation
from envlock.cli.slow_entry import prepare_and_enter


@click.command("shell-hook")
@options.environment_argument
@options.environment
@options.shell_kind
@click.option("--quiet", is_flag=True, help="Leave out notes.")
@options.lock_modes
def shell_hook(shell: str | None, quiet: bool, **rest: Any) -> None:
    """Use it as eval "$(envlock shell-hook)", or in fish as envlock shell-hook | source."""
    prepare_and_enter(Invocation("shell-hook", shell=shell or "", quiet=quiet), **rest)
