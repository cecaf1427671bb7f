"""A conda package as a tree in the store."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from envlock.base.files import inner_path
from envlock.base.report import Advance
from envlock.context import Context
from envlock.fetch import downloads
from envlock.fetch.trees import Wanted
from envlock.install.prefix_rewrite import has_wide_placeholder
from envlock.lockfile.model import CondaFile
from envlock.net.transfer import FetchError
from envlock.net.urls import channel_url, child_url
from envlock.store import records
from envlock.store.downloads import Artifact
from envlock.store.listing import Entry, encode_listing, read_chunks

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


class _Index(msgspec.Struct):
    noarch: str | bool | None = None


class _Noarch(msgspec.Struct):
    type: str = ""
    entry_points: list[str] | None = None


class _Link(msgspec.Struct):
    noarch: _Noarch | None = None


class Facts(msgspec.Struct):
    """What must be known of a package before anything is linked."""

    artifact: Artifact
    noarch_python: bool
    entry_points: list[str]
    longest_prefix: int | None
    link_scripts: list[str]
    wide: list[str]  # Binaries that hold their placeholder in UTF-16 or UTF-32.


def artifact_of(file: CondaFile, root: Path) -> Artifact:
    url = child_url(channel_url(file.channel, root), file.subdir, file.filename)
    hashes = {"sha256": file.sha256} if file.sha256 else {"md5": file.md5 or ""}
    return Artifact(file.filename, hashes, (url,), file.size)


def wanted(context: Context, file: CondaFile, root: Path) -> Wanted:
    artifact = artifact_of(file, root)
    return Wanted(f"trees/conda-{artifact.id}", artifact, partial(fetch, context, file, root), unpack)


def fetch(context: Context, file: CondaFile, root: Path, advance: Advance) -> Path:
    artifact = artifact_of(file, root)
    try:
        return downloads.fetch(context, artifact, advance)
    except FetchError as error:
        if not error.missing:
            raise
        # A channel may keep its files elsewhere, and says so only in its repodata.
        from envlock.index.conda_channels import Subdir

        url = Subdir(context, file.channel, channel_url(file.channel, root), file.subdir).file_url(file.filename)
        if url in artifact.urls:
            hint = f"check any mirrors in your settings; if it was withdrawn, run `envlock lock --update {file.name}`"
            raise FetchError(error.message, hint) from None
        return downloads.fetch(context, msgspec.structs.replace(artifact, urls=(url,)), advance)


def unpack(packed: Path, staged: Path, artifact: Artifact) -> None:
    import zipfile

    from envlock.store.unpack import BadArchive, TreeWriter, reading, unpack_tar

    files = staged / "files"
    with reading(artifact.filename):
        writer = TreeWriter(files, packed.stat().st_size)
        if artifact.filename.endswith(".conda"):
            with zipfile.ZipFile(packed) as archive:
                for name in archive.namelist():
                    writer.admit(name)
                    if name.endswith(".tar.zst"):
                        with archive.open(name) as stream:
                            unpack_tar(stream, writer, _is_needed)
        else:
            with packed.open("rb") as stream:
                unpack_tar(stream, writer, _is_needed)
        entries = writer.finish()
        if "info/index.json" not in writer.entries:
            raise BadArchive("it has no info/index.json")
        if any(entry.size > MAX_METADATA_BYTES for entry in entries if entry.path.startswith("info/")):
            raise BadArchive("its metadata is too large")
        rules = path_rules(files, entries)
        for rule in rules:
            if not rule.path or rule.path.split("/")[0] == records.RECORD_FOLDER:
                raise BadArchive("it lists a path that leaves its folder, or that is envlock's own")
            if rule.path not in writer.entries and rule.path_type != "directory" and not (files / rule.path).is_dir():
                raise BadArchive(f"it lists {rule.path} but does not hold it")
        facts = _facts(files, artifact, rules)
    records.write_record(staged, [encode_listing(entries)], [artifact.download], facts)


def _is_needed(path: str) -> bool:
    """Recipes and tests are never installed, and are a tenth of all files."""
    return not path.startswith(("info/recipe", "info/test", "info/licenses")) and bool(path)


def _facts(files: Path, artifact: Artifact, rules: list[PathRule]) -> Facts:
    noarch = _Noarch()
    with suppress(FileNotFoundError):
        noarch = msgspec.json.decode((files / "info/link.json").read_bytes(), type=_Link).noarch or noarch
    index = msgspec.json.decode((files / "info/index.json").read_bytes(), type=_Index)
    binaries = {
        rule.path: rule.prefix_placeholder
        for rule in rules
        if rule.prefix_placeholder and rule.file_mode == "binary" and (files / rule.path).is_file()
    }
    room = [len(placeholder.encode()) for placeholder in binaries.values()]
    wide = [path for path, mark in binaries.items() if has_wide_placeholder(read_chunks(files / path), mark)]
    ends = ("-pre-link.sh", "-post-link.sh")
    scripts = [rule.path for rule in rules if rule.path.startswith("bin/.") and rule.path.endswith(ends)]
    is_python = "python" in (index.noarch, noarch.type)
    return Facts(artifact, is_python, noarch.entry_points or [], min(room, default=None), scripts, wide)


def read_facts(tree: Path) -> Facts:
    return msgspec.json.decode(records.read_record(tree).details, type=Facts)


def path_rules(files: Path, entries: list[Entry]) -> list[PathRule]:
    try:
        rules = msgspec.json.decode((files / "info/paths.json").read_bytes(), type=_Paths).paths
    except FileNotFoundError:
        rules = _old_rules(files / "info", entries)
    for rule in rules:
        rule.path = inner_path(rule.path) or ""
    return rules


def _old_rules(info: Path, entries: list[Entry]) -> list[PathRule]:
    import shlex

    def lines(name: str) -> list[str]:
        path = info / name
        return [line.strip() for line in path.read_text("utf-8").splitlines() if line.strip()] if path.exists() else []

    links = {entry.path for entry in entries if entry.kind == "link"}
    copied = {*lines("no_link"), *lines("no_softlink")}
    rules = {
        path: PathRule(path, "softlink" if path in links else "hardlink", no_link=path in copied)
        for path in lines("files")
    }
    for line in lines("has_prefix"):
        words = [line] if line in rules else shlex.split(line)
        placeholder, mode, path = words if len(words) == 3 else (OLD_PLACEHOLDER, "text", words[0])
        if rule := rules.get(path):
            rule.prefix_placeholder, rule.file_mode = placeholder, mode
    return list(rules.values())
