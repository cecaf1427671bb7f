"""Running resolvelib: quickly first, and exhaustively if that finds nothing."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from resolvelib import BaseReporter, ResolutionImpossible, ResolutionTooDeep
from resolvelib.resolvers import Resolution

from envlock.base.errors import some
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.conflicts import explain
from envlock.resolve.pypi.provider import Need, Pick, Provider

MAX_ROUNDS = 20_000
MAX_EXHAUSTIVE_ROUNDS = 2_000


class Answer(NamedTuple):
    picks: dict[str, Pick]
    needs: dict[str, list[Need]]  # By project.


class _Troubles(BaseReporter[Need, Pick, str]):
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: list[Any] = []

    def resolving_conflicts(self, causes: Collection[Any]) -> None:
        self.first = self.first or list(causes)
        self.counts.update({each.identifier for cause in causes for each in cause if each is not None})


class _Exhaustive(Resolution[Need, Pick, str]):
    """resolvelib jumps over picks that look unrelated to a conflict, and can jump over an answer."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider, BaseReporter())
        self._optimistic_backjumping_ratio = 0.0


def search(provider: Provider) -> Answer:
    troubles = _Troubles()
    causes: list[Any] = []
    try:
        if answer := _checked(provider, Resolution(provider, troubles).resolve(provider.roots, MAX_ROUNDS).mapping):
            return answer
    except ResolutionImpossible as failure:
        causes = troubles.first or list(failure.causes)
    except ResolutionTooDeep:
        stuck = [name for name, _ in troubles.counts.most_common(4) if name[0] != "#"]
        detail = explain(provider, troubles.first).message if troubles.first else ""
        hint = "give these a lower bound or a pin"
        raise Conflict(f"gave up after {MAX_ROUNDS:,} steps, stuck on {some(stuck)}\n{detail}".strip(), hint) from None
    provider.exhaustive, provider.troubled = True, dict(troubles.counts)
    with suppress(ResolutionImpossible, ResolutionTooDeep):
        if answer := _checked(provider, _Exhaustive(provider).resolve(provider.roots, MAX_EXHAUSTIVE_ROUNDS).mapping):
            return answer
    raise explain(provider, causes)


def _checked(provider: Provider, mapping: dict[str, Pick]) -> Answer | None:
    """The picks that the manifest leads to, if they meet every need on the way."""
    answer = Answer({}, {})
    waiting = list(provider.roots)
    for need in waiting:
        pick = mapping.get(need.identifier)
        if pick is None or pick.choice.fault or not provider.is_satisfied_by(need, pick):
            return None
        answer.needs.setdefault(need.identifier if need.identifier[0] == "#" else need.project, []).append(need)
        if need.identifier not in answer.picks:
            answer.picks[need.identifier] = pick
            waiting += provider.get_dependencies(pick)
    for project, needs in answer.needs.items():
        file = answer.picks[project].choice.file
        if (
            project[0] != "#"
            and file.kind == "conda"
            and not any(provider.matches(project, [*needs, _same(needs[0], answer)]))
        ):
            return None
    return None if any(provider.refusal(project, answer.needs) for project in answer.needs) else answer


def _same(need: Need, answer: Answer) -> Need:
    return Need(need.project, need.wanted, answer.picks[need.project].choice)
