"""`run`."""

from typing import Any

import click

from envlock import api
from envlock.cli import options
from envlock.cli.fast.enter import Invocation
from envlock.cli.slow_entry import prepare_and_enter


@click.command(context_settings={"allow_interspersed_args": False})
@options.environment
@click.option("--all", "everywhere", is_flag=True, help="In every environment, side by side; -e takes patterns too.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="With several environments, how many at once.")
@options.lock_modes
@click.argument("command", nargs=-1, required=True)
def run(command: tuple[str, ...], everywhere: bool, jobs: int | None, **rest: Any) -> int:
    """COMMAND is a program or a task."""
    if everywhere or set(rest["environment"] or "") & set("*?["):
        from envlock.cli.run_all import run_in_all

        with api.load(offline=rest["offline"]) as workspace:
            mode = options.mode_of(rest["locked"], rest["frozen"])
            return run_in_all(workspace, rest["environment"] or "*", list(command), mode, jobs)
    prepare_and_enter(Invocation("run", list(command)), None, **rest)
    return 0
