"""What any other tool's file comes down to."""

from collections import defaultdict
from typing import Any, NamedTuple, Protocol

import msgspec

from envlock.base import report
from envlock.lockfile.model import Pins
from envlock.project.manifest.secrets import SecretRemover


class Scope(NamedTuple):
    """Where a requirement holds."""

    category: str = ""  # It becomes a feature. "" is the main one.
    platform: str = ""  # "" is all of them.

    @classmethod
    def of_category(cls, category: str, platform: str) -> "Scope":
        """From a category as conda-lock names it."""
        return cls("" if category == "main" else category, platform)


EVERYWHERE = Scope()


class ForeignLock(Protocol):
    """The exact files that another tool's lock names."""

    has_conda_pins: bool

    def pins(self, category: str, base: Pins) -> Pins:
        """Those for one lock target. `base` has its request and, without `has_conda_pins`, its conda packages."""


class Imported(msgspec.Struct):
    channels: list[str] = []
    name: str = ""
    platforms: list[str] = []
    conda: dict[Scope, list[str]] = msgspec.field(default_factory=lambda: defaultdict(list))
    pypi: dict[Scope, list[str]] = msgspec.field(default_factory=lambda: defaultdict(list))
    index_of: dict[str, str] = {}
    pypi_options: dict[str, Any] = {}
    system: dict[str, str] = {}
    variables: dict[str, str] = {}
    hashes: dict[str, set[str]] = {}  # The files that a project may be.
    python: str = "*"  # For a file that has PyPI packages and no Python.
    lock: ForeignLock | None = None

    def remove_secrets(self, remover: SecretRemover) -> None:
        self.channels = remover.cleaned(self.channels, is_channel=True)
        self.conda.update(remover.cleaned(self.conda, is_channel=True))
        for table in (self.pypi, self.index_of, self.pypi_options, self.variables):
            table.update(remover.cleaned(table))


def left_out(where: str, what: str, why: str) -> None:
    report.warn(f"{where}: {what} is not carried over: {why}")
