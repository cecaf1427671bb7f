"""A lock's lines, as typed tables."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.base.schema import Table
from envlock.lockfile.model import CondaFile, PypiFile, PypiKind
from envlock.project.builds.source_pins import SourcePin
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.pypi import PROJECT

Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
Md5 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
Subdirs = dict[str, dict[str, str]]  # By environment, then by platform.

_KEY = re.compile(r"(.+)/([\w-]+)/([\w.+!=,~@ -]+\.(?:conda|tar\.bz2))")
_PART = re.compile(r"[\w.+!=,~@*-]+")


class CondaLine(Table, frozen=True):
    """One file. What its name already says is left out."""

    used_in: tuple[str, ...] = msgspec.field(name="in")
    version: str | None = None
    build: str | None = None
    build_number: int | None = None
    sha256: Sha256 | None = None
    md5: Md5 | None = None
    size: int | None = None
    license: str | None = None
    noarch: str | None = None
    site_packages: str | None = None
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()


class PypiLine(Table, frozen=True):
    """For a file from an index, the key gives the location and the file's name."""

    used_in: tuple[str, ...] = msgspec.field(name="in")
    version: str = ""
    kind: PypiKind = "index"
    location: str = ""
    ref: str = ""
    subdirectory: str = ""
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")] = ""
    content: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")] = ""
    history: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")] = ""
    sha256: Sha256 | None = None
    size: int | None = None
    license: str | None = None
    requires_python: str | None = None
    apart: bool = False
    requires: tuple[str, ...] = ()


class Document(Table, frozen=True):
    version: int
    environments: dict[str, dict[str, Request]] = {}
    conda: dict[str, dict[str, CondaLine]] = {}
    pypi: dict[str, dict[str, PypiLine]] = {}
    sources: dict[str, SourcePin] = {}


_COPIED = ("sha256", "md5", "size", "license", "noarch", "site_packages", "depends", "constrains")


class CondaName(NamedTuple):
    name: str
    version: str
    build: str


def split_filename(filename: str) -> CondaName:
    """With too few dashes, the first parts are empty."""
    stem = filename.removesuffix(".conda").removesuffix(".tar.bz2")
    rest, _, build = stem.rpartition("-")
    name, _, version = rest.rpartition("-")
    return CondaName(name, version, build)


def usual_build_number(build: str) -> int:
    digits = build.rpartition("_")[2]
    return int(digits) if digits.isdecimal() else 0


def conda_line(file: CondaFile, used_in: tuple[str, ...]) -> CondaLine:
    _, version, build = split_filename(file.filename)
    return CondaLine(
        used_in,
        None if file.version == version else file.version,
        None if file.build == build else file.build,
        None if file.build_number == usual_build_number(file.build) else file.build_number,
        **{field: getattr(file, field) for field in _COPIED},
    )


def conda_file(name: str, key: str, line: CondaLine) -> CondaFile:
    parts = _KEY.fullmatch(key)
    if not parts:
        raise EnvlockError(f"conda.{name}: {key!r} is not CHANNEL/SUBDIR/FILE")
    channel, subdir, filename = parts.groups()
    implied = split_filename(filename)
    version = line.version or implied.version
    build = line.build or implied.build
    number = usual_build_number(build) if line.build_number is None else line.build_number
    copied = {field: getattr(line, field) for field in _COPIED}
    return checked(CondaFile(name, version, build, channel, subdir, filename, number, **copied))


_PYPI_COPIED = tuple(field for field in PypiLine.__struct_fields__ if field not in ("used_in", "location"))


def pypi_line(file: PypiFile, key: str, used_in: tuple[str, ...]) -> PypiLine:
    key_gives_location = file.is_from_index or file.location == key
    copied = {field: getattr(file, field) for field in _PYPI_COPIED}
    return PypiLine(used_in, location="" if key_gives_location else file.location, **copied)


def pypi_file(name: str, key: str, line: PypiLine) -> PypiFile:
    if line.kind in ("index", "links"):
        location, _, filename = key.rpartition("/")
    else:
        location = line.location or key
        filename = ""
    copied = {field: getattr(line, field) for field in _PYPI_COPIED}
    file = PypiFile(name, location=location, filename=filename, **copied)
    if file.kind == "url":
        file = msgspec.structs.replace(file, filename=file.url_filename)
    has_place = bool(location) and inner_path(file.subdirectory) is not None
    if not (PROJECT.fullmatch(name) and has_place and _is_pinned(file)):
        raise EnvlockError(f"pypi.{name}: {key!r} lacks a valid name, place or hash")
    return file


def _is_pinned(file: PypiFile) -> bool:
    if file.kind == "git":
        return bool(file.commit and file.content)
    return bool(file.sha256) or not file.filename


def checked(file: CondaFile) -> CondaFile:
    """Refuse a record whose fields could not be locked, or could steer a path."""
    if not _KEY.fullmatch(file.key) or "/" in file.filename:
        raise EnvlockError(f"{file.key!r} is not the name of a conda file")
    if not (file.version and file.build and _PART.fullmatch(file.name + file.version + file.build)):
        raise EnvlockError(f"{file.key} has no valid name, version and build")
    if not _has_valid_hash(file):
        raise EnvlockError(f"{file.key} has no valid hash")
    return file


def _has_valid_hash(file: CondaFile) -> bool:
    if file.sha256:
        return bool(re.fullmatch(r"[0-9a-f]{64}", file.sha256))
    return bool(re.fullmatch(r"[0-9a-f]{32}", file.md5 or ""))


def subdirs_of(targets: Iterable[tuple[LockTarget, Request]]) -> Subdirs:
    subdirs: Subdirs = {}
    for target, request in targets:
        subdirs.setdefault(target.environment, {})[target.platform] = request.subdir
    return subdirs


def platforms_for(subdir: str, platforms: dict[str, str]) -> list[str]:
    """The platforms that a bare environment name stands for, on a file of this subdir."""
    return [name for name, own in platforms.items() if subdir in (own, "noarch")]
