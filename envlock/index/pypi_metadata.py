"""A distribution's metadata, with as little downloading as its server allows."""

import io
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.fetch.downloads import fetch, fetch_unknown
from envlock.index.pypi_pages import Link
from envlock.index.remote_zip import NoRanges, open_remote
from envlock.net.transfer import FetchError, Transfer
from envlock.net.urls import without_secrets
from envlock.project.requirements.pypi import project_name
from envlock.store.downloads import Artifact
from envlock.store.memos import remembered

MAX_METADATA_BYTES = 16 << 20


class Metadata(msgspec.Struct, frozen=True):
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    license: str | None = None
    reliable: bool = True  # False for an sdist whose build may say otherwise.
    fault: str = ""


def parse_metadata(data: bytes) -> Metadata:
    from packaging.metadata import parse_email

    from envlock.lockfile.pypi_graph import version_of
    from envlock.project.requirements.pypi_parsing import requirement

    fields, _ = parse_email(data.replace(b"\r\n", b"\n").partition(b"\n\n")[0].decode(errors="replace"))
    python = "".join(fields.get("requires_python", "").split()) or None
    requires = tuple(" ".join(text.split()) for text in fields.get("requires_dist", []))
    fault = "" if version_of(fields.get("version", "")) else "it has no valid version"
    try:
        for text in requires:
            requirement(text)
    except EnvlockError as error:
        fault = error.message
    licence = fields.get("license_expression") or fields.get("license", "").strip()
    form = version_of(fields.get("metadata_version", ""))
    return Metadata(
        project_name(fields.get("name", "")),
        str(version_of(fields.get("version", "")) or ""),
        tuple(map(without_secrets, requires)),
        valid_python_range(python),
        licence if 0 < len(licence) < 80 and "\n" not in licence and licence != "UNKNOWN" else None,
        bool(form and form.release >= (2, 2)) and "requires-dist" not in map(str.lower, fields.get("dynamic", [])),
        fault,
    )


def valid_python_range(text: str | None) -> str | None:
    """Old releases have ranges such as `>=3.6.*`. As in pip, one that cannot be read holds nothing back."""
    from envlock.project.requirements.pypi_parsing import requirement

    for spelling in (text, text.replace(".*", "")) if text else ():
        with suppress(EnvlockError):
            return str(requirement(f"python{spelling}").specifier) or None
    return None


def artifact_of(context: Context, link: Link) -> Artifact:
    if link.sha256:
        return Artifact(link.filename, {"sha256": link.sha256}, (link.url,), link.size)
    return fetch_unknown(context, link.filename, [link.url])


def wheel_metadata(context: Context, link: Link) -> Metadata:
    artifact = artifact_of(context, link)
    address = link.url.partition("?")[0]
    return remembered(context.store, Metadata, partial(_stated_metadata, context, link, artifact), address, artifact.id)


def _stated_metadata(context: Context, link: Link, artifact: Artifact, address: str, artifact_id: str) -> Metadata:
    """The hash does not prove a part of a wheel, so what one server says is never taken for another's file."""
    try:
        return parse_metadata(_read(context, link, artifact))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        return Metadata(fault=f"it is not a wheel: {error}")


def _read(context: Context, link: Link, artifact: Artifact) -> bytes:
    if not context.store.path(artifact.download).exists():
        if link.has_metadata:
            with suppress(FetchError):
                sink = io.BytesIO()
                address, mark, query = link.url.partition("?")
                context.client.get([f"{address}.metadata{mark}{query}"], Transfer(sink, limit=MAX_METADATA_BYTES))
                return sink.getvalue()
        # If this part fails, only the whole file's hash can tell a bad wheel from a bad transfer.
        with suppress(NoRanges, zipfile.BadZipFile, zlib.error), open_remote(context.client, link.url) as archive:
            return _member(archive)
    with zipfile.ZipFile(fetch(context, artifact)) as archive:
        return _member(archive)


def _member(archive: zipfile.ZipFile) -> bytes:
    found = [m for m in archive.infolist() if m.filename.endswith(".dist-info/METADATA") and m.filename.count("/") == 1]
    if len(found) != 1 or found[0].file_size > MAX_METADATA_BYTES:
        raise zipfile.BadZipFile("it has no single METADATA file of a fair size")
    return archive.read(found[0])


def read_metadata(path: Path) -> Metadata:
    with path.open("rb") as file:
        return parse_metadata(file.read(MAX_METADATA_BYTES))
