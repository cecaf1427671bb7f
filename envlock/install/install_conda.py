"""Installing a conda package from its tree."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from envlock.install.conda_info import Facts, PathRule, path_rules, read_facts
from envlock.install.linker import Linker, Placed, Target
from envlock.install.prefix_rewrite import ENCODINGS, rewritten
from envlock.lockfile.model import CondaFile
from envlock.store import records
from envlock.store.listing import Entry

if sys.platform == "darwin":
    from envlock.install.codesign import signed

# The lock holds the channel's patched metadata, which outranks the package's own.
_FIELDS_FROM_LOCK = (
    "name",
    "version",
    "build",
    "build_number",
    "subdir",
    "depends",
    "constrains",
    "md5",
    "sha256",
    "size",
    "license",
)


def link_conda(file: CondaFile, url: str, tree: Path, target: Target) -> Placed:
    linker = Linker(target, file.name, f"{tree}/files")
    facts = read_facts(tree)
    listing = records.read_listing(tree)
    by_path = {rule.path: rule for rule in path_rules(tree / "files", listing)}  # A path may be listed twice.
    rules = list(by_path.values())
    _link_files(linker, rules, listing, facts, file.subdir)
    if facts.noarch_python:
        rules += [_link_entry_point(linker, text) for text in facts.entry_points]
    meta = _conda_meta(file, url, linker.source, rules)
    linker.write(f"conda-meta/{file.name}-{file.version}-{file.build}.json", [meta])
    return linker.placed()


def _link_files(linker: Linker, rules: list[PathRule], listing: list[Entry], facts: Facts, subdir: str) -> None:
    """Each rule is left saying what was installed, for conda-meta."""
    entries = {entry.path: entry for entry in listing}
    for rule in rules:
        entry = entries.get(rule.path)
        if facts.noarch_python:
            rule.path = _noarch_path(rule.path, linker)
        if entry is None or entry.kind == "folder":
            linker.folder(rule.path)
        elif entry.kind == "link":
            linker.symlink(rule.path, entry.target)
        elif rule.prefix_placeholder:
            _rewrite(linker, entry, rule, subdir, wide=entry.path in facts.wide)
        elif rule.no_link:
            linker.write(rule.path, linker.read(entry), entry.kind == "program", entry.mtime)
        else:
            linker.share(rule.path, entry)


def _link_entry_point(linker: Linker, text: str) -> PathRule:
    path, content = linker.entry_point(text)
    digest = hashlib.sha256(content).hexdigest()
    return PathRule(path, "unix_python_entry_point", sha256=digest, size_in_bytes=len(content))


def _noarch_path(path: str, linker: Linker) -> str:
    top, slash, rest = path.partition("/")
    if top == "site-packages":
        return linker.python().site_packages + slash + rest
    if top == "python-scripts":
        return f"bin{slash}{rest}"
    return path


def _rewrite(linker: Linker, entry: Entry, rule: PathRule, subdir: str, wide: bool) -> None:
    target = linker.target
    if target.only is not None and rule.path not in target.only:
        return
    chunks = rewritten(linker.read(entry), rule.prefix_placeholder or "", target.prefix, _encodings(rule, wide))
    if sys.platform == "darwin" and subdir == "osx-arm64" and rule.file_mode == "binary":
        chunks = signed(chunks, target.staged)
    digest = hashlib.sha256()
    # A later time, so that bytecode of the unchanged text is not taken for this one.
    linker.write(rule.path, _passing_through(chunks, digest.update), entry.kind == "program", entry.mtime + 1)
    rule.sha256_in_prefix = digest.hexdigest()


def _encodings(rule: PathRule, wide: bool) -> Sequence[str]:
    if rule.file_mode != "binary":
        return ()
    return ENCODINGS if wide else ("utf-8",)


def _passing_through(chunks: Iterable[bytes], watch: Callable[[bytes], None]) -> Iterator[bytes]:
    for chunk in chunks:
        watch(chunk)
        yield chunk


def _conda_meta(file: CondaFile, url: str, files: str, rules: list[PathRule]) -> bytes:
    with open(f"{files}/info/index.json", "rb") as index:
        record: dict[str, Any] = msgspec.json.decode(index.read())
    for field in _FIELDS_FROM_LOCK:
        value = getattr(file, field)
        if value is not None:
            record[field] = value
    record |= {
        "fn": file.filename,
        "url": url,
        "channel": url.rsplit("/", 2)[0] + "/",
        "files": [rule.path for rule in rules],
        "paths_data": {"paths_version": 1, "paths": rules},
        "link": {"source": files, "type": 1},
        "requested_specs": [],
    }
    return msgspec.json.encode(record)
