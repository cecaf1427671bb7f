"""The PyPI search, as resolvelib wants it put."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from resolvelib import AbstractProvider

from envlock.lockfile.model import PypiFile
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.pypi.candidates import Candidates
from envlock.resolve.pypi.choices import Choice, Choices
from envlock.resolve.pypi.conda_side import Assumption, CondaSide
from envlock.resolve.pypi.needs import Cause, ExtraId, Identifier, Need, Pick, ProjectId, SupplierId, needs_of

_MAX_PROBE_DEPTH = 8
# The two choices that a SupplierId has.
_FROM_CONDA = Choice(PypiFile("", "", "conda", ""))
_FROM_PYPI = Choice(PypiFile("", "", "index", ""))


class Provider(AbstractProvider[Need, Pick, Identifier]):
    def __init__(
        self, choices: Choices, conda: CondaSide, refused: list[list[Assumption]], texts: Sequence[str]
    ) -> None:
        self.choices = choices
        self.conda = conda
        self.refused = refused  # Sets of assumptions that conda cannot honour together.
        self.candidates = Candidates(choices, conda)
        self.roots = needs_of(choices.markers.active(texts))
        self.certain: dict[str, list[Need]] = {}  # By project, the needs that every answer has.
        # For explaining a failure: what first asked for each identifier, and which pick has each need.
        self.askers = {need.identifier: Cause(need, None) for need in reversed(self.roots)}
        self.parents: dict[Need, Pick] = {}
        self._exhaustive = False
        self._conflict_counts: Mapping[Identifier, int] = {}
        self._depth = {need.identifier: 0 for need in self.roots}
        self._blocked: set[str] = set()  # Projects with a release that can be in no answer.
        self._probing: list[str] = []
        self._needs: dict[Pick, list[Need]] = {}
        self._look_ahead(self.roots)
        self._find_certain()

    def make_exhaustive(self, conflict_counts: Mapping[Identifier, int]) -> None:
        """From now on a pick is never replaced, only undone, and what clashed most is decided first."""
        self._exhaustive = True
        self._conflict_counts = dict(conflict_counts)

    def identify(self, requirement_or_candidate: Need | Pick) -> Identifier:
        return requirement_or_candidate.identifier

    def get_preference(self, identifier: Identifier, *_: Any, **__: Any) -> tuple[bool, int, bool, int, str]:
        """The lowest is decided first."""
        return (
            not isinstance(identifier, SupplierId),
            -self._conflict_counts.get(identifier, 0),
            not self._is_pinned(identifier),
            self._depth.get(identifier, 0),  # So the manifest's own projects get their newest versions.
            str(identifier),
        )

    def narrow_requirement_selection(
        self,
        identifiers: Iterable[Identifier],
        resolutions: Any,
        candidates: Any,
        information: Any,
        backtrack_causes: Any,
    ) -> Iterable[Identifier]:
        every = list(identifiers)
        blamed = involved_in(backtrack_causes)
        urgent = [each for each in every if each in blamed or isinstance(each, SupplierId)]
        return urgent or every

    def find_matches(
        self,
        identifier: Identifier,
        requirements: Mapping[Identifier, Iterator[Need]],
        incompatibilities: Mapping[Identifier, Iterator[Pick]],
    ) -> Callable[[], Iterator[Pick]] | list[Pick]:
        project = identifier.project
        if self.is_refused(project, requirements):
            return []
        needs = list(requirements[identifier])
        unwanted = set(incompatibilities[identifier])
        if isinstance(identifier, SupplierId):
            return [pick for pick in self._supplier_picks(identifier, needs) if pick not in unwanted]
        for_extra = isinstance(identifier, ExtraId)
        if for_extra and ProjectId(project) in requirements:
            needs += requirements[ProjectId(project)]

        def picks() -> Iterator[Pick]:
            for choice in self.candidates.matches(project, needs, for_extra):
                pick = Pick(identifier, choice)
                if pick not in unwanted:
                    yield pick

        return picks

    def is_satisfied_by(self, requirement: Need, candidate: Pick) -> bool:
        if isinstance(requirement.identifier, SupplierId):
            return requirement.from_conda == (candidate.choice is _FROM_CONDA)
        return self.candidates.fits(requirement, candidate.choice)

    def get_dependencies(self, candidate: Pick) -> list[Need]:
        if isinstance(candidate.identifier, SupplierId):
            return []
        if candidate not in self._needs:
            self._needs[candidate] = self._all_needs(candidate)
        if not self._exhaustive:
            return self._needs[candidate]
        itself = Need(candidate.identifier, requirement(candidate.choice.file.name), exact=candidate.choice)
        return [itself, *self._needs[candidate]]

    def refusals_of(self, project: str) -> Iterator[list[Assumption]]:
        for assumptions in self.refused:
            if any(assumption.project == project for assumption in assumptions):
                yield assumptions

    def is_refused(self, project: str, needs: Mapping[Identifier, Iterable[Need]]) -> bool:
        """Whether `needs` make every assumption of a set that conda has refused."""
        for assumptions in self.refusals_of(project):
            if all(self._is_assumed(assumption, needs) for assumption in assumptions):
                return True
        return False

    def _is_assumed(self, assumption: Assumption, needs: Mapping[Identifier, Iterable[Need]]) -> bool:
        supplier = SupplierId(assumption.project)
        from_conda = bool(assumption.versions)
        if supplier not in needs or not any(need.from_conda == from_conda for need in needs[supplier]):
            return False
        if not from_conda:
            return True
        own_needs = list(needs[ProjectId(assumption.project)])
        return self.candidates.conda_versions(assumption.name, own_needs) <= assumption.versions

    def _supplier_picks(self, identifier: SupplierId, needs: list[Need]) -> Iterator[Pick]:
        for choice in (_FROM_CONDA, _FROM_PYPI):
            pick = Pick(identifier, choice)
            if all(self.is_satisfied_by(need, pick) for need in needs):
                yield pick

    def _is_pinned(self, identifier: Identifier) -> bool:
        if not isinstance(identifier, ProjectId):
            return False
        if identifier.project in self.candidates.direct:
            return True
        return any(need.pins_a_version for need in self.certain.get(identifier.project, ()))

    def _look_ahead(self, needs: list[Need]) -> None:
        def is_in_conda(project: str) -> bool:
            return any(name in self.conda.model for name in self.conda.suppliers.candidates(project))

        self.choices.look_ahead((need.wanted for need in needs), skip=is_in_conda)

    def _find_certain(self) -> None:
        """Needs that every answer has: the manifest's, and those of what it pins by address or exactly."""
        direct = self.candidates.direct
        waiting = list(self.roots)
        seen = set()
        for need in waiting:
            if need.wanted.url and need.project not in direct:
                direct[need.project] = self.choices.from_url(need.project, need.wanted.url)
            self.certain.setdefault(need.project, []).append(need)
            only = self._only_choice(need)
            if only is None or need.identifier in seen or self.choices.described(only).fault:
                continue
            seen.add(need.identifier)
            declared = self._declared(Pick(need.identifier, only))
            # A package from an index may not ask for another by address.
            waiting += [each for each in declared if need.project in direct or not each.wanted.url]

    def _only_choice(self, need: Need) -> Choice | None:
        if need.project in self.candidates.direct:
            return self.candidates.direct[need.project]
        if not need.pins_a_version or self.conda.suppliers.candidates(need.project):
            return None
        found = list(islice(self.choices.from_indexes(need.project, [need.wanted]), 2))
        return found[0] if len(found) == 1 else None

    def _declared(self, pick: Pick) -> list[Need]:
        """The needs that a pick's metadata states."""
        extra = pick.identifier.extra if isinstance(pick.identifier, ExtraId) else ""
        needs = needs_of(self.choices.markers.active(pick.choice.file.requires, extra))
        for need in needs:
            self.parents[need] = pick
            self.askers.setdefault(need.identifier, Cause(need, pick))
            self._depth.setdefault(need.identifier, self._depth.get(pick.identifier, 0) + 1)
        self._look_ahead(needs)
        return needs

    def _all_needs(self, pick: Pick) -> list[Need]:
        choice = self.choices.described(pick.choice)
        project = choice.file.name
        itself = Need(ProjectId(project), requirement(project), exact=choice)
        if choice.fault:
            return [itself]  # Nothing can meet this now, so the pick is dropped.
        needs = self._declared(pick)
        if isinstance(pick.identifier, ExtraId):
            return [itself, *needs]
        # What fails against needs that always hold is never offered again, which keeps the search
        # linear when it steps back through hundreds of releases.
        for need in needs:
            if not self._can_be_met(need):
                self._blocked.add(project)
                choice.fault = f"{choice} needs {need.wanted}"
                choice.blocked_by = need.wanted
                return [need]
        if self.conda.suppliers.candidates(project):
            supplier = Need(SupplierId(project), itself.wanted, from_conda=choice.file.kind == "conda")
            return [supplier, *needs]
        return needs

    def _can_be_met(self, need: Need) -> bool:
        certain = self.certain.get(need.project, [])
        if not (certain or need.wanted.url or need.project in self._blocked):
            return True
        for choice in self.candidates.matches(need.project, [need, *certain]):
            if need.project in self._blocked:
                self._probe(need.project, choice)
            if not choice.fault:
                return True
        return False

    def _probe(self, project: str, choice: Choice) -> None:
        """Work out a choice's needs ahead of the search, which gives it a fault if they cannot be met."""
        if len(self._probing) >= _MAX_PROBE_DEPTH or project in self._probing:
            return
        self._probing.append(project)
        self.get_dependencies(Pick(ProjectId(project), choice))
        self._probing.pop()


def involved_in(causes: Iterable[tuple[Need, Pick | None]]) -> set[Identifier]:
    identifiers = set()
    for need, parent in causes:
        identifiers.add(need.identifier)
        if parent is not None:
            identifiers.add(parent.identifier)
    return identifiers
