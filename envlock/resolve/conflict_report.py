"""One short report of every place that cannot be locked."""

from collections import defaultdict

from envlock.base.errors import EnvlockError, some
from envlock.project.matrix import exclude_line
from envlock.project.model import LockTarget, Project
from envlock.project.requirements.conda import spec_name
from envlock.resolve.conflict import Conflict

_MOST_LINES = 26  # With the heading, the hint and the exclude line, 30 at most.


class Impossible(Exception):
    def __init__(self, conflicts: dict[LockTarget, Conflict]) -> None:
        self.conflicts = conflicts

    def explained(self, project: Project) -> EnvlockError:
        causes: dict[object, list[LockTarget]] = defaultdict(list)
        for target, conflict in self.conflicts.items():
            causes[conflict.message.partition("\n")[0]].append(target)
        if len(causes) > 8:
            causes.clear()
            for target, conflict in self.conflicts.items():
                causes[tuple(map(spec_name, conflict.specs)) or conflict.message.partition("\n")[0]].append(target)
        room = max(_MOST_LINES // len(causes), 1)
        several = len({target.platform for target in project.requests()}) > 1
        lines = []
        for targets in list(causes.values())[: _MOST_LINES - 1]:
            cause, *details = self.conflicts[targets[0]].message.splitlines()
            shown = details if len(details) < room else [*details[: max(room - 2, 0)], *details[-1:]][: room - 1]
            alike = all(
                self.conflicts[target].message.splitlines()[: len(shown) + 1] == [cause, *shown] for target in targets
            )
            names = some((str(target) if several else target.environment for target in targets), 8)
            lines += [f"cannot lock {names}: {cause}{'' if alike else '; for the first:'}", *shown]
        if len(causes) >= _MOST_LINES:
            lines.append(f"and {len(causes) - _MOST_LINES + 1} more causes")
        hint = next(iter(self.conflicts.values())).hint
        failing = [
            project.environments[target.environment].axes
            for target in self.conflicts
            if target.environment in project.environments
        ]
        if (
            project.manifest.matrix
            and any(failing)
            and (line := exclude_line(project.manifest.matrix, filter(None, failing)))
        ):
            hint += f"\nor drop those cells, by making this the exclude line of [matrix]:\n{line}"
        return EnvlockError("\n".join(lines), hint)
