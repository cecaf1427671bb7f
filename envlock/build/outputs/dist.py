"""`dist/`. A ledger there says which files envlock wrote, and it replaces or removes no other."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.files import (
    inner_path,
    is_within,
    remove_empty_folders,
    remove_leftovers,
    symlink_atomic,
    write_atomic,
)
from envlock.build.outputs.pack_inputs import CONDA_RECORD, MARKERS
from envlock.build.steps.pack import PackStep
from envlock.inputs.files import file_digest
from envlock.store import records
from envlock.store.contents import files_of, tree_name
from envlock.store.downloads import hashes_of
from envlock.store.listing import Entry, read_chunks
from envlock.store.store import Store
from envlock.store.substitutes import StepResult

_LEDGER = ".envlock-outputs.json"
_NO_MARK = (0, 0, 0)


class Delivered(msgspec.Struct, omit_defaults=True):
    output: str
    content: str  # A file's BLAKE3 digest, or a link's target, in hex.
    sha256: str
    mark: tuple[int, int, int]  # Size and times, to see without hashing that nobody changed it.
    record: msgspec.Raw = msgspec.Raw(b"null")
    replaces: str = ""  # The content that a build which was killed may have left there.
    address: str = ""  # That of the packing, with its cell and platform.


Ledger = dict[str, Delivered]
Stays = Callable[[Delivered], bool]  # Whether a file of an earlier build is kept.


class Wanted(msgspec.Struct):
    output: str
    address: str
    folder: Path
    entry: Entry


def deliver(store: Store, dist: Path, packed: list[tuple[PackStep, StepResult]], stays: Stays) -> Ledger:
    """Gives each delivered file by its path in `dist`."""
    with store.lock(f"dist/{key_of(bytes(dist))}"):
        old = _read_ledger(dist)
        wanted = _wanted(store, packed)
        fresh = {path: old[path] for path, each in wanted.items() if _is_as_delivered(dist / path, old.get(path), each)}
        kept = _of_other_outputs(dist, old, stays, wanted)
        is_indexed = not wanted or os.path.lexists(dist / "noarch/repodata.json")
        if kept | fresh == old and fresh.keys() == wanted.keys() and is_indexed:
            return fresh
        from envlock.build.outputs.dist_indexes import Indexed, write_indexes  # For html's table of entities.

        new = _replace_files(dist, old, wanted, fresh, kept)
        files = {path: Indexed(each.sha256, each.record) for path, each in (kept | new).items()}
        write_indexes(dist, files, old.keys())
        _write_ledger(dist, kept | new)
        return new


def _of_other_outputs(dist: Path, old: Ledger, stays: Stays, wanted: dict[str, Wanted]) -> Ledger:
    theirs = {path: each for path, each in old.items() if stays(each) and path not in wanted}
    return {path: each for path, each in theirs.items() if (dist / path).exists()}


def _replace_files(dist: Path, old: Ledger, wanted: dict[str, Wanted], fresh: Ledger, kept: Ledger) -> Ledger:
    """`fresh` are the wanted files that are there already."""
    stale = [path for path in old.keys() - kept.keys() - wanted.keys() if _is_ours(dist, path, old[path])]
    planned = {path: _planned(dist, path, old, wanted[path], stale) for path in wanted.keys() - fresh.keys()}
    # Written first, so that what a killed build leaves is known as envlock's own.
    _write_ledger(dist, old | planned)
    for path in stale:
        (dist / path).unlink()
        remove_empty_folders(dist, path)
    new = {path: fresh.get(path) or _copy(dist / path, wanted[path], planned[path]) for path in wanted}
    for parent, _, _ in os.walk(dist):
        remove_leftovers(Path(parent))
    return new


def _read_ledger(dist: Path) -> Ledger:
    with suppress(FileNotFoundError, ValueError):
        if not (dist / _LEDGER).is_symlink():
            ledger = msgspec.json.decode((dist / _LEDGER).read_bytes(), type=Ledger)
            return {path: each for path, each in ledger.items() if path and inner_path(path) == path}
    return {}


def _write_ledger(dist: Path, ledger: Ledger) -> None:
    write_atomic(dist / _LEDGER, msgspec.json.encode(ledger, order="sorted"), mode=0o644, durable=False, follow=False)


def _wanted(store: Store, packed: list[tuple[PackStep, StepResult]]) -> dict[str, Wanted]:
    wanted: dict[str, Wanted] = {}
    for step, result in packed:
        for entry in records.read_listing(store.path(tree_name(result.content))):
            if entry.path in MARKERS or entry.kind == "folder":
                continue
            first = wanted.setdefault(
                entry.path, Wanted(step.name, step.address, files_of(store, result.content), entry)
            )
            if first.entry.content != entry.content:
                raise EnvlockError(
                    f"{first.output} and {step} both give dist/{entry.path}", "give them different names"
                )
    return wanted


def _mark(path: Path) -> tuple[int, int, int]:
    with suppress(OSError):
        stat = path.lstat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return _NO_MARK


def _is_as_delivered(path: Path, known: Delivered | None, wanted: Wanted) -> bool:
    if known is None or (known.address, known.content) != (wanted.address, wanted.entry.content.hex()):
        return False
    return known.mark == _mark(path) != _NO_MARK


def _content_at(path: Path) -> str | None:
    if path.is_symlink():
        return os.readlink(bytes(path)).hex()
    return file_digest(path).hex() if path.is_file() else None


def _is_ours(dist: Path, path: str, known: Delivered) -> bool:
    """A copy of dist/ has other times, so bytes decide where those differ."""
    if not os.path.lexists(dist / path) or not is_within((dist / path).parent, dist):
        return False
    return known.mark == _mark(dist / path) or _content_at(dist / path) in (known.content, known.replaces)


def _planned(dist: Path, path: str, old: Ledger, wanted: Wanted, stale: list[str]) -> Delivered:
    """Nothing has been changed yet, so a refusal here leaves dist/ as it was."""
    if any(part.lower() == ".git" for part in path.split("/")):
        raise EnvlockError(f"the output {wanted.output} holds {path}, which git would run or obey", "exclude it")
    content = wanted.entry.content.hex()
    replaces = _replaced_content(dist, path, old.get(path), content, stale)
    source, record_file = wanted.folder / path, wanted.folder / CONDA_RECORD
    record = record_file.read_bytes() if record_file.exists() else b"null"
    sha256 = hashes_of(source)["sha256"] if source.is_file() else ""
    return Delivered(wanted.output, content, sha256, _NO_MARK, msgspec.Raw(record), replaces, wanted.address)


def _replaced_content(dist: Path, path: str, known: Delivered | None, content: str, stale: list[str]) -> str:
    """That of the file which is at `path` now, or "". It is refused unless nothing of the user's would be lost."""
    target = dist / path
    if any(path.startswith(f"{each}/") for each in stale):
        return ""  # A stale file stands where its folder will.
    if not is_within(target.parent, dist):
        raise EnvlockError(f"{target} leads out of dist through a link", "remove that link")
    if not os.path.lexists(target):
        return ""
    found = _content_at(target)
    if found is None and any(each.startswith(f"{path}/") for each in stale):
        return ""  # A folder, which goes with its stale files.
    if found == content or (known and _is_ours(dist, path, known)):
        return found or ""
    raise EnvlockError(f"{target} is in the way, and envlock did not write it", "move it elsewhere, or remove it")


def _copy(target: Path, wanted: Wanted, planned: Delivered) -> Delivered:
    entry = wanted.entry
    if entry.kind == "link":
        symlink_atomic(target, entry.target)
    else:
        mode = 0o755 if entry.kind == "program" else 0o644
        write_atomic(target, read_chunks(wanted.folder / entry.path), mode=mode, follow=False)
    return msgspec.structs.replace(planned, mark=_mark(target), replaces="")
