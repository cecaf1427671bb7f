"""What packing is given, whatever the kind of output."""

from pathlib import Path
from typing import Protocol

import msgspec

from envlock.build.steps.step import BuildEnvironment
from envlock.context import Context
from envlock.project.manifest.build_schema import OutputTable
from envlock.project.model import Request

# What packing may leave beside its file.
CONDA_RECORD = "record.json"
NEEDS_DRIVER = "needs-driver"  # The wheel cannot be imported without a GPU.
NOTES = "notes.txt"  # A line for each thing that the user should hear.
UNLOCKED = "unlocked.txt"  # The wheel's requirements that the lock never saw. The import check reads it.
MARKERS = (CONDA_RECORD, NEEDS_DRIVER, NOTES, UNLOCKED)


def leave_lines(marker: Path, lines: list[str]) -> None:
    """With no lines, there is no file."""
    if lines:
        marker.write_text("".join(f"{line}\n" for line in lines), "utf-8", "backslashreplace")


class Output(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its fields go into the step's key. With none changed, the same files give the same bytes."""

    table: OutputTable
    axes: dict[str, str]
    suffix: str  # Tells this run's file from those of the output's other runs.
    licences: dict[str, bytes]
    readme: str = ""  # The text of the table's `readme`.

    @property
    def holds_libraries(self) -> bool:
        """Whether the libraries that its files need are looked for, to bundle them or to depend on them."""
        return self.table.kind in ("wheel", "conda")


class Part(msgspec.Struct, frozen=True):
    """A step's output, and what it was built with."""

    name: str
    content: str
    environment: BuildEnvironment
    toolchains: list[Path]
    cross_tools: BuildEnvironment | None = None  # In a cross build, the environment that holds its compilers.


class Packing(msgspec.Struct, frozen=True):
    label: str
    cell: str
    output: Output
    request: Request
    parts: list[Part]  # Their files go in.
    indirect: list[Part]  # Only their libraries can.
    from_backend: bool


class PackTools(Protocol):
    context: Context

    def library_prefix(self, environment: BuildEnvironment) -> Path:
        """The environment, made for its libraries to be taken."""
