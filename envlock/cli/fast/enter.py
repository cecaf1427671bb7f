"""Becoming the command or the shell, so that signals, stdin and exit status are its own.

Each module costs `run` about a hundredth of its time, so those that it may not need are imported late.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import os

from envlock import inputs
from envlock.activate.stamp import ActivationPlan, touch_lease
from envlock.activate.variables import activated, bash


class Invocation:
    def __init__(self, verb: str, command: list[str] | None = None, shell: str = "", quiet: bool = False) -> None:
        self.verb, self.command, self.shell, self.quiet = verb, command or [], shell, quiet
        self.flags: list[str] = []  # For the tasks of other environments.


def enter(activation: ActivationPlan, invocation: Invocation) -> None:
    """Never returns."""
    caller = inputs.passed_on()
    notes = list(activation.notes)
    variables = activated(activation, caller, notes)
    if notes and not invocation.quiet:
        from envlock.cli.fast.plain import tell

        for note in notes:
            tell(note)
    touch_lease(activation, unseen=invocation.verb == "shell-hook" and caller.get("CONDA_PREFIX") != activation.prefix)
    if invocation.verb == "shell-hook":
        from envlock.activate.shells import calling_shell, hook

        text = hook(invocation.shell or calling_shell(), caller, variables, activation.variables)
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(os.fsencode(text))
        os._exit(0)
    if "PWD" in variables and os.path.realpath(variables["PWD"]) != os.getcwd():
        variables["PWD"] = os.getcwd()
    command = invocation.command
    if not command:
        from envlock.activate.shells import shell_command

        command = shell_command(invocation.shell, variables)
    # Python ignores these, and a program would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    if invocation.command and command[0] in activation.tasks:
        from envlock.cli.fast.run_task import run_task

        run_task(activation, command, invocation.flags, caller, variables)
    if (
        len(invocation.command) == 1
        and " " in command[0]
        and "PIXI_EXE" in activation.variables
        and not os.path.exists(command[0])
    ):
        command = [bash(), "--norc", "-c", command[0]]  # pixi takes one word with spaces as a command line.
    failure = _execute(command, variables)
    from envlock.cli.fast.plain import plain

    missing = isinstance(failure, FileNotFoundError)
    reason = f"there is no such command in {activation.name}" if missing else str(failure.strerror)
    if missing and activation.task_homes:
        homes = activation.task_homes.get(command[0])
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
