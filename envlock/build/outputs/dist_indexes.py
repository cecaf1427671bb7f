"""The files that make `dist/` a static conda channel and a simple index."""

import html
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from envlock.base import report
from envlock.base.files import is_within, remove_empty_folders, write_atomic
from envlock.project.requirements.pypi import project_name

_PAGE = re.compile(r'<!DOCTYPE html>\n(<a href="[^"]*">[^<]*</a><br>\n)*')


class Indexed(NamedTuple):
    sha256: str
    record: msgspec.Raw  # A conda package's, or null.


class _Repodata(msgspec.Struct, forbid_unknown_fields=True):
    info: dict[str, str]
    packages: dict[str, msgspec.Raw]
    newer: dict[str, msgspec.Raw] = msgspec.field(name="packages.conda")


def write_indexes(dist: Path, files: dict[str, Indexed], earlier: Collection[str]) -> None:
    """`earlier` are the paths that were delivered before. An index of anything else is the user's, and stays."""
    own = {*files, *earlier}
    packages = {path: each.record for path, each in files.items() if bytes(each.record) != b"null"}
    _write_channel(dist, packages, earlier, own)
    _write_simple_index(dist, {path: each.sha256 for path, each in files.items() if path not in packages}, earlier, own)


def _write_channel(dist: Path, records: dict[str, msgspec.Raw], earlier: Collection[str], own: set[str]) -> None:
    subdirs: dict[str, dict[str, msgspec.Raw]] = {"noarch": {}}
    for path in earlier:  # A subdir that has lost its last package gets an empty index.
        subdir = os.path.dirname(path)
        if path.endswith(".conda") and path.count("/") == 1 and (dist / subdir / "repodata.json").exists():
            subdirs[subdir] = {}
    for path in sorted(records):
        subdir, filename = os.path.split(path)
        subdirs.setdefault(subdir, {})[filename] = records[path]
    for subdir, packages in subdirs.items():
        text = msgspec.json.encode(_Repodata({"subdir": subdir}, {}, packages))
        _put(dist, f"{subdir}/repodata.json", text, own, matters=bool(packages))


def _write_simple_index(dist: Path, hashes: dict[str, str], earlier: Collection[str], own: set[str]) -> None:
    projects: dict[str, list[str]] = {name: [] for name in map(_project_of, earlier) if name}
    for path, sha256 in sorted(hashes.items()):
        if name := _project_of(path):
            projects.setdefault(name, []).append(_anchor(f"../../{quote(path)}#sha256={sha256}", path))
    for name, anchors in projects.items():
        _put(dist, f"simple/{name}/index.html", _page(anchors) if anchors else None, own, matters=bool(anchors))
    anchors = [_anchor(f"{quote(name)}/", name) for name in sorted(projects) if projects[name]]
    _put(dist, "simple/index.html", _page(anchors), own, matters=bool(anchors))


def _project_of(path: str) -> str | None:
    if "/" in path:
        return None
    if path.endswith(".tar.gz"):  # Older backends leave dashes in an sdist's name.
        return project_name(path.rpartition("-")[0])
    return project_name(path.partition("-")[0]) if path.endswith(".whl") else None


def _anchor(url: str, text: str) -> str:
    return f'<a href="{html.escape(url)}">{html.escape(text)}</a><br>'


def _page(anchors: list[str]) -> bytes:
    return "\n".join(["<!DOCTYPE html>", *anchors, ""]).encode()


def _put(dist: Path, path: str, text: bytes | None, own: set[str], matters: bool) -> None:
    """With no `text`, it is removed."""
    target = dist / path
    if not is_within(target.parent, dist) or (os.path.lexists(target) and not _is_ours(dist, path, own)):
        if matters:
            report.warn(f"{target} was not written by envlock, so it is kept, and does not list this build")
    elif text is None:
        target.unlink(missing_ok=True)
        remove_empty_folders(dist, path)
    else:
        write_atomic(target, text, mode=0o644, durable=False, follow=False)


def _is_ours(dist: Path, path: str, own: set[str]) -> bool:
    """It is written byte for byte as envlock writes, and lists no file that is another's."""
    if (dist / path).is_symlink() or not (dist / path).is_file():
        return False
    data, folder = (dist / path).read_bytes(), os.path.dirname(path)
    if path.endswith(".json"):
        try:
            repodata = msgspec.json.decode(data, type=_Repodata)
        except ValueError:
            return False
        is_in_form = msgspec.json.encode(_Repodata({"subdir": folder}, {}, repodata.newer)) == data
        listed = [f"{folder}/{name}" for name in repodata.newer]
    else:
        text = data.decode(errors="replace")
        is_in_form = bool(_PAGE.fullmatch(text))
        listed = [html.unescape(name) for name in re.findall(r">([^<]*\.(?:whl|tar\.gz))</a>", text)]
    return is_in_form and all(name in own or not os.path.lexists(dist / name) for name in listed)
