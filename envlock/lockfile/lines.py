"""A lock's lines, as typed tables."""

import re
from typing import Annotated

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.files import inner_path
from envlock.base.schema import Table
from envlock.lockfile.model import CondaFile, PypiFile, PypiKind
from envlock.project.builds.source_pins import SourcePin
from envlock.project.model import Request
from envlock.project.requirements.pypi import PROJECT

Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
Md5 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]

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


def split_filename(filename: str) -> tuple[str, str, str]:
    """Name, version and build."""
    *_, name, version, build = [
        "",
        "",
        *filename.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2),
    ]
    return name, version, build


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
    if not (parts := _KEY.fullmatch(key)):
        raise EnvlockError(f"conda.{name}: {key!r} is not CHANNEL/SUBDIR/FILE")
    _, version, build = split_filename(parts[3])
    version, build = line.version or version, line.build or build
    number = usual_build_number(build) if line.build_number is None else line.build_number
    copied = {field: getattr(line, field) for field in _COPIED}
    return checked(CondaFile(name, version, build, parts[1], parts[2], parts[3], number, **copied))


_PYPI_COPIED = tuple(field for field in PypiLine.__struct_fields__ if field not in ("used_in", "location"))


def pypi_line(file: PypiFile, key: str, used_in: tuple[str, ...]) -> PypiLine:
    location = "" if file.kind in ("index", "links") or file.location == key else file.location
    return PypiLine(used_in, location=location, **{field: getattr(file, field) for field in _PYPI_COPIED})


def pypi_file(name: str, key: str, line: PypiLine) -> PypiFile:
    location, _, filename = key.rpartition("/") if line.kind in ("index", "links") else (line.location or key, "", "")
    file = PypiFile(
        name, location=location, filename=filename, **{field: getattr(line, field) for field in _PYPI_COPIED}
    )
    if file.kind == "url":
        file = msgspec.structs.replace(file, filename=file.url_filename)
    pinned = file.commit and file.content if file.kind == "git" else file.sha256 or not file.filename
    if not (pinned and location and PROJECT.fullmatch(name)) or inner_path(file.subdirectory) is None:
        raise EnvlockError(f"pypi.{name}: {key!r} lacks a valid name, place or hash")
    return file


def checked(file: CondaFile) -> CondaFile:
    """Refuse a record whose fields could not be locked, or could steer a path."""
    if not (_KEY.fullmatch(file.key) and "/" not in file.filename):
        raise EnvlockError(f"{file.key!r} is not the name of a conda file")
    if not _PART.fullmatch(file.name + file.version + file.build) or not file.version or not file.build:
        raise EnvlockError(f"{file.key} has no valid name, version and build")
    if not re.fullmatch(r"[0-9a-f]{64}" if file.sha256 else r"[0-9a-f]{32}", file.sha256 or file.md5 or ""):
        raise EnvlockError(f"{file.key} has no valid hash")
    return file
