"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from envlock.activate.shells import SHELLS
from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.project.load import load_project
from envlock.workspace.workspace import Mode

F = TypeVar("F", bound=Callable[..., Any])


def environment_names(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    report.listen(report.Listener())
    try:
        project = load_project(Path(ctx.find_root().params.get("folder") or "."))
    except (EnvlockError, OSError):
        return []
    return [name for name in project.environments if name.startswith(incomplete)]


environment = click.option(
    "-e", "--environment", metavar="ENV", shell_complete=environment_names, help="The environment to use."
)
platform = click.option("-p", "--platform", help="The platform; by default this machine's.")
offline = click.option("--offline", is_flag=True, help="Open no connection.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def lock_modes(command: F) -> F:
    command = click.option("--locked", is_flag=True, help="Fail if the lock is stale.")(command)
    command = click.option("--frozen", is_flag=True, help="Use the lock without checking it.")(command)
    return offline(command)


def mode_of(locked: bool, frozen: bool) -> Mode:
    if locked and frozen:
        raise click.UsageError("--locked and --frozen cannot be used together")
    if locked:
        return "locked"
    if frozen:
        return "frozen"
    return "update"


feature = click.option("-f", "--feature", help="The feature to change, such as py37 or test.")

pypi = click.option("--pypi", is_flag=True, help="These are PyPI projects.")

edited_platform = click.option("-p", "--platform", help="Change this platform's dependencies only.")

environment_argument = click.argument("name", metavar="[ENV]", required=False, shell_complete=environment_names)

shell_kind = click.option("--shell", type=click.Choice(SHELLS), help="The shell; by default, $SHELL.")

FILE = click.Path(dir_okay=False, path_type=Path)

signing_key = click.option("--key", type=FILE, help="The secret key that signs step outputs.")

also = click.option(
    "--also", multiple=True, type=click.Choice(("manual", "private", "unconfined")), help="Take these outputs too."
)
