"""What a conda package says about itself in its info/ folder."""

import shlex
from pathlib import Path
from typing import NamedTuple

import msgspec

from envlock.base.files import inner_path
from envlock.lockfile.model import CondaFile
from envlock.store import records
from envlock.store.downloads import Artifact
from envlock.store.listing import Entry

OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
MAX_METADATA_BYTES = 256 << 20


class PathRule(msgspec.Struct, omit_defaults=True, gc=False):
    """One entry of info/paths.json, and of conda-meta."""

    path: str = msgspec.field(name="_path")
    path_type: str | None = None
    prefix_placeholder: str | None = None
    file_mode: str | None = None
    no_link: bool = False
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None


class _Paths(msgspec.Struct):
    paths: list[PathRule] = []


class Facts(msgspec.Struct):
    """What must be known of a package before anything is linked. It is kept in the record of its tree."""

    artifact: Artifact
    noarch_python: bool
    entry_points: list[str]
    longest_prefix: int | None  # What its binaries have room for.
    link_scripts: list[str]
    wide: list[str]  # Binaries that hold their placeholder in UTF-16 or UTF-32.


class LinkScript(NamedTuple):
    package: CondaFile
    path: str

    @property
    def is_pre_link(self) -> bool:
        return self.path.endswith("-pre-link.sh")


def is_link_script(path: str) -> bool:
    return path.startswith("bin/.") and path.endswith(("-pre-link.sh", "-post-link.sh"))


def read_facts(tree: Path) -> Facts:
    return msgspec.json.decode(records.read_record(tree).details, type=Facts)


def path_rules(files: Path, entries: list[Entry]) -> list[PathRule]:
    """A path that would leave its folder is given as ""."""
    try:
        rules = msgspec.json.decode((files / "info/paths.json").read_bytes(), type=_Paths).paths
    except FileNotFoundError:
        rules = _old_rules(files / "info", entries)
    for rule in rules:
        rule.path = inner_path(rule.path) or ""
    return rules


def _old_rules(info: Path, entries: list[Entry]) -> list[PathRule]:
    """Before paths.json, the same was spread over several files."""
    links = {entry.path for entry in entries if entry.kind == "link"}
    copied = {*_lines(info / "no_link"), *_lines(info / "no_softlink")}
    rules = {}
    for path in _lines(info / "files"):
        path_type = "softlink" if path in links else "hardlink"
        rules[path] = PathRule(path, path_type, no_link=path in copied)
    for line in _lines(info / "has_prefix"):
        # A line is a path alone, or a placeholder, a mode and a path.
        words = [line] if line in rules else shlex.split(line)
        if len(words) != 3:
            words = [OLD_PLACEHOLDER, "text", words[0]]
        placeholder, mode, path = words
        if path in rules:
            rules[path].prefix_placeholder = placeholder
            rules[path].file_mode = mode
    return list(rules.values())


def _lines(path: Path) -> list[str]:
    if not path.exists():
        return []
    return [line.strip() for line in path.read_text("utf-8").splitlines() if line.strip()]
