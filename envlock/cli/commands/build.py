"""`build`."""

import os
import shutil
import sys
from collections import Counter

import click

from envlock import api
from envlock.base.errors import some
from envlock.cli import options
from envlock.cli.output import say, show, show_json
from envlock.workspace.build_report import BuildReport


@click.command()
@click.argument("outputs", metavar="[OUTPUT]...", nargs=-1)
@click.option("--check", is_flag=True, help="Build again, and name the files that differ.")
@click.option("--why", is_flag=True, help="Say what changed for each step that ran.")
@click.option("--shell", "shell_in", metavar="STEP[:CELL]", help="Open a shell in a step, where it failed if it did.")
@click.option("--log", "log_of", metavar="STEP[:CELL]", help="Print a step's log.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the steps on this Dask cluster.")
@options.lock_modes
@options.as_json
def build(
    outputs: tuple[str, ...],
    check: bool,
    why: bool,
    shell_in: str | None,
    log_of: str | None,
    scheduler: str | None,
    locked: bool,
    frozen: bool,
    offline: bool,
    as_json: bool,
) -> int:
    mode = options.mode_of(locked, frozen)
    with api.load(offline=offline) as workspace:
        if shell_in:
            from envlock.workspace.debug_step import enter_step

            return enter_step(workspace, shell_in, mode)
        if log_of:
            from envlock.workspace.debug_step import find_log

            with find_log(workspace, log_of, mode).open("rb") as log:
                shutil.copyfileobj(log, sys.stdout.buffer)
            return 0
        done = api.build(workspace, outputs, mode, check, scheduler)
    _say_summary(done)
    if as_json:
        show_json(done)
        return 0
    if why:
        _show_reasons(done)
    for output in done.outputs:
        show(os.path.relpath(output.path))
    return 0


def _say_summary(done: BuildReport) -> None:
    for check in done.checks:
        if check.status != "passed":
            say(f"{_label(check.name, check.cell)} was {check.status}")
    counts = Counter(step.status for step in done.steps)
    say("steps: " + ", ".join(f"{count} {status}" for status, count in counts.items()))


def _show_reasons(done: BuildReport) -> None:
    for step in done.steps:
        reasons = some(step.why, 8) or "nothing changed"
        show(f"{_label(step.name, step.cell)}: {step.status}; {reasons}")


def _label(name: str, cell: str | None) -> str:
    return f"{name} ({cell})" if cell else name
