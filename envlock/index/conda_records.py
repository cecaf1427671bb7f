"""Repodata records, grouped so that a solve can take only those that it might choose."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

import msgspec

from envlock.base.errors import EnvlockError
from envlock.lockfile.gpu_agreement import device_of
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile
from envlock.project.requirements.conda import spec_name

_ONE_PYTHON = re.compile(
    r"python_abi (\d\.\d+)(?:\.\*)?(?: |$)|python (\d\.\d+)\.?\*(?: |$)"
    r"|python >=(\d)\.(\d+)[\w.]*,<\3\.(\d+)\.0a0(?: |$)"
)
_LAST_SECOND = 253402300799  # Of the year 9999. A larger timestamp is in milliseconds.


class Group(msgspec.Struct, array_like=True, gc=False):
    """The records of one package that are built for one Python, or for any, and for one kind of device."""

    python: str
    device: str
    needs: list[str]
    lines: bytes  # `"FILE":{...}`, joined by a comma and a newline.

    def each_line(self) -> list[bytes]:
        return self.lines.split(b",\n")


class Outline(msgspec.Struct, gc=False):
    name: str
    version: str
    depends: list[str] = []
    build: str = "0"


class Record(Outline, gc=False):
    build_number: int = 0
    constrains: list[str] | None = None
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    license: str | None = None
    noarch: str | bool | None = None
    python_site_packages_path: str | None = None
    timestamp: float | None = None
    indexed_timestamp: float | None = None

    def published(self) -> datetime | None:
        stamp = self.indexed_timestamp or self.timestamp
        if not stamp:
            return None
        seconds = stamp / 1000 if stamp > _LAST_SECOND else stamp
        return datetime.fromtimestamp(seconds, UTC)

    def file(self, channel: str, subdir: str, filename: str) -> CondaFile:
        noarch = "generic" if self.noarch is True else self.noarch
        file = CondaFile(
            name=self.name.lower(),
            version=self.version,
            build=self.build,
            channel=channel,
            subdir=subdir,
            filename=filename,
            build_number=self.build_number,
            sha256=self.sha256.lower() if self.sha256 else None,
            md5=self.md5.lower() if self.md5 else None,
            size=self.size,
            license=self.license or None,
            noarch=noarch or None,
            site_packages=self.python_site_packages_path,
            depends=tuple(self.depends),
            constrains=tuple(self.constrains or ()),
        )
        return checked(file)


_outline = msgspec.json.Decoder(Outline).decode


def parse_lines(lines: bytes) -> dict[str, Record]:
    try:
        return msgspec.json.decode(b"{%b}" % lines, type=dict[str, Record])
    except msgspec.DecodeError as error:
        filename = lines[:80].split(b":")[0].decode()
        raise EnvlockError(f"the channel's record of {filename} is invalid: {error}") from None


def line_of(file: CondaFile) -> bytes:
    """A locked file as a record. It is dated 1970, so that no cutoff removes it."""
    record = Record(
        file.name, file.version, list(file.depends), file.build, file.build_number, list(file.constrains),
        file.sha256, file.md5, timestamp=1,
    )  # fmt: skip
    return msgspec.json.encode({file.filename: record})[1:-1]


class _GroupKey(msgspec.Struct, frozen=True, order=True, gc=False):
    name: str
    python: str
    device: str


def group_records(records: dict[str, msgspec.Raw], removed: Iterable[str]) -> dict[str, list[Group]]:
    lines: dict[_GroupKey, list[bytes]] = defaultdict(list)
    needs: dict[_GroupKey, set[str]] = defaultdict(set)
    for filename in _usable_filenames(records.keys() - set(removed)):
        try:
            record = _outline(records[filename])
        except msgspec.ValidationError:
            continue  # One bad record must not close the channel.
        key = _GroupKey(record.name.lower(), _built_for(record), device_of(record.name, record.build, record.depends))
        needs[key].update(record.depends)
        text = bytes(records[filename]).replace(b"\n", b"")
        lines[key].append(b"%b:%b" % (msgspec.json.encode(filename), text))
    groups = defaultdict(list)
    for key in sorted(lines):
        needed_names = sorted(set(map(spec_name, needs[key])))
        groups[key.name].append(Group(key.python, key.device, needed_names, b",\n".join(lines.pop(key))))
    return groups


def _usable_filenames(filenames: set[str]) -> list[str]:
    """Sorted, and without a .tar.bz2 that also comes as a .conda."""
    return [name for name in sorted(filenames) if name.removesuffix(".tar.bz2") + ".conda" not in filenames]


def _built_for(record: Outline) -> str:
    """The one minor version of Python that a record is, or is built for, or ""."""
    if record.name != "python":
        return next(filter(None, map(_python_of, record.depends)), "")
    minor = re.match(r"(\d\.\d+)\.", record.version)
    return minor[1] if minor else ""


@lru_cache(maxsize=1 << 16)
def _python_of(spec: str) -> str:
    """The one minor version of Python that a spec allows, or ""."""
    match = _ONE_PYTHON.match(spec)
    if not match:
        return ""
    by_abi, by_wildcard, major, lowest, limit = match.groups()
    if not major:
        return by_abi or by_wildcard
    return f"{major}.{lowest}" if int(limit) == int(lowest) + 1 else ""
