"""Becoming the command or the shell, so that signals, stdin and exit status are its own.

Each module costs `run` about a hundredth of its time, so those that it may not need are imported late.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import os

from envlock import inputs
from envlock.activate.stamp import ActivationPlan, touch_lease
from envlock.activate.variables import activated, bash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_ENOEXEC = 8  # `errno` would be one more module.


class Invocation:
    """What a caller wants of an environment. `verb` is run, shell or shell-hook."""

    def __init__(self, verb: str, command: list[str] | None = None, shell: str = "", quiet: bool = False) -> None:
        self.verb = verb
        self.command = command or []
        self.shell = shell
        self.quiet = quiet
        self.flags: list[str] = []  # For the tasks of other environments.


def enter(activation: ActivationPlan, invocation: Invocation) -> "NoReturn":
    caller = inputs.passed_on()
    notes = list(activation.notes)
    variables = activated(activation, caller, notes)
    if notes and not invocation.quiet:
        _tell_all(notes)
    if invocation.verb == "shell-hook":
        touch_lease(activation, unseen=caller.get("CONDA_PREFIX") != activation.prefix)
        _print_hook(activation, invocation.shell, caller, variables)
    touch_lease(activation)
    _correct_pwd(variables)
    _restore_signals()
    if invocation.verb == "shell":
        from envlock.activate.shells import shell_command

        _become(activation, shell_command(invocation.shell, variables), variables)
    if invocation.command[0] in activation.tasks:
        from envlock.cli.fast.run_task import run_task

        run_task(activation, invocation.command, invocation.flags, caller, variables)
    if activation.is_pixis and _is_command_line(invocation.command):
        _become(activation, [bash(), "--norc", "-c", invocation.command[0]], variables)
    _become(activation, invocation.command, variables)


def _tell_all(notes: list[str]) -> None:
    from envlock.cli.fast.plain import tell

    for note in notes:
        tell(note)


def _print_hook(
    activation: ActivationPlan, shell: str, caller: dict[str, str], variables: dict[str, str]
) -> "NoReturn":
    from envlock.activate.shells import calling_shell, hook

    text = hook(shell or calling_shell(), caller, variables, activation.variables)
    with open(1, "wb", closefd=False) as stdout:
        stdout.write(os.fsencode(text))
    os._exit(0)


def _correct_pwd(variables: dict[str, str]) -> None:
    """After `-C`, the caller's names another folder."""
    if "PWD" in variables and os.path.realpath(variables["PWD"]) != os.getcwd():
        variables["PWD"] = os.getcwd()


def _restore_signals() -> None:
    """Python ignores these, and a program would inherit that."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)


def _is_command_line(command: list[str]) -> bool:
    """pixi takes one word with spaces as a command line."""
    return len(command) == 1 and " " in command[0] and not os.path.exists(command[0])


def _become(activation: ActivationPlan, command: list[str], variables: dict[str, str]) -> "NoReturn":
    """Where the command cannot start, this ends as a shell would."""
    error = _execute(command, variables)
    from envlock.cli.fast.plain import plain

    if isinstance(error, FileNotFoundError):
        reason = _why_missing(activation, command[0])
        status = 127
    else:
        reason = str(error.strerror)
        status = 126
    os.write(2, plain(f"error: {command[0]}: {reason}\n").encode())
    os._exit(status)


def _why_missing(activation: ActivationPlan, name: str) -> str:
    reason = f"there is no such command in {activation.name}"
    if name in activation.task_homes:
        home = activation.task_homes[name][0]
        return f"{reason}\nhint: it is a task of {home}; use -e {home}"
    if activation.task_homes:
        return f"{reason}\nhint: see `envlock tasks`"
    return reason


def _execute(command: list[str], variables: dict[str, str]) -> OSError:
    """As `os.execvpe`, which imports `warnings` and cannot run a script that has no first line."""
    program = command[0]
    failure: OSError = FileNotFoundError()
    if not program:
        return failure
    folders = [""] if "/" in program else variables.get("PATH", "").split(":")
    for folder in folders:
        path = os.path.join(folder, program)
        if not os.path.exists(path):
            continue
        try:
            os.execve(path, command, variables)
        except OSError as error:
            if error.errno == _ENOEXEC:
                os.execve("/bin/sh", ["sh", path, *command[1:]], variables)
            failure = error
    return failure
