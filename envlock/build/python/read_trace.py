"""Telling what a build backend reads of a project."""

import os
import shlex
from pathlib import Path

from envlock.inputs.folders import Trace
from envlock.inputs.selection import parents_of

_HOOK = (Path(__file__).parent / "scripts/trace_reads.py").read_text("utf-8")
# Shell text, after which every Python that the script starts logs what it reads.
START_TRACING = f"""mkdir "$TMPDIR/.trace"
printf '%s' {shlex.quote(_HOOK)} > "$TMPDIR/.trace/sitecustomize.py"
export ENVLOCK_TRACE_HOOK="$TMPDIR/.trace/sitecustomize.py" ENVLOCK_TRACE_LOG="$TMPDIR/.trace/log"
export PYTHONPATH="$TMPDIR/.trace${{PYTHONPATH:+:$PYTHONPATH}}"
"""
# The letters of the log's lines.
_OPENED, _LISTED, _LOOKED_FOR, _STARTED_PROGRAM = "olsx"


def read_trace(temporary: Path, copy: Path, project: str, files: dict[str, str]) -> Trace:
    """`copy` is where the backend saw the project's `files`, and `temporary` was its $TMPDIR."""
    log = temporary / ".trace/log"
    if not log.exists():
        return (), (), (), True  # There is no telling what ran.
    folders = parents_of(set(files))
    found: dict[str, set[str]] = {_OPENED: set(), _LISTED: set(), _LOOKED_FOR: set()}
    started_program = False
    for line in set(log.read_text("ascii").splitlines()):
        letter, path = line[0], os.fsdecode(bytes.fromhex(line[1:]))
        if letter == _STARTED_PROGRAM:
            started_program = True
            continue
        for name in _names(path, str(copy), project):
            if name in files or name in folders:
                found[letter].add(name)
            else:
                found[_LOOKED_FOR].add(_first_missing(name, folders))
    opened = tuple(sorted(found[_OPENED]))
    listed = tuple(sorted(found[_LISTED]))
    looked_for = tuple(sorted(found[_LOOKED_FOR] - found[_OPENED]))
    return opened, listed, looked_for, started_program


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
