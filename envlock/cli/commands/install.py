"""`install`."""

import click

from envlock import api
from envlock.cli import options
from envlock.cli.output import say
from envlock.workspace.select_environment import platform_here, select_name


@click.command()
@options.environment_argument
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
        asked: list[str | None] = []
        if everything:
            asked = [each for each in project.environments if platform_here(project, each)]
        if not asked:  # With --all too, where trying the default one explains why none is for this machine.
            asked = [environment]
        if rebuilt:
            from envlock.workspace.built_packages import rebuild

            rebuild(workspace, asked, rebuilt, mode)
        for each in asked:
            api.realise(workspace, each, mode)
            chosen = select_name(project, each)
            say(f"{chosen} is ready at .envlock/envs/{chosen}")
