"""Reading a lock that git left with conflict markers."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from envlock.base.versions import version_key
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.lockfile.read import parse_lock

File = TypeVar("File", CondaFile, PypiFile)

_MARKER = re.compile(r"(<{7,}|\|{7,}|={7,}|>{7,})(?: |\r?$)")


def both_sides(text: str, path: Path) -> Lock:
    """Every pin of either side. Where they differ, a lock target holds both, for the solver to choose from."""
    our_text, their_text = _split(text)
    ours = parse_lock(our_text, path)
    theirs = parse_lock(their_text, path)
    for target, their_pins in theirs.targets.items():
        ours.targets[target] = _united(ours.targets.get(target, their_pins), their_pins)
    ours.sources = theirs.sources | ours.sources
    return ours


def _split(text: str) -> tuple[str, str]:
    """Our text and theirs. Ours follows `<`, the common ancestor's `|`, theirs `=`, and what both have `>`."""
    ours = []
    theirs = []
    last_marker = ">"
    for line in text.split("\n"):
        if marker := _MARKER.match(line):
            last_marker = marker[1][0]
            continue
        if last_marker in ("<", ">"):
            ours.append(line)
        if last_marker in ("=", ">"):
            theirs.append(line)
    return "\n".join(ours), "\n".join(theirs)


def _united(ours: Pins, theirs: Pins) -> Pins:
    conda = {file.key: file for file in ours.conda + theirs.conda}
    pypi = {file.key + file.name: file for file in ours.pypi + theirs.pypi}
    return Pins(ours.request, _in_order(conda.values()), _in_order(pypi.values()))


def _in_order(files: Iterable[File]) -> tuple[File, ...]:
    return tuple(sorted(files, key=lambda file: (file.name, version_key(file.version))))
