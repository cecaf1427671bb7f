"""A wheel's metadata, with as little downloading as its server allows."""

import io
import zipfile
import zlib
from contextlib import suppress
from functools import partial

from envlock.context import Context
from envlock.fetch.downloads import fetch, fetch_unknown
from envlock.index.pypi_metadata import MAX_METADATA_BYTES, Metadata, parse_metadata
from envlock.index.pypi_pages import Link
from envlock.index.remote_zip import NoRanges, open_remote
from envlock.net.transfer import FetchError, Transfer
from envlock.store.downloads import Artifact
from envlock.store.memos import remembered


def artifact_of(context: Context, link: Link) -> Artifact:
    if link.sha256:
        return Artifact(link.filename, {"sha256": link.sha256}, (link.url,), link.size)
    return fetch_unknown(context, link.filename, [link.url])


def wheel_metadata(context: Context, link: Link) -> Metadata:
    artifact = artifact_of(context, link)
    address = link.url.partition("?")[0]
    stated = partial(_stated_metadata, context, link, artifact)
    return remembered(context.store, Metadata, stated, address, artifact.id)


def _stated_metadata(context: Context, link: Link, artifact: Artifact, address: str, artifact_id: str) -> Metadata:
    """The hash does not prove a part of a wheel, so what one server says is never taken for another's file."""
    try:
        return parse_metadata(_read(context, link, artifact))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        return Metadata(fault=f"it is not a wheel: {error}")


def _read(context: Context, link: Link, artifact: Artifact) -> bytes:
    """From the store's copy; else from the index's .metadata file, a part of the wheel, or all of it."""
    if not context.store.path(artifact.download).exists():
        if link.has_metadata:
            with suppress(FetchError):
                return _metadata_file(context, link)
        # If this part fails, only the whole file's hash can tell a bad wheel from a bad transfer.
        with suppress(NoRanges, zipfile.BadZipFile, zlib.error), open_remote(context.client, link.url) as archive:
            return _member(archive)
    with zipfile.ZipFile(fetch(context, artifact)) as archive:
        return _member(archive)


def _metadata_file(context: Context, link: Link) -> bytes:
    sink = io.BytesIO()
    address, mark, query = link.url.partition("?")
    context.client.get([f"{address}.metadata{mark}{query}"], Transfer(sink, limit=MAX_METADATA_BYTES))
    return sink.getvalue()


def _member(archive: zipfile.ZipFile) -> bytes:
    found = [
        member
        for member in archive.infolist()
        if member.filename.endswith(".dist-info/METADATA") and member.filename.count("/") == 1
    ]
    if len(found) != 1 or found[0].file_size > MAX_METADATA_BYTES:
        raise zipfile.BadZipFile("it has no single METADATA file of a fair size")
    return archive.read(found[0])
