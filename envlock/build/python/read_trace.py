"""Telling what a build backend reads of a project."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from envlock.inputs.selection import parents_of
from envlock.inputs.traces import NOWHERE, OWN_FOLDER, WHOLE_VIEW, Trace

if TYPE_CHECKING:
    from envlock.build.python.snapshot import Snapshot

_HOOK = (Path(__file__).parent / "scripts/trace_reads.py").read_text("utf-8")
# Shell text, after which every Python that the script starts logs what it reads.
START_TRACING = f"""mkdir -p "$TMPDIR/.trace"
printf '%s' {shlex.quote(_HOOK)} > "$TMPDIR/.trace/sitecustomize.py"
export ENVLOCK_TRACE_HOOK="$TMPDIR/.trace/sitecustomize.py" ENVLOCK_TRACE_LOG="$TMPDIR/.trace/log"
export PYTHONPATH="$TMPDIR/.trace${{PYTHONPATH:+:$PYTHONPATH}}"
"""
# The letters of the log's lines.
_OPENED, _LISTED, _LOOKED_FOR, _STARTED_PROGRAM, _STARTED_GIT = "olsxg"


def read_trace(temporary: Path, seen_copy: str, snapshot: "Snapshot") -> Trace:
    """`seen_copy` is where the backend saw the snapshot, and `temporary` was its $TMPDIR."""
    accessed = snapshot.accessed()
    log = temporary / ".trace/log"
    if log.is_symlink() or not log.is_file():
        return (), (), (), WHOLE_VIEW, True  # There is no telling what ran.
    folders = parents_of(set(snapshot.files))
    found: dict[str, set[str]] = {letter: set() for letter in (_OPENED, _LISTED, _LOOKED_FOR)}
    letters = set()
    for line in set(log.read_text("ascii").splitlines()):
        letter, path = line[0], os.fsdecode(bytes.fromhex(line[1:]))
        letters.add(letter)
        if letter not in found:
            continue
        for name in _names(path.replace(seen_copy, str(snapshot.copy), 1), str(snapshot.copy), snapshot.folder):
            if ".git" in name.split("/"):
                letters.add(_STARTED_GIT if letter == _OPENED else letter)
            elif name in snapshot.files or name in folders:
                found[letter].add(name)
            else:
                found[_LOOKED_FOR].add(_first_missing(name, folders))
    if accessed is None:
        reads_history = not letters.isdisjoint((_STARTED_PROGRAM, _STARTED_GIT))
        reaches_out = True
    else:
        reads_history = ".git" in accessed
        # git lists every folder, to look for files that it does not track.
        by_git = {".git", *folders} if reads_history else set()
        reaches_out = bool(accessed.difference(by_git, found[_OPENED], found[_LISTED]))
    reach = NOWHERE
    if _STARTED_PROGRAM in letters:
        reach = WHOLE_VIEW if reaches_out and snapshot.inner else OWN_FOLDER
    opened, listed = tuple(sorted(found[_OPENED])), tuple(sorted(found[_LISTED]))
    return opened, listed, tuple(sorted(found[_LOOKED_FOR] - found[_OPENED])), reach, reads_history


def _names(path: str, copy: str, project: str) -> set[str]:
    """A path from the project's top, as it was spelled and as links resolve it."""
    if "\0" in path:
        return set()
    names = set()
    for spelling in (f"{os.path.normpath(path)}/", f"{os.path.realpath(path)}/"):
        for top in (f"{copy}/", f"{project}/"):
            if spelling.startswith(top):
                names.add(spelling.removeprefix(top).removesuffix("/"))
    return names


def _first_missing(name: str, folders: set[str]) -> str:
    """Below a folder that the project lacks is only what the build made, often under random names."""
    while (parent := name.rpartition("/")[0]) not in folders:
        name = parent
    return name
