"""Reading a lock that git left with conflict markers."""

import re
from pathlib import Path

from envlock.base.versions import version_key
from envlock.lockfile.model import Lock, Pins
from envlock.lockfile.read import parse_lock

_MARKER = re.compile(r"(<{7,}|\|{7,}|={7,}|>{7,})(?: |\r?$)")


def both_sides(text: str, path: Path) -> Lock:
    """Every pin of either side. Where they differ, a place holds both, for the solver to choose from."""
    sides: dict[str, list[str]] = {"<": [], "=": []}
    region = ">"
    for line in text.split("\n"):
        if marker := _MARKER.match(line):
            region = marker[1][0]
        else:
            for side in sides if region == ">" else sides.keys() & {region}:
                sides[side].append(line)
    ours, theirs = (parse_lock("\n".join(lines), path) for lines in sides.values())
    for target, other in theirs.targets.items():
        own = ours.targets.get(target, other)
        wheels = sorted(
            {file.key + file.name: file for file in own.pypi + other.pypi}.values(),
            key=lambda f: (f.name, version_key(f.version)),
        )
        conda = sorted(
            {file.key: file for file in own.conda + other.conda}.values(),
            key=lambda f: (f.name, version_key(f.version)),
        )
        ours.targets[target] = Pins(own.request, tuple(conda), tuple(wheels))
    ours.sources = theirs.sources | ours.sources
    return ours
