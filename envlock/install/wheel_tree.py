"""A wheel as a tree in the store."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from envlock.base.report import Advance
from envlock.context import Context
from envlock.fetch import downloads
from envlock.fetch.trees import Wanted
from envlock.lockfile.model import PypiFile
from envlock.net.transfer import FetchError
from envlock.net.urls import location_url
from envlock.store import records
from envlock.store.downloads import Artifact
from envlock.store.listing import encode_listing
from envlock.store.store import TreeKind
from envlock.store.tree_writer import TreeWriter


def artifact_of(file: PypiFile) -> Artifact:
    return Artifact(file.filename, {"sha256": file.sha256 or ""}, size=file.size)


def wanted(context: Context, file: PypiFile, root: Path) -> Wanted:
    artifact = artifact_of(file)
    return Wanted(TreeKind.WHEEL.named(artifact.id), artifact, partial(fetch, context, file, root), _unpack)


def fetch(context: Context, file: PypiFile, root: Path, advance: Advance = lambda amount: None) -> Path:
    """A wheel or sdist. The lock has its name and hash, and its index knows where it is today."""
    failure = None
    for urls in _addresses(context, file, root):
        try:
            return downloads.fetch(context, msgspec.structs.replace(artifact_of(file), urls=urls), advance)
        except FetchError as error:
            if not (error.missing or error.status == 403):
                raise
            if urls:
                failure = error
    message = failure.message if failure else f"{file.location} does not list {file.filename}"
    raise FetchError(message, f"if it was withdrawn, run `envlock lock --update {file.name}`")


def _addresses(context: Context, file: PypiFile, root: Path) -> Iterator[tuple[str, ...]]:
    yield ()  # With no address, the store and the caches are asked.
    for trusting in (True, False):  # The index's page as it was kept, and then as it is now.
        url = address_of(context, file, root, trusting)
        if url:
            yield (url,)


def address_of(context: Context, file: PypiFile, root: Path, trusting: bool = True) -> str | None:
    if file.kind == "url":
        return location_url(file.location, root)
    # Builds and installs with no wheel to download import this module too, and need no index.
    from envlock.index.pypi_pages import index_url, releases

    index = index_url(context, file.location, root)
    offered = releases(context, index, file.name, file.kind == "links", trusting) or []
    for release in offered:
        if release.version != file.version:
            continue
        for link in release.links():
            if link.filename == file.filename or link.sha256 == file.sha256:
                return link.url
    return None


def _unpack(packed: Path, staged: Path, artifact: Artifact) -> None:
    # Only a tree that is missing needs the archive libraries.
    from envlock.store.unpack import reading, unpack_zip

    with reading(artifact.filename):
        writer = TreeWriter(staged / "files", packed.stat().st_size)
        unpack_zip(packed, writer, links=False)
        entries = writer.finish()
    records.write_record(staged, [encode_listing(entries)], [artifact.download], artifact)
