"""compile_commands.json for an editable, from what its compilers were asked, whichever backend asked them."""

import json
import os
import re
from pathlib import Path

from envlock.build.compilers.compile_commands import Entry, entries
from envlock.build.python.snapshot import Snapshot

COMPILE_COMMANDS = "compile_commands.json"
_FOLDERS_OF_TRIALS = {"meson-private", "CMakeFiles"}  # Where build systems try the compiler.
_NAME_AN_OUTPUT = ("-o", "-MF", "-MT", "-MQ")
_FOLDER_OPTION = re.compile(r"(-I|-isystem|-iquote|-include)(.*)")


def write_compile_commands(snapshot: Snapshot, log: Path) -> None:
    """In the snapshot, with whole paths, so that they can be pointed at the project like any product's."""
    name = os.path.join(snapshot.inner, COMPILE_COMMANDS)
    found = [entry for entry in entries(log) if _is_a_source(snapshot, entry["file"])]
    if found and name not in snapshot.files:
        (snapshot.copy / name).unlink(missing_ok=True)
        (snapshot.copy / name).write_text(json.dumps([_with_whole_paths(snapshot, each) for each in found], indent=1))


def _is_a_source(snapshot: Snapshot, path: str) -> bool:
    is_trial = not _FOLDERS_OF_TRIALS.isdisjoint(path.split("/"))
    return path.startswith(f"{snapshot.copy}/") and os.path.exists(path) and not is_trial


def _with_whole_paths(snapshot: Snapshot, entry: Entry) -> Entry:
    def whole(path: str) -> str:
        return os.path.normpath(os.path.join(entry["directory"], path))

    arguments: list[str] = []
    for word in _without_outputs(entry["arguments"]):
        option = _FOLDER_OPTION.fullmatch(word)
        follows_option = bool(arguments) and arguments[-1] in ("-I", "-isystem", "-iquote", "-include")
        if option and option[2]:
            arguments.append(option[1] + whole(option[2]))
        elif follows_option or whole(word) == entry["file"]:
            arguments.append(whole(word))
        else:
            arguments.append(word)
    return Entry(directory=str(snapshot.copy / snapshot.inner), file=entry["file"], arguments=arguments)


def _without_outputs(arguments: list[str]) -> list[str]:
    """The folders that they name are the build's own."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return [word for before, word in pairs if before not in _NAME_AN_OUTPUT and word not in (*_NAME_AN_OUTPUT, "-MD")]
