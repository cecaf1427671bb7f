"""`why`."""

import click

from envlock import api
from envlock.base.errors import some
from envlock.cli import options
from envlock.cli.output import show, show_json
from envlock.lockfile.model import Lock
from envlock.resolve.why import explain_pin
from envlock.workspace.queries import target_for
from envlock.workspace.resolve import resolver_for

_MOST_LINES = 8


@click.command()
@click.argument("name")
@options.environment
@options.platform
@options.offline
@options.as_json
def why(name: str, environment: str | None, platform: str | None, offline: bool, as_json: bool) -> None:
    with api.load(offline=offline) as workspace, resolver_for(workspace.context, workspace.project) as resolver:
        target = target_for(workspace, environment, platform)
        hint = _where_else(workspace.read_lock(), name)
        answers = explain_pin(resolver, target, workspace.pins(target), name, hint)
    if as_json:
        show_json(answers)
        return
    for answer in answers:
        show(f"{answer.name} {answer.version} ({answer.kind}) is there because")
        _show_some(answer.chains)
        if answer.newest == answer.version:
            show("It is the newest version.")
        else:
            show(f"It is held back from {answer.newest} by" if answer.newest else "Also,")
            _show_some(answer.held_back_by)


def _where_else(lock: Lock, name: str) -> str:
    """The hint for a package that the chosen environment lacks."""
    having = set()
    for target, pins in lock.targets.items():
        if any(file.name == name.lower() for file in pins.files()):
            having.add(target.environment)
    return f"it is in {some(sorted(having))}" if having else ""


def _show_some(lines: list[str]) -> None:
    shown = lines[:_MOST_LINES]
    if len(lines) > _MOST_LINES:
        shown.append(f"and {len(lines) - _MOST_LINES} more; --json has all")
    show("\n".join(f"  {line}" for line in shown))
