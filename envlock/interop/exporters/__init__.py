"""Writing a lock in other tools' formats.

To add a format, write a module here that is an `Exporter`, and add its name to `Format`.
"""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol, cast

import msgspec

from envlock.context import Context
from envlock.lockfile.model import Lock, Pins, PypiFile
from envlock.project.model import LockTarget, Project

# Each is the name of a module in this package, with - for _.
Format = Literal["conda-lock", "explicit", "environment", "requirements", "pylock", "cyclonedx"]


class Export(msgspec.Struct, frozen=True):
    """What is to be exported."""

    context: Context
    project: Project
    lock: Lock
    target: LockTarget
    only_this_platform: bool  # Otherwise, a format that can hold all the environment's platforms does.
    folder: Path  # Where the file will be. Paths in it start from here.

    @property
    def pins(self) -> Pins:
        return self.lock.pins(self.target)

    @property
    def root(self) -> Path:
        return self.project.root


class Exported(msgspec.Struct, frozen=True):
    text: str
    left_out: Sequence[str] = ()  # The packages that the format cannot hold.


class Exporter(Protocol):
    """The functions of a format's module."""

    def write(self, export: Export) -> Exported: ...

    def recognises(self, start: str) -> bool:
        """Whether a file that starts so is in this format, and may be replaced."""


def exporter_for(form: Format) -> Exporter:
    """Only this format's module is imported, so no export waits for another format's library."""
    return cast(Exporter, importlib.import_module(f"{__name__}.{form.replace('-', '_')}"))


def pypi_packages(pins: Pins) -> list[PypiFile]:
    """Without the projects that a conda package supplies."""
    return [file for file in pins.pypi if file.kind != "conda"]
