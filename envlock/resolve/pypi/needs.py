"""The terms of the PyPI search: what it decides (identifiers), what is asked (needs) and what it takes (picks)."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from packaging.requirements import Requirement

from envlock.project.requirements.pypi import project_name
from envlock.resolve.pypi.choices import Choice, accepts


class ProjectId(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Decides which release of a project to take."""

    project: str

    def __str__(self) -> str:
        return self.project


class ExtraId(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Decides the release whose extra is taken. Its pick needs the same release of the project itself."""

    project: str
    extra: str

    def __str__(self) -> str:
        return f"{self.project}[{self.extra}]"


class SupplierId(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Decides whether conda or PyPI supplies a project, so that combinations which conda refused can be skipped."""

    project: str

    def __str__(self) -> str:
        return self.project


Identifier = ProjectId | ExtraId | SupplierId


class Need:
    """resolvelib's requirement. `exact` admits that one choice alone; `from_conda` goes with a `SupplierId`."""

    __slots__ = ("exact", "from_conda", "identifier", "project", "range", "wanted")

    def __init__(
        self, identifier: Identifier, wanted: Requirement, exact: Choice | None = None, from_conda: bool = False
    ) -> None:
        self.identifier = identifier
        self.wanted = wanted
        self.exact = exact
        self.from_conda = from_conda
        self.project = identifier.project
        self.range = str(wanted.specifier)

    @property
    def pins_a_version(self) -> bool:
        return self.range.startswith("==")

    @property
    def is_written(self) -> bool:
        """Whether a manifest or a package states it. The search adds others for its own use."""
        return self.exact is None and not isinstance(self.identifier, SupplierId)

    def allows(self, version: str) -> bool:
        pinned = self.exact.file.version if self.exact else ""
        return accepts(self.range, version) and pinned in ("", version)


class Pick(NamedTuple):
    """resolvelib's candidate."""

    identifier: Identifier
    choice: Choice


class Cause(NamedTuple):
    """A need, and the pick that has it. With no parent it is the manifest's."""

    need: Need
    parent: Pick | None


def needs_of(requirements: Iterable[Requirement]) -> list[Need]:
    """A need for each requirement's project, and one for each of its extras."""
    needs = []
    for wanted in requirements:
        project = project_name(wanted.name)
        needs.append(Need(ProjectId(project), wanted))
        for extra in sorted(wanted.extras):
            needs.append(Need(ExtraId(project, project_name(extra)), wanted))
    return needs
