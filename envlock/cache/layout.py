"""A cache's entries: their kinds, their names, and what each holds."""

import re
import tarfile
from pathlib import Path
from typing import IO

import msgspec
import zstandard

from envlock.base.errors import EnvlockError
from envlock.store import records
from envlock.store.contents import add_tree, files_of, tree_name
from envlock.store.store import ObjectKind, Store
from envlock.store.substitutes import StepResult
from envlock.store.unpack import reading, unpack_tar

TOP = "v1"
MAX_RESULTS_BYTES = 1 << 20
_MAX_SIGNERS = 64
_ENTRY_NAME = re.compile(
    rf"{TOP}/(?:files/(?P<download>sha256-[0-9a-f]{{64}}|sha3_512-[0-9a-f]{{128}}|md5-[0-9a-f]{{32}})"
    r"|trees/(?P<content>[0-9a-f]{64})\.tar\.zst"
    r"|steps/(?P<key>[0-9a-f]{64})\.json)"
)


class FileEntry(msgspec.Struct, frozen=True):
    """A download, as it was fetched."""

    download_id: str

    @property
    def name(self) -> str:
        return f"{TOP}/files/{self.download_id}"

    @property
    def store_name(self) -> str:
        return ObjectKind.DOWNLOAD.named(self.download_id)


class TreeEntry(msgspec.Struct, frozen=True):
    """A tree of files, as a compressed tar file."""

    content: str

    @property
    def name(self) -> str:
        return f"{TOP}/trees/{self.content}.tar.zst"

    @property
    def store_name(self) -> str:
        return tree_name(self.content)


class StepEntry(msgspec.Struct, frozen=True):
    """The signed results of one step."""

    key: str

    @property
    def name(self) -> str:
        return f"{TOP}/steps/{self.key}.json"


Entry = FileEntry | TreeEntry | StepEntry


def parse_entry(name: str) -> Entry | None:
    """None for a name that no entry can have."""
    found = _ENTRY_NAME.fullmatch(name)
    if not found:
        return None
    if found["download"]:
        return FileEntry(found["download"])
    if found["content"]:
        return TreeEntry(found["content"])
    return StepEntry(found["key"])


def encode_results(results: list[StepResult]) -> bytes:
    """One for each signer, the latest of theirs."""
    by_signer = {result.signer: result for result in results}
    return msgspec.json.encode(list(by_signer.values())[-_MAX_SIGNERS:])


def decode_results(data: bytes) -> list[StepResult]:
    try:
        return msgspec.json.decode(data, type=list[StepResult])
    except (ValueError, RecursionError) as error:
        raise EnvlockError(f"it is not a list of signed results: {error}") from None


def write_tree(store: Store, content: str, sink: IO[bytes]) -> None:
    folder = files_of(store, content)
    compressor = zstandard.ZstdCompressor(threads=-1).stream_writer(sink, closefd=False)
    with compressor as stream, tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 16) as archive:
        for entry in records.read_listing(store.path(tree_name(content))):
            member = tarfile.TarInfo(entry.path)
            member.mode = 0o755 if entry.kind in ("program", "folder") else 0o644
            member.mtime = entry.mtime
            if entry.kind in ("file", "program"):
                member.size = entry.size
                with (folder / entry.path).open("rb") as file:
                    archive.addfile(member, file)
            else:
                member.type = tarfile.SYMTYPE if entry.kind == "link" else tarfile.DIRTYPE
                member.linkname = entry.target
                archive.addfile(member)


def read_tree(store: Store, content: str, packed: Path) -> None:
    """Unpack into the store, if it is what its name says."""
    with reading("it"), packed.open("rb") as stream:
        add_tree(store, "it", lambda writer: unpack_tar(stream, writer), packed.stat().st_size, expected=content)
