"""Entering an environment that has no current stamp."""

import sys

import click

from envlock import api
from envlock.cli import options
from envlock.cli.fast.enter import Invocation, enter
from envlock.workspace.install import prepare
from envlock.workspace.select_environment import home_of_task


def prepare_and_enter(
    invocation: Invocation, name: str | None, environment: str | None, locked: bool, frozen: bool, offline: bool
) -> None:
    if name and environment:
        raise click.UsageError("name the environment once")
    mode = options.mode_of(locked, frozen)
    with api.load(offline=offline) as workspace:
        project = workspace.project
        first = invocation.command[0] if invocation.command else ""
        is_cell = first in project.environments and project.environments[first].axes
        if is_cell and not environment:
            raise click.UsageError(f"{first} is an environment; name it with -e {first}")
        asked = name or environment or home_of_task(project, first)
        activation = prepare(workspace, asked, mode)
    flags = {"--locked": locked, "--frozen": frozen, "--offline": offline}
    invocation.flags = [flag for flag, is_given in flags.items() if is_given]
    sys.stderr.flush()
    enter(activation, invocation)
