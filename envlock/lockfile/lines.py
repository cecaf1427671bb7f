"""A lock's lines, as typed tables."""

import re
from typing import Annotated

import msgspec

from envlock.base.errors import EnvlockError
from envlock.base.schema import Table
from envlock.lockfile.model import CondaFile
from envlock.project.model import Request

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


class Document(Table, frozen=True):
    version: int
    environments: dict[str, dict[str, Request]] = {}
    conda: dict[str, dict[str, CondaLine]] = {}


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


def checked(file: CondaFile) -> CondaFile:
    """Refuse a record whose fields could not be locked, or could steer a path."""
    if not (_KEY.fullmatch(file.key) and "/" not in file.filename):
        raise EnvlockError(f"{file.key!r} is not the name of a conda file")
    if not _PART.fullmatch(file.name + file.version + file.build) or not file.version or not file.build:
        raise EnvlockError(f"{file.key} has no valid name, version and build")
    if not re.fullmatch(r"[0-9a-f]{64}" if file.sha256 else r"[0-9a-f]{32}", file.sha256 or file.md5 or ""):
        raise EnvlockError(f"{file.key} has no valid hash")
    return file
