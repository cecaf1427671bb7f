"""Running resolvelib: quickly first, and exhaustively if that finds nothing."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Resolution

from envlock.base.errors import some
from envlock.lockfile.model import PypiFile
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.conflicts import explain
from envlock.resolve.pypi.needs import Cause, ExtraId, Identifier, Need, Pick, ProjectId, SupplierId
from envlock.resolve.pypi.provider import Provider, involved_in

MAX_ROUNDS = 20_000
MAX_EXHAUSTIVE_ROUNDS = 2_000


class Answer(NamedTuple):
    picks: dict[Identifier, Pick]
    needs: dict[Identifier, list[Need]]  # Those for an extra are under its project.

    def files(self) -> dict[str, PypiFile]:
        """By project."""
        return {
            identifier.project: pick.choice.file
            for identifier, pick in self.picks.items()
            if isinstance(identifier, ProjectId)
        }

    def needs_for(self, project: str) -> list[Need]:
        return self.needs[ProjectId(project)]


class _ConflictLog(BaseReporter[Need, Pick, Identifier]):
    def __init__(self) -> None:
        self.counts: Counter[Identifier] = Counter()
        self.first: list[Cause] = []

    def resolving_conflicts(self, causes: Collection[Any]) -> None:
        if not self.first:
            self.first = _causes(causes)
        self.counts.update(involved_in(causes))


class _Exhaustive(Resolution[Need, Pick, Identifier]):
    """resolvelib jumps over picks that look unrelated to a conflict, and can jump over an answer."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider, BaseReporter())
        self._optimistic_backjumping_ratio = 0.0


def search(provider: Provider) -> Answer:
    log = _ConflictLog()
    causes: list[Cause] = []
    try:
        state = Resolution(provider, log).resolve(provider.roots, MAX_ROUNDS)
        if answer := _checked(provider, state.mapping):
            return answer
    except ResolutionImpossible as failure:
        causes = log.first or _causes(failure.causes)
    except ResolutionTooDeep:
        raise _gave_up(provider, log) from None
    provider.make_exhaustive(log.counts)
    with suppress(ResolutionImpossible, ResolutionTooDeep):
        state = _Exhaustive(provider).resolve(provider.roots, MAX_EXHAUSTIVE_ROUNDS)
        if answer := _checked(provider, state.mapping):
            return answer
    raise explain(provider, causes)


def _causes(reported: Iterable[Any]) -> list[Cause]:
    return [Cause(each.requirement, each.parent) for each in reported]


def _gave_up(provider: Provider, log: _ConflictLog) -> Conflict:
    stuck = [str(each) for each, _ in log.counts.most_common(4) if not isinstance(each, SupplierId)]
    detail = explain(provider, log.first).message if log.first else ""
    message = f"gave up after {MAX_ROUNDS:,} steps, stuck on {some(stuck)}\n{detail}"
    return Conflict(message.strip(), "give these a lower bound or a pin")


def _checked(provider: Provider, picks: Mapping[Identifier, Pick]) -> Answer | None:
    """The picks that the manifest leads to, if they hold up."""
    answer = _reached(provider, picks)
    if answer is None:
        return None
    projects = answer.files()
    for project, file in projects.items():
        if file.kind == "conda" and not _conda_can_meet_all(provider, answer, project):
            return None
    if any(provider.is_refused(project, answer.needs) for project in projects):
        return None
    return answer


def _reached(provider: Provider, picks: Mapping[Identifier, Pick]) -> Answer | None:
    """Follow the needs outward from the manifest. None if a pick on the way does not meet one."""
    answer = Answer({}, {})
    waiting = list(provider.roots)
    for need in waiting:
        pick = picks.get(need.identifier)
        if pick is None or pick.choice.fault or not provider.is_satisfied_by(need, pick):
            return None
        owner = ProjectId(need.project) if isinstance(need.identifier, ExtraId) else need.identifier
        answer.needs.setdefault(owner, []).append(need)
        if need.identifier not in answer.picks:
            answer.picks[need.identifier] = pick
            waiting += provider.get_dependencies(pick)
    return answer


def _conda_can_meet_all(provider: Provider, answer: Answer, project: str) -> bool:
    """A pick from conda leaves the version open, so it can meet each need and still not all at once."""
    identifier = ProjectId(project)
    needs = answer.needs[identifier]
    as_picked = Need(identifier, needs[0].wanted, exact=answer.picks[identifier].choice)
    return any(provider.candidates.matches(project, [*needs, as_picked]))
