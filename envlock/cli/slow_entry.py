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
        first = invocation.command[0] if invocation.command else ""
        if not environment and first in workspace.project.environments and workspace.project.environments[first].axes:
            raise click.UsageError(f"{first} is an environment; name it with -e {first}")
        activation = prepare(workspace, name or environment or home_of_task(workspace.project, first), mode)
    invocation.flags = [
        flag for flag, given in (("--locked", locked), ("--frozen", frozen), ("--offline", offline)) if given
    ]
    sys.stderr.flush()
    enter(activation, invocation)
