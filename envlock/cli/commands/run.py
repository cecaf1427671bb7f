"""`run`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.fast import is_pattern
from envlock.cli.fast.enter import Invocation
from envlock.cli.slow_entry import prepare_and_enter


@click.command(context_settings={"allow_interspersed_args": False})
@options.environment
@click.option("--all", "everywhere", is_flag=True, help="In every environment, side by side; -e takes patterns too.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="With several environments, how many at once.")
@options.lock_modes
@click.argument("command", nargs=-1, required=True)
def run(
    command: tuple[str, ...],
    environment: str | None,
    everywhere: bool,
    jobs: int | None,
    locked: bool,
    frozen: bool,
    offline: bool,
) -> int:
    """COMMAND is a program or a task."""
    if everywhere or is_pattern(environment or ""):
        from envlock.cli.run_all import run_in_all

        with api.load(offline=offline) as workspace:
            return run_in_all(workspace, environment or "*", list(command), options.mode_of(locked, frozen), jobs)
    invocation = Invocation("run", list(command))
    prepare_and_enter(invocation, None, environment=environment, locked=locked, frozen=frozen, offline=offline)
    return 0
