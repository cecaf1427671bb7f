"""`install`, `run`, `shell` and `shell-hook`."""

import sys
from typing import Any

import click

from envlock import api
from envlock.cli import options
from envlock.cli.enter import Wish, enter
from envlock.cli.output import say
from envlock.env.shells import SHELLS
from envlock.workspace.choose import choose_name, home_of_task, platform_here
from envlock.workspace.install import prepare, rebuild

_name = click.argument("name", metavar="[ENV]", required=False, shell_complete=options.environment_names)
_shell = click.option("--shell", type=click.Choice(SHELLS), help="The shell; by default, $SHELL.")


@click.command()
@_name
@options.environment
@click.option("--all", "everything", is_flag=True, help="Every environment that is for this machine.")
@click.option("--rebuild", "rebuilt", multiple=True, metavar="NAME", help="Build this source package again.")
@options.lock_modes
def install(
    name: str | None,
    environment: str | None,
    everything: bool,
    rebuilt: tuple[str, ...],
    locked: bool,
    frozen: bool,
    offline: bool,
) -> None:
    environment = environment or name
    if everything and environment:
        raise click.UsageError("-e and --all cannot be used together")
    mode = options.mode_of(locked, frozen)
    with api.load(offline=offline) as workspace:
        project = workspace.project
        names: list[str | None] = [name for name in project.environments if everything and platform_here(project, name)]
        if rebuilt:
            rebuild(workspace, names or [environment], rebuilt, mode)
        for name in names or [environment]:
            api.realise(workspace, name, mode)
            say(f"{choose_name(project, name)} is ready at .envlock/envs/{choose_name(project, name)}")


def _enter(wish: Wish, name: str | None, environment: str | None, locked: bool, frozen: bool, offline: bool) -> None:
    if name and environment:
        raise click.UsageError("name the environment once")
    mode = options.mode_of(locked, frozen)
    with api.load(offline=offline) as workspace:
        first = wish.command[0] if wish.command else ""
        if not environment and first in workspace.project.environments and workspace.project.environments[first].axes:
            raise click.UsageError(f"{first} is an environment; name it with -e {first}")
        entrance = prepare(workspace, name or environment or home_of_task(workspace.project, first), mode)
    wish.flags = [flag for flag, given in (("--locked", locked), ("--frozen", frozen), ("--offline", offline)) if given]
    sys.stderr.flush()
    enter(entrance, wish)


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
    _enter(Wish("run", list(command)), None, **rest)
    return 0


@click.command()
@_name
@options.environment
@_shell
@options.lock_modes
def shell(shell: str | None, **rest: Any) -> None:
    """With a piped stdin, it runs the commands that it reads."""
    _enter(Wish("shell", shell=shell or ""), **rest)


@click.command("shell-hook")
@_name
@options.environment
@_shell
@click.option("--quiet", is_flag=True, help="Leave out notes.")
@options.lock_modes
def shell_hook(shell: str | None, quiet: bool, **rest: Any) -> None:
    """Use it as eval "$(envlock shell-hook)", or in fish as envlock shell-hook | source."""
    _enter(Wish("shell-hook", shell=shell or "", quiet=quiet), **rest)
