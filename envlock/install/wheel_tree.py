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


def artifact_of(file: PypiFile) -> Artifact:
    return Artifact(file.filename, {"sha256": file.sha256 or ""}, size=file.size)


def wanted(context: Context, file: PypiFile, root: Path) -> Wanted:
    artifact = artifact_of(file)
    return Wanted(f"trees/wheel-{artifact.id}", artifact, partial(fetch, context, file, root), unpack)


def fetch(context: Context, file: PypiFile, root: Path, advance: Advance = lambda amount: None) -> Path:
    """A wheel or sdist. The lock has its name and hash, and its index knows where it is today."""
    failure = None
    for url in _urls(context, file, root):
        try:
            return downloads.fetch(context, msgspec.structs.replace(artifact_of(file), urls=url), advance)
        except FetchError as error:
            if not (error.missing or error.status == 403):
                raise
            failure = error if url else None
    hint = f"if it was withdrawn, run `envlock lock --update {file.name}`"
    raise FetchError(failure.message if failure else f"{file.location} does not list {file.filename}", hint)


def _urls(context: Context, file: PypiFile, root: Path) -> Iterator[tuple[str, ...]]:
    yield ()  # The store may have it.
    for trusting in (True, False):
        if url := address_of(context, file, root, trusting):
            yield (url,)


def address_of(context: Context, file: PypiFile, root: Path, trusting: bool = True) -> str | None:
    if file.kind == "url":
        return location_url(file.location, root)
    from envlock.index.pypi_pages import index_url, releases

    found = releases(context, index_url(context, file.location, root), file.name, file.kind == "links", trusting)
    links = [link for release in found or [] if release.version == file.version for link in release.links()]
    return next((link.url for link in links if link.filename == file.filename or link.sha256 == file.sha256), None)


def unpack(packed: Path, staged: Path, artifact: Artifact) -> None:
    from envlock.store.unpack import TreeWriter, reading, unpack_zip

    with reading(artifact.filename):
        writer = TreeWriter(staged / "files", packed.stat().st_size)
        unpack_zip(packed, writer, links=False)
        entries = writer.finish()
    records.write_record(staged, [encode_listing(entries)], [artifact.download], artifact)
