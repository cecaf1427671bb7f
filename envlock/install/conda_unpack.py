"""Unpacking a conda package into a tree, and noting what linking it will need to know."""

import zipfile
from pathlib import Path

import msgspec

from envlock.install.conda_info import MAX_METADATA_BYTES, Facts, PathRule, is_link_script, path_rules
from envlock.install.prefix_rewrite import has_wide_placeholder
from envlock.store import records
from envlock.store.downloads import Artifact
from envlock.store.listing import Entry, encode_listing, read_chunks
from envlock.store.tree_writer import BadArchive, TreeWriter
from envlock.store.unpack import reading, unpack_tar


class _Index(msgspec.Struct):
    noarch: str | bool | None = None


class _Noarch(msgspec.Struct):
    type: str = ""
    entry_points: list[str] | None = None


class _Link(msgspec.Struct):
    noarch: _Noarch | None = None


def unpack_conda(packed: Path, staged: Path, artifact: Artifact) -> None:
    files = staged / "files"
    with reading(artifact.filename):
        writer = TreeWriter(files, packed.stat().st_size)
        _extract(packed, artifact.filename, writer)
        entries = writer.finish()
        _check_metadata(writer, entries)
        rules = path_rules(files, entries)
        _check_rules(writer, files, rules)
        facts = _facts(files, artifact, rules)
    records.write_record(staged, [encode_listing(entries)], [artifact.download], facts)


def _extract(packed: Path, filename: str, writer: TreeWriter) -> None:
    """A .conda file is a zip of tars. The older format is one tar."""
    if not filename.endswith(".conda"):
        with packed.open("rb") as stream:
            unpack_tar(stream, writer, _is_needed)
        return
    with zipfile.ZipFile(packed) as archive:
        for name in archive.namelist():
            writer.admit(name)
            if name.endswith(".tar.zst"):
                with archive.open(name) as member:
                    unpack_tar(member, writer, _is_needed)


def _is_needed(path: str) -> bool:
    """Recipes and tests are never installed, and are a tenth of all files."""
    return path != "" and not path.startswith(("info/recipe", "info/test", "info/licenses"))


def _check_metadata(writer: TreeWriter, entries: list[Entry]) -> None:
    if "info/index.json" not in writer.entries:
        raise BadArchive("it has no info/index.json")
    if any(entry.size > MAX_METADATA_BYTES for entry in entries if entry.path.startswith("info/")):
        raise BadArchive("its metadata is too large")


def _check_rules(writer: TreeWriter, files: Path, rules: list[PathRule]) -> None:
    for rule in rules:
        if not rule.path or rule.path.split("/")[0] == records.RECORD_FOLDER:
            raise BadArchive("it lists a path that leaves its folder, or that is envlock's own")
        if rule.path in writer.entries or rule.path_type == "directory":
            continue
        if not (files / rule.path).is_dir():
            raise BadArchive(f"it lists {rule.path} but does not hold it")


def _facts(files: Path, artifact: Artifact, rules: list[PathRule]) -> Facts:
    noarch = _read_noarch(files)
    index = msgspec.json.decode((files / "info/index.json").read_bytes(), type=_Index)
    placeholders = _placeholders_in_binaries(files, rules)
    room = [len(placeholder.encode()) for placeholder in placeholders.values()]
    return Facts(
        artifact=artifact,
        noarch_python="python" in (index.noarch, noarch.type),
        entry_points=noarch.entry_points or [],
        longest_prefix=min(room, default=None),
        link_scripts=[rule.path for rule in rules if is_link_script(rule.path)],
        wide=[path for path, mark in placeholders.items() if has_wide_placeholder(read_chunks(files / path), mark)],
    )


def _read_noarch(files: Path) -> _Noarch:
    try:
        link = msgspec.json.decode((files / "info/link.json").read_bytes(), type=_Link)
    except FileNotFoundError:
        return _Noarch()
    return link.noarch or _Noarch()


def _placeholders_in_binaries(files: Path, rules: list[PathRule]) -> dict[str, str]:
    placeholders = {}
    for rule in rules:
        if rule.prefix_placeholder and rule.file_mode == "binary" and (files / rule.path).is_file():
            placeholders[rule.path] = rule.prefix_placeholder
    return placeholders
