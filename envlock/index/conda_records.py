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
        return datetime.fromtimestamp(stamp / 1000 if stamp > 253402300799 else stamp, UTC) if stamp else None

    def file(self, channel: str, subdir: str, filename: str) -> CondaFile:
        return checked(
            CondaFile(
                self.name.lower(),
                self.version,
                self.build,
                channel,
                subdir,
                filename,
                self.build_number,
                self.sha256.lower() if self.sha256 else None,
                self.md5.lower() if self.md5 else None,
                self.size,
                self.license or None,
                "generic" if self.noarch is True else self.noarch or None,
                self.python_site_packages_path,
                tuple(self.depends),
                tuple(self.constrains or ()),
            )
        )


_outline = msgspec.json.Decoder(Outline).decode


def parse_lines(lines: bytes) -> dict[str, Record]:
    try:
        return msgspec.json.decode(b"{%b}" % lines, type=dict[str, Record])
    except msgspec.DecodeError as error:
        raise EnvlockError(
            f"the channel's record of {lines[:80].split(b':')[0].decode()} is invalid: {error}"
        ) from None


def line_of(file: CondaFile) -> bytes:
    """A locked file as a record. It is dated 1970, so that no cutoff removes it."""
    record = Record(
        file.name, file.version, list(file.depends), file.build, file.build_number, list(file.constrains),
        file.sha256, file.md5, timestamp=1,
    )  # fmt: skip
    return msgspec.json.encode({file.filename: record})[1:-1]


@lru_cache(maxsize=1 << 16)
def _python_of(spec: str) -> str:
    match = _ONE_PYTHON.match(spec)
    if not match or (match[3] and int(match[5]) != int(match[4]) + 1):
        return ""
    return match[1] or match[2] or f"{match[3]}.{match[4]}"


def group_records(records: dict[str, msgspec.Raw], removed: Iterable[str]) -> dict[str, list[Group]]:
    gone = set(removed)
    lines: dict[tuple[str, str, str], list[bytes]] = defaultdict(list)
    needs: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    for filename in sorted(records.keys() - gone):
        twin = filename.removesuffix(".tar.bz2") + ".conda"
        if twin in records and twin not in gone:
            continue
        try:
            record = _outline(records[filename])
        except msgspec.ValidationError:
            continue  # One bad record must not close the channel.
        if record.name == "python":
            python = ".".join(record.version.split(".")[:2]) if re.match(r"\d\.\d+\.", record.version) else ""
        else:
            python = next(filter(None, map(_python_of, record.depends)), "")
        key = record.name.lower(), python, device_of(record.name, record.build, record.depends)
        needs[key].update(record.depends)
        text = bytes(records[filename]).replace(b"\n", b"")
        lines[key].append(b"%b:%b" % (msgspec.json.encode(filename), text))
    groups = defaultdict(list)
    for key in sorted(lines):
        groups[key[0]].append(
            Group(key[1], key[2], sorted(set(map(spec_name, needs[key]))), b",\n".join(lines.pop(key)))
        )
    return groups
