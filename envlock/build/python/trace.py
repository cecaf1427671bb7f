"""Telling what a build backend reads of a project."""

import os
import shlex
from pathlib import Path

from envlock.inputs.selection import parents_of

Paths = tuple[str, ...]
Trace = tuple[Paths, Paths, Paths, bool]  # Opened, listed, looked for; and whether a program was started.

_HOOK = (Path(__file__).parent / "scripts/trace_reads.py").read_text("utf-8")
# Shell text, after which every Python that the script starts logs what it reads.
START_TRACING = f"""mkdir "$TMPDIR/.trace"
printf '%s' {shlex.quote(_HOOK)} > "$TMPDIR/.trace/sitecustomize.py"
export ENVLOCK_TRACE_HOOK="$TMPDIR/.trace/sitecustomize.py" ENVLOCK_TRACE_LOG="$TMPDIR/.trace/log"
export PYTHONPATH="$TMPDIR/.trace${{PYTHONPATH:+:$PYTHONPATH}}"
"""


def read_trace(temporary: Path, copy: Path, project: str, files: dict[str, str]) -> Trace:
    """`copy` is where the backend saw the project's `files`, and `temporary` was its $TMPDIR."""
    folders = parents_of(set(files))
    found: dict[str, set[str]] = {"o": set(), "l": set(), "s": set(), "x": set()}
    log = temporary / ".trace/log"
    for line in set(log.read_text("ascii").splitlines()) if log.exists() else ["x"]:
        letter, path = line[0], os.fsdecode(bytes.fromhex(line[1:]))
        if letter == "x":
            found["x"].add(path)
            continue
        for name in _names(path, str(copy), project):
            if name in files or name in folders:
                found[letter].add(name)
            else:
                found["s"].add(_first_missing(name, folders))
    looked_for = found["s"] - found["o"]
    return tuple(sorted(found["o"])), tuple(sorted(found["l"])), tuple(sorted(looked_for)), bool(found["x"])


def _names(path: str, copy: str, project: str) -> set[str]:
    """A path from the project's top, as it was spelled and as links resolve it."""
    if "\0" in path:
        return set()
    spellings = (f"{os.path.normpath(path)}/", f"{os.path.realpath(path)}/")
    return {each[len(top) + 1 : -1] for each in spellings for top in (copy, project) if each.startswith(f"{top}/")}


def _first_missing(name: str, folders: set[str]) -> str:
    """Below a folder that the project lacks is only what the build made, often under random names."""
    while (parent := name.rpartition("/")[0]) not in folders:
        name = parent
    return name
