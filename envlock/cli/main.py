"""The command line. Each command's module is loaded when it is used."""

import importlib
import io
import keyword
import os
import signal
from typing import NoReturn

import click

from envlock import __version__
from envlock.base import report
from envlock.cli.exits import Signalled, fail, leave
from envlock.cli.output import Terminal, open_streams, say

# Each command's line in the help. Its code is in the file of its name, under commands/.
COMMANDS = {
    "init": "Write a new manifest.",
    "add": "Add packages to the manifest, and relock.",
    "remove": "Remove packages from the manifest, and relock.",
    "lock": "Bring the lock up to date with the fewest changes.",
    "trust": "Let this project use the variables, folders and pushes that it names.",
    "install": "Make environments without entering them.",
    "run": "Run a command in an environment.",
    "shell": "Open a shell in an environment.",
    "shell-hook": "Print the commands that activate an environment.",
    "list": "Show an environment's locked packages.",
    "matrix": "Show the environments and their pinned versions.",
    "tasks": "Show the tasks.",
    "outdated": "Show what `lock --update` would move.",
    "why": "Say why a package is locked, and what holds it back.",
    "diff": "Show how the lock differs from a git revision's.",
    "doctor": "Show this machine, and which cells run on it.",
    "fetch": "Get all packages and sources, for use with no network.",
    "build": "Run the steps, and put the outputs in dist/.",
    "cache": "Share what was fetched and built: keys, push, prune, serve.",
    "pack": "Write one file with all that the lock needs.",
    "unpack": "Put a pack's content in the store.",
    "import": "Take in another tool's environment or lock.",
    "export": "Write the lock in another tool's format.",
    "store": "Measure, clean, check and repair the store.",
    "completions": "Print a shell's completion script.",
}


def _load_command(name: str) -> click.Command:
    module_name = name.replace("-", "_")
    if keyword.iskeyword(module_name):
        module_name += "_"
    module = importlib.import_module(f"envlock.cli.commands.{module_name}")
    commands = {value.name: value for value in vars(module).values() if isinstance(value, click.Command)}
    return commands[name]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = _load_command(cmd_name)
        command.help = f"{COMMANDS[cmd_name]}\n\n{command.callback.__doc__ or ''}"
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from envlock.base.errors import did_you_mean

            ctx.fail(f"there is no command {args[0]!r}; {did_you_mean(args[0], COMMANDS, 'see the help')}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("-C", "folder", type=click.Path(exists=True, file_okay=False), help="Start in this folder.")
@click.version_option(__version__, "-V", "--version", message="envlock %(version)s")
def envlock(folder: str | None) -> None:
    """Reproducible environments, locks and builds for Python x GPU matrices."""
    if folder:
        os.chdir(folder)


def _stop(number: int, frame: object) -> NoReturn:
    signal.signal(number, lambda number, frame: None)  # A second one must not cut short the ending of children.
    raise Signalled(number)


def run(arguments: list[str]) -> NoReturn:
    open_streams()
    report.listen(Terminal())
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    try:
        status = envlock.main(arguments, "envlock", standalone_mode=False)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        say(shown.getvalue().rstrip())
        leave(error.exit_code)
    except click.Abort as abort:
        fail(abort.__cause__ if isinstance(abort.__cause__, Signalled) else KeyboardInterrupt())
    except SystemExit as stop:
        leave(stop.code if isinstance(stop.code, int) else 0)
    except (Exception, KeyboardInterrupt) as error:
        fail(error)
    leave(status if isinstance(status, int) else 0)
