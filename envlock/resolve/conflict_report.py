"""One short report of every lock target that cannot be locked."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from envlock.base.errors import EnvlockError, some
from envlock.project.matrix import exclude_line
from envlock.project.model import LockTarget, Project
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conflict import Conflict

_MOST_LINES = 26  # With the heading, the hint and the exclude line, 30 at most.
_MOST_EXACT_CAUSES = 8


class Impossible(Exception):
    def __init__(self, conflicts: dict[LockTarget, Conflict]) -> None:
        self.conflicts = conflicts

    def explained(self, project: Project) -> EnvlockError:
        groups = self._grouped(lambda conflict: conflict.cause)
        if len(groups) > _MOST_EXACT_CAUSES:
            groups = self._grouped(_packages_or_cause)
        room = max(_MOST_LINES // len(groups), 1)
        several_platforms = len({target.platform for target in project.requests()}) > 1
        lines = []
        for targets in groups[: _MOST_LINES - 1]:
            lines += self._paragraph(targets, room, several_platforms)
        if len(groups) >= _MOST_LINES:
            lines.append(f"and {len(groups) - _MOST_LINES + 1} more causes")
        return EnvlockError("\n".join(lines), self._hint(project))

    def _grouped(self, key: Callable[[Conflict], Hashable]) -> list[list[LockTarget]]:
        groups = defaultdict(list)
        for target, conflict in self.conflicts.items():
            groups[key(conflict)].append(target)
        return list(groups.values())

    def _paragraph(self, targets: list[LockTarget], room: int, several_platforms: bool) -> list[str]:
        """The first target's conflict, in at most `room` lines."""
        messages = [self.conflicts[target].message.splitlines() for target in targets]
        cause, *details = messages[0]
        shown = _shortened(details, room - 1)
        alike = all(message[: len(shown) + 1] == [cause, *shown] for message in messages)
        names = [str(target) if several_platforms else target.environment for target in targets]
        heading = f"cannot lock {some(names, 8)}: {cause}"
        if not alike:
            heading += "; for the first:"
        return [heading, *shown]

    def _hint(self, project: Project) -> str:
        hint = next(iter(self.conflicts.values())).hint
        names = [target.environment for target in self.conflicts if target.environment in project.environments]
        cells = [project.environments[name].axes for name in names if project.environments[name].axes]
        if not (project.manifest.matrix and cells):
            return hint
        if line := exclude_line(project.manifest.matrix, cells):
            hint += f"\nor drop those cells, by making this the exclude line of [matrix]:\n{line}"
        return hint


def _packages_or_cause(conflict: Conflict) -> Hashable:
    return tuple(map(spec_name, conflict.specs)) or conflict.cause


def _shortened(lines: list[str], room: int) -> list[str]:
    """The last line is kept, as it names the clash."""
    if len(lines) <= room:
        return lines
    if room == 0:
        return []
    return [*lines[: room - 1], lines[-1]]
