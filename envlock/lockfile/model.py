"""What a lock holds."""

from collections.abc import Iterable

import msgspec

from envlock.project.model import Place, Request
from envlock.project.specs import spec_name

FORMAT_VERSION = 1


class CondaFile(msgspec.Struct, frozen=True, cache_hash=True):
    name: str
    version: str
    build: str
    channel: str
    subdir: str
    filename: str
    build_number: int = 0
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    license: str | None = None
    noarch: str | None = None
    site_packages: str | None = None
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.channel}/{self.subdir}/{self.filename}"


class Pins(msgspec.Struct, frozen=True):
    """One environment on one platform: what was asked, and the files that answer it."""

    request: Request
    conda: tuple[CondaFile, ...] = ()

    def find(self, name: str) -> CondaFile | None:
        return next((file for file in self.conda if file.name == name), None)


class Lock(msgspec.Struct):
    places: dict[Place, Pins] = {}


def needed_by(specs: Iterable[str], files: Iterable[CondaFile]) -> tuple[CondaFile, ...]:
    """The files that `specs` lead to, by name."""
    unseen = {file.name: file for file in files}
    found = []
    waiting = list(specs)
    while waiting:
        if file := unseen.pop(spec_name(waiting.pop()), None):
            found.append(file)
            waiting += file.depends
    return tuple(sorted(found, key=lambda file: file.name))


def dependencies_first(files: Iterable[CondaFile]) -> list[CondaFile]:
    """An order that depends on the files alone. Cycles are cut where they are met."""
    unseen = {file.name: file for file in files}
    ordered = []
    stack: list[str | CondaFile] = [*sorted(unseen, reverse=True)]
    while stack:
        item = stack.pop()
        if isinstance(item, CondaFile):
            ordered.append(item)
        elif file := unseen.pop(item, None):
            stack += [file, *sorted(map(spec_name, file.depends), reverse=True)]
    return ordered
