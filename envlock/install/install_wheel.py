"""Installing a wheel from its tree, for any Python.

RECORD is read and written here, and not with `installer`. That takes 20 ms to import and three times as long for
each row, and it refuses a whole RECORD for one malformed row.
"""

import base64
import configparser
import csv
import hashlib
import io
import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from envlock.base.errors import EnvlockError
from envlock.install.linker import Linker, Placed, Target
from envlock.install.prefix_rewrite import shebang
from envlock.install.spec import Wheel
from envlock.store import records
from envlock.store.listing import Entry

_WRITTEN_HERE = ("RECORD", "RECORD.jws", "RECORD.p7s", "INSTALLER", "direct_url.json")


class RecordFields(NamedTuple):
    """What RECORD says of a file, beside its path."""

    hash: str
    size: str


def record_fields(chunks: Iterable[bytes]) -> RecordFields:
    digest = hashlib.sha256()
    size = 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    encoded = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return RecordFields(f"sha256={encoded}", str(size))


def record_text(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def link_wheel(wheel: Wheel, tree: Path, target: Target) -> Placed:
    linker = Linker(target, wheel.file.name, f"{tree}/files")
    installation = _Installation(linker, wheel, tree)
    installation.link_files()
    installation.write_entry_points()
    installation.write_metadata()
    installation.write_record()
    return linker.placed()


class _Installation:
    """One wheel on its way into an environment."""

    def __init__(self, linker: Linker, wheel: Wheel, tree: Path) -> None:
        self._linker = linker
        self._wheel = wheel
        self._project = wheel.file.name
        self._python = linker.python()
        self._site_packages = self._python.site_packages
        self._entries = [entry for entry in records.read_listing(tree) if entry.kind != "folder"]
        self._dist_info = _dist_info_of(self._entries, wheel.file.filename or wheel.file.name)
        self._rows: dict[str, Sequence[str]] = {}  # RECORD's fields, by path in the environment.

    def link_files(self) -> None:
        linker = self._linker
        recorded = _read_record(Path(linker.source, self._dist_info, "RECORD"))
        skipped = {f"{self._dist_info}/{name}" for name in _WRITTEN_HERE}
        for entry in self._entries:
            if entry.path in skipped:
                continue
            path, is_script = self._destination(entry.path)
            if entry.kind == "link":
                linker.symlink(path, entry.target)
            elif is_script:
                linker.write(path, self._script(entry), executable=True)
                self._rows[path] = record_fields(self._script(entry))
            else:
                linker.share(path, entry)
                self._rows[path] = recorded.get(entry.path) or record_fields(linker.read(entry))

    def _destination(self, path: str) -> tuple[str, bool]:
        """Where a member of the wheel goes, and whether it is a script."""
        top, _, below = path.partition("/")
        if not top.endswith(".data") or _distribution(top) != _distribution(self._dist_info):
            return f"{self._site_packages}/{path}", False
        scheme, _, rest = below.partition("/")
        folders = {
            "purelib": self._site_packages,
            "platlib": self._site_packages,
            "scripts": "bin",
            "headers": f"include/python{self._python.minor}/{self._project}",
            "data": "",
        }
        if scheme in folders and rest:
            destination = f"{folders[scheme]}/{rest}".lstrip("/")
            if destination.partition("/")[0] != records.RECORD_FOLDER:
                return destination, scheme == "scripts"
        raise EnvlockError(f"{self._project} is not a valid wheel: {path} has no place in an environment")

    def _script(self, entry: Entry) -> Iterable[bytes]:
        chunks = self._linker.read(entry)
        first = next(chunks, b"")
        if first.startswith(b"#!python"):
            line, newline, rest = first.partition(b"\n")
            arguments = line.strip().partition(b" ")[2]
            first = shebang(self._linker.interpreter().encode(), arguments, rest) + newline + rest
        return chain([first], chunks)

    def write_entry_points(self) -> None:
        declared = Path(self._linker.source, self._dist_info, "entry_points.txt")
        for name, value in _read_entry_points(declared, self._project):
            if f"bin/{name}" in self._rows:  # The wheel has a script of that name already.
                continue
            path, content = self._linker.entry_point(f"{name} = {value}")
            self._rows[path] = record_fields([content])

    def write_metadata(self) -> None:
        self._add_to_dist_info("INSTALLER", b"envlock\n")
        if self._wheel.direct_url:
            self._add_to_dist_info("direct_url.json", self._wheel.direct_url.encode())

    def _add_to_dist_info(self, name: str, content: bytes) -> None:
        path = f"{self._site_packages}/{self._dist_info}/{name}"
        self._linker.write(path, [content])
        self._rows[path] = record_fields([content])

    def write_record(self) -> None:
        inside = f"{self._site_packages}/"
        own_path = f"{inside}{self._dist_info}/RECORD"
        self._rows[own_path] = RecordFields(hash="", size="")
        rows = []
        for path, fields in self._rows.items():
            if path.startswith(inside):  # Nearly all are, and relpath is slow.
                rows.append((path.removeprefix(inside), *fields))
            else:
                rows.append((os.path.relpath(path, self._site_packages), *fields))
        self._linker.write(own_path, [record_text(rows)])


def _dist_info_of(entries: Iterable[Entry], label: str) -> str:
    found = set()
    for entry in entries:
        if entry.path.endswith(".dist-info/METADATA") and entry.path.count("/") == 1:
            found.add(entry.path.partition("/")[0])
    if len(found) != 1:
        raise EnvlockError(f"{label} is not a valid wheel: it needs one .dist-info folder")
    return found.pop()


def _distribution(folder: str) -> str:
    """The name in NAME-VERSION.data or NAME-VERSION.dist-info."""
    return folder.lower().partition("-")[0]


def _read_record(path: Path) -> dict[str, Sequence[str]]:
    """The fields of each whole row, by path in the wheel. A file that has none is hashed instead."""
    try:
        rows = csv.reader(path.read_text("utf-8", "replace").splitlines())
        return {row[0]: tuple(row[1:]) for row in rows if len(row) == 3 and row[1]}
    except (FileNotFoundError, csv.Error):
        return {}


def _read_entry_points(path: Path, project: str) -> list[tuple[str, str]]:
    """The name and the value of each that needs a script."""
    if not path.exists():
        return []
    # Stripped, since configparser would take an indented line as part of the one before it.
    lines = [line.strip() for line in path.read_text("utf-8", "replace").splitlines()]
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string("\n".join(lines))
    except configparser.Error as error:
        raise EnvlockError(f"{project} has an invalid entry_points.txt: {error}") from None
    found = []
    for section in ("console_scripts", "gui_scripts"):
        if parser.has_section(section):
            found += parser.items(section)
    return found
