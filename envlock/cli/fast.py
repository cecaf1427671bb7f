"""Entering, and repeated questions, for a project that has not changed.

Whatever is unusual, wrong usage included, is left to the full command line.
"""

import os

from envlock.cli.enter import Wish, enter
from envlock.env.entrance import stamped
from envlock.env.shells import SHELLS
from envlock.project.discovery import entered_manifest, find_manifest


def split_folder(arguments: list[str]) -> tuple[str, list[str]]:
    return (arguments[1], arguments[2:]) if arguments[:1] == ["-C"] and arguments[1:] else (".", arguments)


def _manifest_from(folder: str) -> str | None:
    try:
        start = os.getcwd() if folder == "." else os.path.realpath(folder, strict=True)
        return find_manifest(start) or entered_manifest()
    except OSError:
        return None


def answer_if_stamped(arguments: list[str]) -> None:
    folder, words = split_folder(arguments)
    if words and words[0] in ("list", "lock", "matrix", "tasks") and (manifest := _manifest_from(folder)):
        from envlock.cli.replies import repeat_reply

        repeat_reply(manifest, words)
    if not words or words[0] not in ("run", "shell", "shell-hook"):
        return
    wish = Wish(words[0])
    asked, flags, rest = "", set(), words[1:]
    while rest and not wish.command:
        word = rest.pop(0)
        if word in ("--locked", "--frozen", "--offline"):
            flags.add(word)
        elif word == "--quiet" and wish.verb == "shell-hook":
            wish.quiet = True
        elif word in ("-e", "--environment") and rest and not asked:
            asked = rest.pop(0)
        elif word == "--shell" and wish.verb != "run" and rest and rest[0] in SHELLS:
            wish.shell = rest.pop(0)
        elif wish.verb == "run" and (word == "--" or not word.startswith("-")):
            wish.command = rest if word == "--" else [word, *rest]
        elif not word.startswith("-") and not asked:
            asked = word
        else:
            return
    if (wish.verb == "run" and not wish.command) or {"--locked", "--frozen"} <= flags:
        return
    try:
        manifest = _manifest_from(folder)
        entrance = stamped(manifest, asked, "--frozen" in flags) if manifest else None
        homes = entrance.task_homes.get(wish.command[0], ()) if entrance and wish.command and not asked else ()
        if manifest and entrance and homes and entrance.name not in homes:
            entrance = stamped(manifest, homes[0], "--frozen" in flags) if len(homes) == 1 else None
        if entrance is None:
            return
        if folder != ".":
            os.chdir(folder)
    except OSError:
        return
    wish.flags = sorted(flags)
    try:
        enter(entrance, wish)
    except (Exception, KeyboardInterrupt) as error:
        from envlock.cli.output import fail

        fail(error)
