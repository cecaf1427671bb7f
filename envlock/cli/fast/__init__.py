"""Where the command starts. Entering a project that has not changed never loads the rest of the program.

Whatever is unusual, wrong usage included, is left to the full command line.
"""

import gc
import os
import sys

from envlock.activate.stamp import ActivationPlan, stamped
from envlock.cli.fast.enter import Invocation, enter
from envlock.inputs.discovery import entered_manifest, find_manifest

_VERBS = ("run", "shell", "shell-hook")


class Entry:
    """A command line that enters one environment."""

    def __init__(self, folder: str | None, invocation: Invocation) -> None:
        self.folder = folder
        self.invocation = invocation
        self.environment = ""


def parse(arguments: list[str]) -> Entry | None:
    """What the full parser would make of these words, or None to leave them to it."""
    words = list(arguments)
    folder = None
    if len(words) > 2 and words[0] == "-C":
        folder = words[1]
        words = words[2:]
    if not words or words[0] not in _VERBS:
        return None
    invocation = Invocation(words[0])
    names = _read_options(words[1:], invocation)
    if names is None or not _is_usual(invocation, names):
        return None
    entry = Entry(folder, invocation)
    if names:
        entry.environment = names[0]
    return entry


def _read_options(words: list[str], invocation: Invocation) -> list[str] | None:
    """Fill in the invocation. Gives the environments that are named, or None at an option that is not known here."""
    is_run = invocation.verb == "run"
    names = []
    flags = set()
    while words:
        word = words.pop(0)
        if word in ("--locked", "--frozen", "--offline"):
            flags.add(word)
        elif word == "--quiet" and invocation.verb == "shell-hook":
            invocation.quiet = True
        elif word in ("-e", "--environment") and words:
            names.append(words.pop(0))
        elif word == "--shell" and not is_run and words and _is_shell(words[0]):
            invocation.shell = words.pop(0)
        elif word == "--" and is_run:
            invocation.command = words
            break
        elif word.startswith("-"):
            return None
        elif is_run:
            invocation.command = [word, *words]
            break
        else:
            names.append(word)
    invocation.flags = sorted(flags)
    return names


def _is_usual(invocation: Invocation, names: list[str]) -> bool:
    if len(names) > 1 or any(is_pattern(name) for name in names):
        return False
    if "--locked" in invocation.flags and "--frozen" in invocation.flags:
        return False
    return invocation.verb != "run" or bool(invocation.command)


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name or "[" in name


def _is_shell(name: str) -> bool:
    from envlock.activate.shells import SHELLS

    return name in SHELLS


def _stamped_activation(entry: Entry) -> ActivationPlan | None:
    manifest = find_manifest(os.getcwd()) or entered_manifest()
    if manifest is None:
        return None
    frozen = "--frozen" in entry.invocation.flags
    activation = stamped(manifest, entry.environment, frozen)
    if activation is None or entry.environment or not entry.invocation.command:
        return activation
    # No environment is named, so the command's first word may choose one.
    first = entry.invocation.command[0]
    if first in activation.cells:
        return None
    homes = activation.task_homes.get(first, [activation.name])
    if activation.name in homes:
        return activation
    if len(homes) == 1:
        return stamped(manifest, homes[0], frozen)
    return None


def main() -> None:
    # Commands make many objects and few cycles, so frequent collection only costs time.
    gc.set_threshold(200_000)
    _enter_if_stamped(sys.argv[1:])
    from envlock.cli.main import run

    run(sys.argv[1:])


def _enter_if_stamped(arguments: list[str]) -> None:
    entry = parse(arguments)
    if entry is None:
        return
    try:
        start = os.getcwd()
        if entry.folder is not None:
            os.chdir(entry.folder)  # Relative paths in settings count from there.
    except OSError:
        return
    try:
        activation = _stamped_activation(entry)
        if activation:
            enter(activation, entry.invocation)
        if entry.folder is not None:
            os.chdir(start)
    except (Exception, KeyboardInterrupt) as error:
        from envlock.cli.exits import fail

        fail(error)
