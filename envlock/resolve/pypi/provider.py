"""The PyPI search, as resolvelib wants it put.

An identifier is a project, `project[extra]`, or `#project`. The last records whether conda or
PyPI supplies a project, so that combinations which conda has refused can be seen and skipped.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from resolvelib import AbstractProvider

from envlock.lockfile.model import CondaFile, PypiFile
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.pypi.choices import Choice, Choices, accepts
from envlock.resolve.pypi.conda_side import Assumption, CondaSide

_MAX_PROBE_DEPTH = 8


class Need:
    __slots__ = ("exact", "from_conda", "identifier", "project", "range", "wanted")

    def __init__(
        self, identifier: str, wanted: Requirement, exact: Choice | None = None, from_conda: bool = False
    ) -> None:
        self.identifier, self.wanted, self.exact, self.from_conda = identifier, wanted, exact, from_conda
        self.project = project_name(wanted.name)
        self.range = f"x{wanted.specifier}"


class Pick(NamedTuple):
    identifier: str
    choice: Choice


def needs_of(requirements: Iterable[Requirement]) -> list[Need]:
    return [
        Need(project_name(wanted.name) + extra, wanted)
        for wanted in requirements
        for extra in ["", *(f"[{project_name(extra)}]" for extra in sorted(wanted.extras))]
    ]


class Provider(AbstractProvider[Need, Pick, str]):
    def __init__(
        self, choices: Choices, conda: CondaSide, refused: list[list[Assumption]], texts: Sequence[str]
    ) -> None:
        self.choices, self.conda, self.refused = choices, conda, refused
        self.roots = needs_of(choices.markers.active(texts))
        self.exhaustive = False  # Then a pick is never replaced, only undone.
        self.troubled: dict[str, int] = {}
        self.askers: dict[str, tuple[Need, Pick | None]] = {need.identifier: (need, None) for need in self.roots[::-1]}
        self._depth = {need.identifier: 0 for need in self.roots}
        self.parents: dict[Need, Pick] = {}
        self._blocked: set[str] = set()  # Projects with a release that can be in no answer.
        self._probing: list[str] = []
        self._needs: dict[Pick, list[Need]] = {}
        self._from_conda: dict[tuple[str, str], Choice] = {}
        self.direct: dict[str, Choice] = {}
        self.certain: dict[str, list[Need]] = {}
        self._look_ahead(self.roots)
        self._find_certain()

    def _look_ahead(self, needs: list[Need]) -> None:
        def is_conda(project: str) -> bool:
            return any(name in self.conda.model for name in self.conda.overlaps.candidates(project))

        self.choices.look_ahead((need.wanted for need in needs), is_conda)

    def _find_certain(self) -> None:
        """Needs that every answer has: the manifest's, and those of what it pins by address or exactly."""
        waiting, seen = list(self.roots), set()
        for need in waiting:
            if need.wanted.url and need.project not in self.direct:
                self.direct[need.project] = self.choices.from_url(need.project, need.wanted.url)
            self.certain.setdefault(need.project, []).append(need)
            only = [self.direct[need.project]] if need.project in self.direct else []
            if not only and need.range.startswith("x==") and not self.conda.overlaps.candidates(need.project):
                found = self.choices.from_indexes(need.project, [need.wanted])
                only = [choice for choice in (next(found, None), next(found, None)) if choice]
            if len(only) == 1 and need.identifier not in seen and not self.choices.described(only[0]).fault:
                seen.add(need.identifier)
                pick = Pick(need.identifier, only[0])
                waiting += [each for each in self._declared(pick) if not each.wanted.url or need.project in self.direct]

    def identify(self, requirement_or_candidate: Need | Pick) -> str:
        return requirement_or_candidate.identifier

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> tuple[bool, int, bool, int, str]:
        # The manifest's own projects go first, so that they get their newest versions.
        loose = identifier not in self.direct and not any(
            n.range.startswith("x==") for n in self.certain.get(identifier, ())
        )
        troubled = -self.troubled.get(identifier, 0) if self.exhaustive else 0
        return identifier[0] != "#", troubled, loose, self._depth.get(identifier, 0), identifier

    def narrow_requirement_selection(
        self, identifiers: Iterable[str], resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> Iterable[str]:
        every = list(identifiers)
        blamed = {each.identifier for cause in backtrack_causes for each in cause if each is not None}
        return [each for each in every if each in blamed or each[0] == "#"] or every

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Pick]],
    ) -> Callable[[], Iterator[Pick]] | list[Pick]:
        needs = list(requirements[identifier])
        project = needs[0].project if needs else identifier.strip("#").partition("[")[0]
        if self.refusal(project, requirements):
            return []
        unwanted = set(incompatibilities[identifier])
        if identifier[0] == "#":
            picks = [Pick(identifier, _FROM_CONDA), Pick(identifier, _FROM_PYPI)]
            return [p for p in picks if p not in unwanted and all(self.is_satisfied_by(need, p) for need in needs)]
        if identifier != project and project in requirements:
            needs += requirements[project]
        return lambda: (
            pick
            for choice in self.matches(project, needs, identifier != project)
            if (pick := Pick(identifier, choice)) not in unwanted
        )

    def refusal(self, project: str, requirements: Mapping[str, Iterable[Need]]) -> list[Assumption] | None:
        def is_made(assumption: Assumption) -> bool:
            marker = f"#{assumption.project}"
            if marker not in requirements or not any(
                n.from_conda == bool(assumption.versions) for n in requirements[marker]
            ):
                return False
            return (
                not assumption.versions
                or self.conda_versions(assumption.name, list(requirements[assumption.project])) <= assumption.versions
            )

        relevant = (
            assumptions
            for assumptions in self.refused
            if any(assumption.project == project for assumption in assumptions)
        )
        return next((assumptions for assumptions in relevant if all(map(is_made, assumptions))), None)

    def conda_versions(self, name: str, needs: Sequence[Need]) -> frozenset[str]:
        return frozenset(
            file.version for file in self.conda.files(name) if all(self.allows(n, file.version) for n in needs)
        )

    def allows(self, need: Need, version: str) -> bool:
        pinned = need.exact.file.version if need.exact else ""
        return accepts(need.range, version) and pinned in ("", version)

    def matches(self, project: str, needs: Sequence[Need], concrete: bool = False) -> Iterator[Choice]:
        exact = next((need.exact for need in needs if need.exact and need.exact.file.kind != "conda"), None)
        if only := exact or self.direct.get(project):
            found: Iterable[Choice] = [only]
        else:
            found = self._in_order(project, needs, concrete)
        for choice in found:
            if not choice.fault and all(self._fits(need, choice) for need in needs):
                yield choice

    def _in_order(self, project: str, needs: Sequence[Need], concrete: bool) -> Iterator[Choice]:
        """The supplier that the conda side has now comes first."""
        present = self.conda.supplier(project)
        if present:
            yield from self._conda_choices(project, present.name, needs, concrete)
        if not (present and self.conda.is_direct(present.name)) and not any(need.exact for need in needs):
            yield from self.choices.from_indexes(project, [need.wanted for need in needs])
        if not present and (name := self.conda.possible_supplier(project)):
            yield from self._conda_choices(project, name, needs, concrete)

    def _conda_choices(self, project: str, name: str, needs: Sequence[Need], concrete: bool) -> Iterator[Choice]:
        """One choice stands for any version that suits, unless an extra's needs depend on which."""
        current = self.conda.model.get(name)
        if current and all(self.allows(need, current.version) for need in needs):
            yield self._conda_choice(project, current, concrete)
            if not concrete:
                return
        for file in self.conda.files(name):
            if all(self.allows(need, file.version) for need in needs) and not (
                current and file.version == current.version
            ):
                yield self._conda_choice(project, file, concrete)
                if not concrete:
                    return

    def _conda_choice(self, project: str, file: CondaFile, concrete: bool) -> Choice:
        key = project, file.version if concrete else ""
        if key not in self._from_conda:
            requires = self.conda.overlaps.extra_requirements(file, project) if concrete else ()
            self._from_conda[key] = Choice(PypiFile(*key, "conda", file.name, requires=requires), complete=True)
        return self._from_conda[key]

    def _fits(self, need: Need, choice: Choice) -> bool:
        file = choice.file
        if need.exact and not (need.exact is choice or need.exact.file.kind == file.kind == "conda"):
            return False
        if need.wanted.url and self.direct.get(need.project) is not choice:
            return False
        if file.kind != "conda":
            return accepts(need.range, file.version)
        if file.version:
            return self.allows(need, file.version)
        current = self.conda.model.get(file.location)
        return bool(current and self.allows(need, current.version)) or bool(self.conda_versions(file.location, [need]))

    def is_satisfied_by(self, requirement: Need, candidate: Pick) -> bool:
        if requirement.identifier[0] == "#":
            return requirement.from_conda == (candidate.choice is _FROM_CONDA)
        return self._fits(requirement, candidate.choice)

    def _declared(self, pick: Pick) -> list[Need]:
        extra = pick.identifier.partition("[")[2].rstrip("]")
        needs = needs_of(self.choices.markers.active(pick.choice.file.requires, extra))
        for need in needs:
            self.parents[need] = pick
            self.askers.setdefault(need.identifier, (need, pick))
            self._depth.setdefault(need.identifier, self._depth.get(pick.identifier, 0) + 1)
        self._look_ahead(needs)
        return needs

    def get_dependencies(self, candidate: Pick) -> list[Need]:
        if candidate.identifier[0] == "#":
            return []
        if candidate not in self._needs:
            self._needs[candidate] = self._all_needs(candidate)
        own = [Need(candidate.identifier, requirement(candidate.choice.file.name), candidate.choice)]
        return own + self._needs[candidate] if self.exhaustive else self._needs[candidate]

    def _can_be_met(self, need: Need) -> bool:
        certain = self.certain.get(need.project, [])
        if not (certain or need.wanted.url or need.project in self._blocked):
            return True
        for choice in self.matches(need.project, [need, *certain]):
            if (
                need.project in self._blocked
                and len(self._probing) < _MAX_PROBE_DEPTH
                and need.project not in self._probing
            ):
                self._probing.append(need.project)
                self.get_dependencies(Pick(need.project, choice))
                self._probing.pop()
            if not choice.fault:
                return True
        return False

    def _all_needs(self, pick: Pick) -> list[Need]:
        choice = self.choices.described(pick.choice)
        project = choice.file.name
        itself = Need(project, requirement(project), choice)
        if choice.fault:
            return [itself]  # Nothing can meet this now, so the pick is dropped.
        needs = self._declared(pick)
        if pick.identifier != project:
            return [itself, *needs]
        # What fails against needs that always hold is never offered again, which keeps the search
        # linear when it steps back through hundreds of releases.
        for need in needs:
            if not self._can_be_met(need):
                self._blocked.add(project)
                choice.fault, choice.blocked_by = f"{choice} needs {need.wanted}", need.wanted
                return [need]
        if self.conda.overlaps.candidates(project):
            needs = [Need(f"#{project}", itself.wanted, from_conda=choice.file.kind == "conda"), *needs]
        return needs


_FROM_CONDA, _FROM_PYPI = Choice(PypiFile("", "", "conda", "")), Choice(PypiFile("", "", "index", ""))
