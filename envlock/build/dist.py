"""`dist/`: the outputs, as a static conda channel and a simple index too."""

import html
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import is_within, remove_leftovers, symlink_atomic, write_atomic
from envlock.build.packing import CONDA_RECORD, NEEDS_DRIVER
from envlock.build.results import Result
from envlock.build.step import Step
from envlock.project.pypi import project_name
from envlock.store import records
from envlock.store.contents import files_of, tree_name
from envlock.store.downloads import hashes_of
from envlock.store.listing import Entry, read_chunks
from envlock.store.store import Store

_LEDGER = ".envlock-outputs.json"


class Delivered(msgspec.Struct):
    output: str
    content: str
    sha256: str
    mark: tuple[int, int, int]  # Size and times, to see that nobody changed it.
    record: msgspec.Raw = msgspec.Raw(b"null")


def deliver(
    store: Store, dist: Path, packed: list[tuple[Step, Result]], others: Collection[str]
) -> dict[str, Delivered]:
    """Gives each delivered file by its path in `dist`. Of what was delivered before, only the `others` outputs stay."""
    with store.lock(f"dist/{key_of(bytes(dist))}"):
        return _deliver(store, dist, packed, others)


def _deliver(
    store: Store, dist: Path, packed: list[tuple[Step, Result]], others: Collection[str]
) -> dict[str, Delivered]:
    old: dict[str, Delivered] = {}
    with suppress(FileNotFoundError, msgspec.DecodeError):
        old = msgspec.json.decode((dist / _LEDGER).read_bytes(), type=dict[str, Delivered])
    new: dict[str, Delivered] = {}
    for step, result in packed:
        folder = files_of(store, result.content)
        for entry in records.read_listing(store.path(tree_name(result.content))):
            if entry.path in (CONDA_RECORD, NEEDS_DRIVER) or entry.kind == "folder":
                continue
            if earlier := new.get(entry.path):
                # A backend's pure or abi3 wheel has one name in all cells, and the first serves them all.
                if step.from_backend or earlier.content == entry.content.hex():
                    continue
                raise EnvlockError(
                    f"{earlier.output} and {step} both give dist/{entry.path}", "give them different names"
                )
            known = old.get(entry.path)
            fresh = known and known.content == entry.content.hex() and known.mark == _mark(dist / entry.path)
            new[entry.path] = known if known and fresh else _copy(folder, entry, dist, step.name)
    kept = {path: each for path, each in old.items() if each.output in others and (dist / path).exists()}
    for path in old.keys() - kept.keys() - new.keys():
        if old[path].mark == _mark(dist / path) and is_within((dist / path).parent, dist):
            (dist / path).unlink()
            _remove_empty_folders(dist, path)
    if kept | new != old or (new and not (dist / "noarch/repodata.json").exists()):
        for parent, _, _ in os.walk(dist):
            remove_leftovers(Path(parent))
        _write_indexes(dist, kept | new, old)
        write_atomic(dist / _LEDGER, msgspec.json.encode(kept | new, order="sorted"), durable=False)
    return new


def _remove_empty_folders(dist: Path, path: str) -> None:
    with suppress(OSError):
        while path := os.path.dirname(path):
            (dist / path).rmdir()


def _mark(path: Path) -> tuple[int, int, int]:
    with suppress(OSError):
        stat = path.lstat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return 0, 0, 0


def _copy(folder: Path, entry: Entry, dist: Path, output: str) -> Delivered:
    target, source = dist / entry.path, folder / entry.path
    if not is_within(target.parent, dist):
        raise EnvlockError(f"{target} leads out of dist through a link", "remove that link")
    if entry.kind == "link":
        symlink_atomic(target, entry.target)
    else:
        write_atomic(target, read_chunks(source), mode=0o755 if entry.kind == "program" else 0o644, follow=False)
    record = (folder / CONDA_RECORD).read_bytes() if (folder / CONDA_RECORD).exists() else b"null"
    sha256 = hashes_of(source)["sha256"] if source.is_file() else ""
    return Delivered(output, entry.content.hex(), sha256, _mark(target), msgspec.Raw(record))


def _project_of(path: str) -> str | None:
    return project_name(path.partition("-")[0]) if path.endswith(".whl") and "/" not in path else None


def _write_indexes(dist: Path, files: dict[str, Delivered], before: dict[str, Delivered]) -> None:
    subdirs: dict[str, dict[str, msgspec.Raw]] = {path.parent.name: {} for path in dist.glob("*/repodata.json")}
    projects: dict[str, list[str]] = {}
    for path, each in sorted(files.items()):
        if bytes(each.record) != b"null":
            subdirs.setdefault(os.path.dirname(path), {})[os.path.basename(path)] = each.record
        elif name := _project_of(path):
            projects.setdefault(name, []).append(_anchor(f"../../{quote(path)}#sha256={each.sha256}", path))
    for name in set(filter(None, map(_project_of, before))) - projects.keys():
        (dist / f"simple/{name}/index.html").unlink(missing_ok=True)
        _remove_empty_folders(dist, f"simple/{name}/index.html")
    subdirs.setdefault("noarch", {})
    for subdir, packages in subdirs.items():
        repodata = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": packages}
        write_atomic(dist / subdir / "repodata.json", msgspec.json.encode(repodata), durable=False)
    pages = {f"{name}/": anchors for name, anchors in projects.items()}
    for page, anchors in (pages | {"": [_anchor(f"{name}/", name) for name in sorted(projects)]}).items():
        write_atomic(
            dist / f"simple/{page}index.html", "\n".join(["<!DOCTYPE html>", *anchors, ""]).encode(), durable=False
        )


def _anchor(url: str, text: str) -> str:
    return f'<a href="{html.escape(url)}">{html.escape(text)}</a><br>'
