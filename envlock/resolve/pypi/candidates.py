"""The choices that meet a project's needs, from conda and from PyPI, in the order that the search tries them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from envlock.lockfile.model import CondaFile, PypiFile
from envlock.resolve.pypi.choices import Choice, Choices, accepts
from envlock.resolve.pypi.conda_side import CondaSide
from envlock.resolve.pypi.needs import Need


class Candidates:
    def __init__(self, choices: Choices, conda: CondaSide) -> None:
        self._choices = choices
        self._conda = conda
        self.direct: dict[str, Choice] = {}  # The one choice of each project that is asked for by address.
        self._from_conda: dict[tuple[str, str], Choice] = {}

    def matches(self, project: str, needs: Sequence[Need], for_extra: bool = False) -> Iterator[Choice]:
        only = _exact_from_pypi(needs) or self.direct.get(project)
        found: Iterable[Choice] = [only] if only else self._in_order(project, needs, for_extra)
        for choice in found:
            if not choice.fault and all(self.fits(need, choice) for need in needs):
                yield choice

    def fits(self, need: Need, choice: Choice) -> bool:
        file = choice.file
        if need.exact and need.exact is not choice:
            both_from_conda = need.exact.file.kind == "conda" and file.kind == "conda"
            if not both_from_conda:
                return False
        if need.wanted.url and self.direct.get(need.project) is not choice:
            return False
        if file.kind != "conda":
            return accepts(need.range, file.version)
        if file.version:
            return need.allows(file.version)
        current = self._conda.model.get(file.location)
        if current and need.allows(current.version):
            return True
        return bool(self.conda_versions(file.location, [need]))

    def conda_versions(self, name: str, needs: Sequence[Need]) -> frozenset[str]:
        versions = (file.version for file in self._conda.files(name))
        return frozenset(version for version in versions if _all_allow(needs, version))

    def _in_order(self, project: str, needs: Sequence[Need], for_extra: bool) -> Iterator[Choice]:
        """The supplier that the conda side has now comes first, then PyPI, then one that conda might bring in."""
        present = self._conda.supplier(project)
        if present:
            yield from self._conda_choices(project, present.name, needs, for_extra)
        asked_of_conda = present is not None and self._conda.is_direct(present.name)
        if not asked_of_conda and not any(need.exact for need in needs):
            yield from self._choices.from_indexes(project, [need.wanted for need in needs])
        if present is None:
            possible = self._conda.possible_supplier(project)
            if possible:
                yield from self._conda_choices(project, possible, needs, for_extra)

    def _conda_choices(self, project: str, name: str, needs: Sequence[Need], for_extra: bool) -> Iterator[Choice]:
        """One choice stands for any version that suits, unless an extra's needs depend on which."""
        files = self._suitable_conda_files(name, needs)
        for file in islice(files, None if for_extra else 1):
            yield self._conda_choice(project, file, for_extra)

    def _suitable_conda_files(self, name: str, needs: Sequence[Need]) -> Iterator[CondaFile]:
        """The version that conda has now, then the newest first."""
        current = self._conda.model.get(name)
        if current and _all_allow(needs, current.version):
            yield current
        for file in self._conda.files(name):
            is_current = current is not None and file.version == current.version
            if not is_current and _all_allow(needs, file.version):
                yield file

    def _conda_choice(self, project: str, file: CondaFile, for_extra: bool) -> Choice:
        version = file.version if for_extra else ""
        if (project, version) not in self._from_conda:
            requires = self._conda.suppliers.extra_requirements(file, project) if for_extra else ()
            supplied = PypiFile(project, version, "conda", file.name, requires=requires)
            self._from_conda[project, version] = Choice(supplied, complete=True)
        return self._from_conda[project, version]


def _exact_from_pypi(needs: Sequence[Need]) -> Choice | None:
    for need in needs:
        if need.exact and need.exact.file.kind != "conda":
            return need.exact
    return None


def _all_allow(needs: Sequence[Need], version: str) -> bool:
    return all(need.allows(version) for need in needs)
