"""Installing a conda package from its tree."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from envlock.install.conda_tree import PathRule, path_rules, read_facts
from envlock.install.linker import Linker, Placed, Target
from envlock.install.prefix_rewrite import ENCODINGS, rewritten
from envlock.lockfile.model import CondaFile
from envlock.store import records
from envlock.store.listing import Entry, read_chunks


def link_conda(file: CondaFile, url: str, tree: Path, target: Target) -> Placed:
    files = f"{tree}/files"
    linker = Linker(target, file.name, files)
    facts = read_facts(tree)
    listing = records.read_listing(tree)
    entries = {entry.path: entry for entry in listing}
    rules = list({rule.path: rule for rule in path_rules(tree / "files", listing)}.values())
    for rule in rules:
        entry = entries.get(rule.path)
        if facts.noarch_python:
            rule.path = _noarch_path(rule.path, linker)
        if entry is None or entry.kind == "folder":
            linker.folder(rule.path)
        elif entry.kind == "link":
            linker.symlink(rule.path, entry.target)
        elif rule.prefix_placeholder:
            _rewrite(linker, f"{files}/{entry.path}", entry, rule, file.subdir, entry.path in facts.wide)
        elif rule.no_link:
            linker.write(rule.path, read_chunks(f"{files}/{entry.path}"), entry.kind == "program", entry.mtime)
        else:
            linker.share(rule.path, entry)
    for text in facts.entry_points if facts.noarch_python else ():
        path, content = linker.entry_point(text)
        digest = hashlib.sha256(content).hexdigest()
        rules.append(PathRule(path, "unix_python_entry_point", sha256=digest, size_in_bytes=len(content)))
    linker.write(f"conda-meta/{file.name}-{file.version}-{file.build}.json", [_meta(file, url, files, rules)])
    return linker.placed()


def _noarch_path(path: str, linker: Linker) -> str:
    top, slash, rest = path.partition("/")
    if top == "site-packages":
        return linker.python().site_packages + slash + rest
    return f"bin{slash}{rest}" if top == "python-scripts" else path


def _rewrite(linker: Linker, source: str, entry: Entry, rule: PathRule, subdir: str, wide: bool) -> None:
    if linker.target.only is not None and rule.path not in linker.target.only:
        return
    binary = rule.file_mode == "binary"
    encodings = () if not binary else ENCODINGS if wide else ENCODINGS[:1]
    chunks: Iterable[bytes] = rewritten(
        read_chunks(source), rule.prefix_placeholder or "", linker.target.prefix, encodings
    )
    if binary and subdir == "osx-arm64" and sys.platform == "darwin":
        chunks = _signed(chunks, linker.target.staged)
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    # A later time, so that bytecode of the unchanged text is not taken for this one.
    linker.write(rule.path, hashed(), entry.kind == "program", entry.mtime + 1)
    rule.sha256_in_prefix = digest.hexdigest()


def _signed(chunks: Iterable[bytes], folder: str) -> Iterator[bytes]:
    """Apple's processors refuse code whose signature no longer matches."""
    import subprocess
    import tempfile

    with tempfile.NamedTemporaryFile(dir=os.path.dirname(folder)) as scratch:
        scratch.writelines(chunks)
        scratch.flush()
        # It fails on files that are not code, which need no signature.
        subprocess.run(["/usr/bin/codesign", "--sign", "-", "--force", scratch.name], capture_output=True)
        yield from read_chunks(scratch.name)


def _meta(file: CondaFile, url: str, files: str, rules: list[PathRule]) -> bytes:
    with open(f"{files}/info/index.json", "rb") as index:
        record: dict[str, Any] = msgspec.json.decode(index.read())
    # The lock holds the channel's patched metadata, which outranks the package's own.
    fields = (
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
    )
    record |= {key: value for key in (*fields, "license") if (value := getattr(file, key)) is not None}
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
