"""Becoming the command or the shell, so that signals, stdin and exit status are its own.

Each module costs `run` about a hundredth of its time, so those that it may not need are imported late.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import os

from envlock import inputs
from envlock.env.activation import activated, bash
from envlock.env.entrance import Entrance, touch_lease


class Wish:
    def __init__(self, verb: str, command: list[str] | None = None, shell: str = "", quiet: bool = False) -> None:
        self.verb, self.command, self.shell, self.quiet = verb, command or [], shell, quiet
        self.flags: list[str] = []  # For the tasks of other environments.


def enter(entrance: Entrance, wish: Wish) -> None:
    """Never returns."""
    caller = inputs.passed_on()
    notes = list(entrance.notes)
    variables = activated(entrance, caller, notes)
    if notes and not wish.quiet:
        from envlock.cli.plain import tell

        for note in notes:
            tell(note)
    touch_lease(entrance, unseen=wish.verb == "shell-hook" and caller.get("CONDA_PREFIX") != entrance.prefix)
    if wish.verb == "shell-hook":
        from envlock.env.shells import calling_shell, hook

        text = hook(wish.shell or calling_shell(), caller, variables, entrance.variables)
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(os.fsencode(text))
        os._exit(0)
    if "PWD" in variables and os.path.realpath(variables["PWD"]) != os.getcwd():
        variables["PWD"] = os.getcwd()
    command = wish.command
    if not command:
        from envlock.env.shells import shell_command

        command = shell_command(wish.shell, variables)
    # Python ignores these, and a program would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    if wish.command and command[0] in entrance.tasks:
        from envlock.cli.tasks import run_task

        run_task(entrance, command, wish.flags, caller, variables)
    if (
        len(wish.command) == 1
        and " " in command[0]
        and "PIXI_EXE" in entrance.variables
        and not os.path.exists(command[0])
    ):
        command = [bash(), "--norc", "-c", command[0]]  # pixi takes one word with spaces as a command line.
    failure = _execute(command, variables)
    from envlock.cli.plain import plain

    missing = isinstance(failure, FileNotFoundError)
    reason = f"there is no such command in {entrance.name}" if missing else str(failure.strerror)
    if missing and entrance.task_homes:
        homes = entrance.task_homes.get(command[0])
        reason += f"\nhint: it is a task of {homes[0]}; use -e {homes[0]}" if homes else "\nhint: see `envlock tasks`"
    os.write(2, plain(f"error: {command[0]}: {reason}\n").encode())
    os._exit(127 if missing else 126)


def _execute(command: list[str], variables: dict[str, str]) -> OSError:
    """As `os.execvpe`, which imports `warnings` and cannot run a script that has no first line."""
    failure: OSError = FileNotFoundError()
    for folder in [""] if "/" in command[0] else variables.get("PATH", "").split(":"):
        path = os.path.join(folder, command[0])
        try:
            if command[0] and os.path.exists(path):
                os.execve(path, command, variables)
        except OSError as error:
            if error.errno == 8:  # ENOEXEC
                os.execve("/bin/sh", ["sh", path, *command[1:]], variables)
            failure = error
    return failure
