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
from envlock.cli.tables import GridCell, show_grid
from envlock.project.matrix import part
from envlock.project.model import Project
from envlock.workspace.build import ChecksFailed
from envlock.workspace.build_report import BuildReport, CheckReport, StepReport


@click.command()
@click.argument("outputs", metavar="[OUTPUT]...", nargs=-1)
@click.option(
    "-e",
    "--environment",
    "environments",
    metavar="ENV",
    multiple=True,
    shell_complete=options.environment_names,
    help="Build only what these cells need; a pattern takes several.",
)
@click.option("-p", "--platform", "platforms", multiple=True, help="Build only for these platforms.")
@click.option("--check", is_flag=True, help="Build again, and name the files that differ.")
@click.option("--why", is_flag=True, help="Say what changed for each step that ran.")
@click.option("--shell", "shell_in", metavar="STEP[:CELL]", help="Open a shell in a step, a test or a package's build.")
@click.option("--log", "log_of", metavar="STEP[:CELL]", help="Print a step's log.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the steps on this Dask cluster.")
@options.lock_modes
@options.as_json
def build(
    outputs: tuple[str, ...],
    environments: tuple[str, ...],
    platforms: tuple[str, ...],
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
    environment = environments[0] if environments else None
    with api.load(offline=offline) as workspace:
        if shell_in:
            from envlock.workspace.debug_step import enter_step

            return enter_step(workspace, shell_in, environment, mode)
        if log_of:
            from envlock.workspace.debug_step import find_log

            with find_log(workspace, log_of, environment, mode).open("rb") as log:
                shutil.copyfileobj(log, sys.stdout.buffer)
            return 0
        try:
            done = api.build(workspace, outputs, mode, check, scheduler, environments, platforms)
        except ChecksFailed as failed:
            say(f"error: {failed}")
            _show_report(workspace.project, failed.report, why, as_json)
            return 1
    _show_report(workspace.project, done, why, as_json)
    return 0


def _show_report(project: Project, done: BuildReport, why: bool, as_json: bool) -> None:
    _say_summary(done)
    _say_grids(project, done)
    if as_json:
        show_json(done)
        return
    if why:
        _show_reasons(done)
    for output in done.outputs:
        show(os.path.relpath(output.path))


def _say_summary(done: BuildReport) -> None:
    for check in done.checks:
        if check.status == "failed":
            say(f"{_label(check)} failed, so what it checks is not in dist")
        elif check.status != "passed":
            say(f"{_label(check)} was {check.status}")
    for each in done.not_built:
        say(f"{each.output} was not built for {each.platform}: {each.reason}")
    counts = Counter(step.status for step in done.steps)
    say("steps: " + ", ".join(f"{count} {status}" for status, count in counts.items()))


def _say_grids(project: Project, done: BuildReport) -> None:
    """One for each output that has tests, on each platform."""
    grids: dict[str, list[GridCell]] = {}
    for check in done.checks:
        if check.tests:
            cell = check.cell or "default"
            text = {"passed": "pass", "failed": "FAIL"}.get(check.status, "not run")
            heading = " on ".join(filter(None, [f"tests of {check.tests}", check.platform]))
            grids.setdefault(heading, []).append(GridCell(cell, _python_axis(project, cell), text))
    for heading, cells in grids.items():
        say(f"{heading}:")
        show_grid(cells, stream=sys.stderr)


def _python_axis(project: Project, cell: str) -> dict[str, str]:
    pythons = {each.axes["python"] for each in project.environments.values() if "python" in each.axes}
    python = next((each for each in pythons if part("python", each) in cell.split("-")), None)
    return {"python": python} if python else {}


def _show_reasons(done: BuildReport) -> None:
    for step in done.steps:
        reasons = some(step.why, 8) or "nothing changed"
        show(f"{_label(step)}: {step.status}; {reasons}")


def _label(report: StepReport | CheckReport) -> str:
    where = ", ".join(filter(None, [report.cell, report.platform]))
    return f"{report.name} ({where})" if where else report.name
