"""What a lock holds."""

from collections.abc import Iterable
from typing import Literal
from urllib.parse import unquote

import msgspec

from envlock.base.errors import EnvlockError
from envlock.project.builds.source_pins import SourcePin
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.conda import spec_name
from envlock.project.roles import Role, environment_name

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

    @property
    def is_python_library(self) -> bool:
        if self.name == "python_abi":
            return False
        return self.noarch == "python" or "python" in map(spec_name, self.depends)

    @property
    def minor_version(self) -> str:
        """Such as 3.12."""
        return ".".join(self.version.split(".")[:2])

    @property
    def is_free_threaded(self) -> bool:
        return "_cp3" in self.build and self.build.endswith("t")


PypiKind = Literal["index", "links", "url", "git", "path", "editable", "conda"]


class PypiFile(msgspec.Struct, frozen=True, cache_hash=True):
    """How a PyPI project is supplied. For the kind "conda", `location` names the conda package."""

    name: str
    version: str
    kind: PypiKind
    location: str
    filename: str = ""
    ref: str = ""
    subdirectory: str = ""
    commit: str = ""
    content: str = ""
    history: str = ""  # For git: the content of a tree with the commits and tags that a backend may ask about.
    sha256: str | None = None
    size: int | None = None
    license: str | None = None
    requires_python: str | None = None
    apart: bool = False  # A conda package of this name is another project.
    requires: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        if self.is_from_index:
            return f"{self.location}/{self.filename}"
        details = {"conda": self.version, "git": f"{self.ref}@{self.commit}", "editable": "editable"}
        parts = [self.location, details.get(self.kind, ""), self.subdirectory]
        return " ".join(part for part in parts if part)

    @property
    def url_filename(self) -> str:
        return unquote(self.location.partition("?")[0].rpartition("/")[2])

    @property
    def is_from_index(self) -> bool:
        """A find-links page counts as an index."""
        return self.kind in ("index", "links")

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def is_source(self) -> bool:
        return self.kind != "conda" and not self.is_wheel

    @property
    def is_local(self) -> bool:
        return self.kind in ("path", "editable")


class Pins(msgspec.Struct, frozen=True):
    """One environment on one platform: what was asked, and the files that answer it."""

    request: Request
    conda: tuple[CondaFile, ...] = ()
    pypi: tuple[PypiFile, ...] = ()

    def files(self) -> list[CondaFile | PypiFile]:
        return [*self.conda, *self.pypi]

    def to_build(self) -> list[PypiFile]:
        return [file for file in self.pypi if file.is_source and file.name != self.request.under_test]

    def find(self, name: str) -> CondaFile | None:
        return next((file for file in self.conda if file.name == name), None)


class Lock(msgspec.Struct):
    targets: dict[LockTarget, Pins] = {}
    sources: dict[str, SourcePin] = {}

    def pins(self, target: LockTarget) -> Pins:
        if target not in self.targets:
            raise EnvlockError(f"{target} is not in the lock", "run `envlock lock`")
        return self.targets[target]

    def only(self, targets: Iterable[LockTarget]) -> "Lock":
        """These lock targets, with those that serve their builds."""
        found = {target: self.targets[target] for target in targets if target in self.targets}
        waiting = list(found)
        platforms = {target.platform for target in self.targets}
        for target in waiting:  # It grows as it is walked.
            pins = found[target]
            serving = [build_target(target, file.name) for file in pins.to_build()]
            if compiles(target, pins):
                serving += [compiler_cache_target(target), *(cross_target(target, other) for other in platforms)]
            for each in serving:
                if each in self.targets and each not in found:
                    found[each] = self.targets[each]
                    waiting.append(each)
        return Lock(found, self.sources)

    def names(self) -> set[str]:
        return {file.name for pins in self.targets.values() for file in pins.files()}

    def has_local_projects(self) -> bool:
        return any(file.is_local for pins in self.targets.values() for file in pins.pypi)


def has_compiler(pins: Pins) -> bool:
    """For C or C++, on Linux."""
    return any(file.name.startswith(("gcc_impl_linux-", "clang_impl_linux-")) for file in pins.conda)


def compiles(target: LockTarget, pins: Pins) -> bool:
    """Whether builds run a compiler there."""
    return target.role is not Role.USER and has_compiler(pins)


def compiler_cache_target(target: LockTarget) -> LockTarget:
    return LockTarget(environment_name(Role.TOOL, "ccache"), target.platform)


def cross_target(target: LockTarget, platform: str) -> LockTarget:
    """The one that does the work of `target` for another platform."""
    return LockTarget(environment_name(Role.CROSS, platform, target.environment), target.platform)


def build_target(target: LockTarget, project: str) -> LockTarget:
    return LockTarget(environment_name(Role.SOURCE_BUILD, target.environment, project), target.platform)


def needed_by(specs: Iterable[str], files: Iterable[CondaFile]) -> tuple[CondaFile, ...]:
    """The files that `specs` lead to, by name."""
    unseen = {file.name: file for file in files}
    found = []
    waiting = list(specs)
    while waiting:
        name = spec_name(waiting.pop())
        if file := unseen.pop(name, None):
            found.append(file)
            waiting += file.depends
    return tuple(sorted(found, key=lambda file: file.name))


def dependencies_first(files: Iterable[CondaFile]) -> list[CondaFile]:
    """An order that depends on the files alone. Cycles are cut where they are met."""
    unseen = {file.name: file for file in files}
    ordered = []
    # A name is yet to be visited. A file waits under its dependencies, and is placed when they all are.
    stack: list[str | CondaFile] = [*sorted(unseen, reverse=True)]
    while stack:
        item = stack.pop()
        if isinstance(item, CondaFile):
            ordered.append(item)
        elif file := unseen.pop(item, None):
            stack += [file, *sorted(map(spec_name, file.depends), reverse=True)]
    return ordered
