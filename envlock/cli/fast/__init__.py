"""Where the command starts. Entering a project that has not changed never loads the rest of the program.

Whatever is unusual, wrong usage included, is left to the full command line.
"""

import gc
import os
import sys

from envlock.activate.stamp import ActivationPlan, stamped
from envlock.cli.fast.enter import Invocation, enter
from envlock.inputs.discovery import entered_manifest, find_manifest


class Entry:
    """A command line that enters one environment."""

    def __init__(self, folder: str | None, invocation: Invocation) -> None:
        self.folder, self.invocation = folder, invocation
        self.environment = ""


def parse(arguments: list[str]) -> Entry | None:
    """What the full parser would make of these words, or None to leave them to it."""
    words, folder = list(arguments), None
    if len(words) > 2 and words[0] == "-C":
        folder, words = words[1], words[2:]
    if not words or words[0] not in ("run", "shell", "shell-hook"):
        return None
    entry = Entry(folder, invocation := Invocation(words.pop(0)))
    names, flags = [], set()
    while words and not invocation.command:
        word = words.pop(0)
        if word in ("--locked", "--frozen", "--offline"):
            flags.add(word)
        elif word == "--quiet" and invocation.verb == "shell-hook":
            invocation.quiet = True
        elif word in ("-e", "--environment") and words:
            names.append(words.pop(0))
        elif word == "--shell" and invocation.verb != "run" and words and _is_shell(words[0]):
            invocation.shell = words.pop(0)
        elif word == "--" and invocation.verb == "run":
            invocation.command = words
        elif word.startswith("-"):
            return None
        elif invocation.verb == "run":
            invocation.command = [word, *words]
        else:
            names.append(word)
    if len(names) > 1 or {"--locked", "--frozen"} <= flags or (invocation.verb == "run" and not invocation.command):
        return None
    entry.environment, invocation.flags = "".join(names), sorted(flags)
    return None if set(entry.environment) & set("*?[") else entry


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
    first = entry.invocation.command[0]
    if first in activation.cells:
        return None
    homes = activation.task_homes.get(first, [activation.name])
    if activation.name in homes:
        return activation
    return stamped(manifest, homes[0], frozen) if len(homes) == 1 else None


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
        if activation := _stamped_activation(entry):
            enter(activation, entry.invocation)
        if entry.folder is not None:
            os.chdir(start)
    except (Exception, KeyboardInterrupt) as error:
        from envlock.cli.output import fail

        fail(error)
