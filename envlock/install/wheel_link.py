"""Installing a wheel from its tree, for any Python."""

import base64
import configparser
import csv
import hashlib
import io
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.install.linker import Linker, Placed, Target
from envlock.install.prefix_rewrite import shebang
from envlock.install.spec import Python, Wheel
from envlock.store import records
from envlock.store.listing import Entry, read_chunks

_WRITTEN_HERE = ("RECORD", "RECORD.jws", "RECORD.p7s", "INSTALLER", "direct_url.json")


def record_fields(chunks: Iterable[bytes]) -> tuple[str, str]:
    """A file's hash and size, as RECORD has them."""
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("="), str(size)


def record_text(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def dist_info_of(entries: Iterable[Entry], label: str) -> str:
    found = {
        e.path.partition("/")[0] for e in entries if e.path.endswith(".dist-info/METADATA") and e.path.count("/") == 1
    }
    if len(found) != 1:
        raise EnvlockError(f"{label} is not a valid wheel: it needs one .dist-info folder")
    return found.pop()


def link_wheel(wheel: Wheel, tree: Path, target: Target) -> Placed:
    files = f"{tree}/files"
    linker = Linker(target, wheel.file.name, files)
    python = linker.python()
    entries = [entry for entry in records.read_listing(tree) if entry.kind != "folder"]
    info = dist_info_of(entries, wheel.file.filename or wheel.file.name)
    home = python.site_packages
    known = _recorded(Path(files, info, "RECORD"))
    skipped = {f"{info}/{name}" for name in _WRITTEN_HERE}
    rows: dict[str, tuple[str, ...]] = {}
    for entry in entries:
        if entry.path in skipped:
            continue
        path, is_script = _destination(entry.path, info, python, wheel.file.name)
        source = f"{files}/{entry.path}"
        if entry.kind == "link":
            linker.symlink(path, entry.target)
        elif is_script:
            linker.write(path, _script(source, target, python), executable=True)
            rows[path] = record_fields(_script(source, target, python))
        else:
            linker.share(path, entry)
            rows[path] = known.get(entry.path) or record_fields(read_chunks(source))
    for text in _entry_points(Path(files, info, "entry_points.txt"), wheel.file.name):
        if f"bin/{text.partition('=')[0].strip()}" not in rows:
            path, content = linker.entry_point(text)
            rows[path] = record_fields([content])
    for name, content in {"INSTALLER": b"envlock\n", "direct_url.json": wheel.direct_url.encode()}.items():
        if content:
            linker.write(f"{home}/{info}/{name}", [content])
            rows[f"{home}/{info}/{name}"] = record_fields([content])
    rows[f"{home}/{info}/RECORD"] = "", ""
    inside = f"{home}/"
    relative = (p[len(inside) :] if p.startswith(inside) else os.path.relpath(p, home) for p in rows)
    linker.write(
        f"{home}/{info}/RECORD", [record_text((p, *row) for p, row in zip(relative, rows.values(), strict=True))]
    )
    return linker.placed()


def _destination(path: str, info: str, python: Python, project: str) -> tuple[str, bool]:
    top, _, rest = path.partition("/")
    if not top.endswith(".data") or top.lower().partition("-")[0] != info.lower().partition("-")[0]:
        return f"{python.site_packages}/{path}", False
    scheme, _, rest = rest.partition("/")
    folders = {"purelib": python.site_packages, "platlib": python.site_packages, "scripts": "bin", "data": ""}
    folders["headers"] = f"include/python{python.minor}/{project}"
    destination = f"{folders.get(scheme)}/{rest}".lstrip("/")
    if scheme not in folders or not rest or destination.partition("/")[0] == records.RECORD_FOLDER:
        raise EnvlockError(f"{project} is not a valid wheel: {path} has no place in an environment")
    return destination, scheme == "scripts"


def _script(source: str, target: Target, python: Python) -> Iterable[bytes]:
    chunks = read_chunks(source)
    first = next(chunks, b"")
    if first.startswith(b"#!python"):
        line, newline, rest = first.partition(b"\n")
        program = f"{target.prefix}/{python.program}".encode()
        first = shebang(program, line.strip().partition(b" ")[2], rest) + newline + rest
    return chain([first], chunks)


def _recorded(path: Path) -> dict[str, tuple[str, ...]]:
    try:
        rows = csv.reader(path.read_text("utf-8", "replace").splitlines())
        return {row[0]: tuple(row[1:]) for row in rows if len(row) == 3 and row[1]}
    except (FileNotFoundError, csv.Error):
        return {}


def _entry_points(path: Path, project: str) -> list[str]:
    if not path.exists():
        return []
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string("\n".join(line.strip() for line in path.read_text("utf-8", "replace").splitlines()))
    except configparser.Error as error:
        raise EnvlockError(f"{project} has an invalid entry_points.txt: {error}") from None
    sections = [name for name in ("console_scripts", "gui_scripts") if parser.has_section(name)]
    return [f"{name} = {value}" for section in sections for name, value in parser.items(section)]
