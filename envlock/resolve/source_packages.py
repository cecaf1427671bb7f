"""What only a source package's files, or its build, can tell the resolver. The build layer supplies it."""

from typing import TYPE_CHECKING, Protocol

from envlock.lockfile.model import Lock, Pins, PypiFile
from envlock.project.model import LockTarget, Request

if TYPE_CHECKING:
    from envlock.index.pypi_metadata import Metadata


class Sources(Protocol):
    def stated_metadata(self, file: PypiFile, request: Request) -> "Metadata | None":
        """None if only its backend knows."""

    def built_metadata(self, file: PypiFile, target: LockTarget, cell: Pins) -> "Metadata": ...

    def shared_wheels(self, file: PypiFile, cell: Pins) -> tuple[PypiFile, ...]:
        """Those of the cell's that its build uses too."""

    def build_targets(self, file: PypiFile, target: LockTarget, cell: Pins, old: Lock) -> Lock: ...
