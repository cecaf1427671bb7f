"""Packages that have different versions in different cells, and which of those versions to aim for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from envlock.lockfile.model import CondaFile, PypiFile
from envlock.project.model import LockTarget


class Contested:
    """A version that is already locked comes first. Else the lowest: a cell that has it can have no later."""

    def __init__(
        self,
        cells: Mapping[LockTarget, Iterable[CondaFile | PypiFile]],
        unpinned: dict[LockTarget, set[str]],
        order: Callable[[str], Any],
    ) -> None:
        used: dict[str, set[str]] = defaultdict(set)
        locked: dict[str, set[str]] = defaultdict(set)
        for target, files in cells.items():
            for file in files:
                used[file.name].add(file.version)
                if file.name not in unpinned.get(target, ()):
                    locked[file.name].add(file.version)
        self.versions: dict[str, list[str]] = {}  # The best first.
        for name, versions in used.items():
            if len(versions) > 1:
                new = versions - locked[name]
                self.versions[name] = sorted(locked[name], key=order, reverse=True) + sorted(new, key=order)

    def better_than(self, file: CondaFile | PypiFile) -> list[str]:
        versions = self.versions.get(file.name, [])
        if file.version not in versions:
            return []
        return versions[: versions.index(file.version)]
