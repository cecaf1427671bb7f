"""A cache's entries: their names, and how each kind proves what it is."""

import re
import tarfile
from pathlib import Path
from typing import IO

import msgspec
import zstandard

from envlock.base.errors import EnvlockError
from envlock.store import records
from envlock.store.contents import add_tree, files_of, tree_name
from envlock.store.store import Store
from envlock.store.substitutes import StepResult
from envlock.store.unpack import unpack_tar

TOP = "v1"
ENTRY = re.compile(
    rf"{TOP}/(?:files/(sha256-[0-9a-f]{{64}}|sha3_512-[0-9a-f]{{128}}|md5-[0-9a-f]{{32}})"
    r"|trees/([0-9a-f]{64})\.tar\.zst|steps/([0-9a-f]{64})\.json)"
)
MAX_RESULTS_BYTES = 1 << 20


def file_entry(download_id: str) -> str:
    return f"{TOP}/files/{download_id}"


def tree_entry(content: str) -> str:
    return f"{TOP}/trees/{content}.tar.zst"


def step_entry(key: str) -> str:
    return f"{TOP}/steps/{key}.json"


def encode_results(results: list[StepResult]) -> bytes:
    """One for each signer, the latest of theirs."""
    return msgspec.json.encode(list({result.signer: result for result in results}.values())[-64:])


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
            member.mode, member.mtime = 0o755 if entry.kind in ("program", "folder") else 0o644, entry.mtime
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
    with packed.open("rb") as stream:
        add_tree(store, "it", lambda writer: unpack_tar(stream, writer), packed.stat().st_size, expected=content)
