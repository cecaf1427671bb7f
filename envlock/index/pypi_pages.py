"""What an index or a find-links page offers for a project."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

import msgspec

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.index.documents import document
from envlock.net.client import PYPI_MIRRORED, refusal
from envlock.net.credentials import variables_in
from envlock.net.transfer import FetchError, Reply
from envlock.net.urls import (
    channel_without_secrets,
    child_url,
    default_index_url,
    local_path,
    location_url,
    without_secrets,
)
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.store.memos import remembered

if TYPE_CHECKING:
    from packaging.version import Version
    from pypi_simple import Link as Anchor

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_SDIST_ENDING = r"\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)"
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\w+)?)" + _SDIST_ENDING)
FILENAME = re.compile(r"[\w.+!-]+", re.ASCII)
MAX_PAGE_BYTES = 256 << 20


class Link(msgspec.Struct, array_like=True, gc=False):
    filename: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False
    uploaded: str | None = None
    has_metadata: bool = False


class Release(msgspec.Struct, array_like=True, gc=False):
    version: str
    encoded: msgspec.Raw  # Decoded on demand: a search looks at few of a project's releases.

    def links(self) -> list[Link]:
        return _decode_links(self.encoded)


class _JsonFile(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    size: int | None = None
    requires_python: str | None = None
    yanked: bool | str | None = False
    upload_time: str | None = None
    core_metadata: bool | dict[str, str] | None = None
    dist_info_metadata: bool | dict[str, str] | None = None


class _JsonPage(msgspec.Struct):
    files: list[_JsonFile]


_decode_links = msgspec.msgpack.Decoder(list[Link]).decode
_decode_projects = msgspec.msgpack.Decoder(dict[str, list[Release]]).decode


def index_url(context: Context, index: str, root: Path) -> str:
    if index.startswith(("http:", "https:")):
        _refuse_stray_variables(channel_without_secrets(index))
    if index != DEFAULT_INDEX:
        return location_url(index, root)
    if DEFAULT_INDEX in context.settings.mirrors:
        return PYPI_MIRRORED
    return remembered(context.store, str, default_index_url)


def _refuse_stray_variables(address: str) -> None:
    if names := variables_in(address):
        hint = "a variable can stand for a user, a password, a `/t/TOKEN/` part or a token in the query"
        raise EnvlockError(f"${names[0]} is not filled in at that place in {address}", hint)


def releases(context: Context, url: str, project: str, flat: bool, trusting: bool = False) -> list[Release] | None:
    """Newest first, or None if the index does not know the name.

    `flat` is for find-links; `trusting` takes a kept page without asking again.
    """
    page = url if flat else child_url(url, project) + "/"
    addresses = context.client.addresses(page)
    folder = local_path(addresses[0]) if addresses else None
    if folder and not folder.is_file():
        if flat or not (folder / "index.html").exists():
            return _releases_in_folder(folder, project, flat)
        page = child_url(page, "index.html")
    try:
        kept = document(context, page, "pypi-1", _convert, _ACCEPT, trusting)
    except FetchError as error:
        if flat or not (error.missing or error.status == 403):
            raise
        if error.status == 403 and not context.client.forbids_what_it_lacks(url):
            raise refusal(error, url) from None
        return None
    return _decode_projects(kept).get(project, [])


def _releases_in_folder(folder: Path, project: str, flat: bool) -> list[Release] | None:
    index = folder if flat else folder.parent
    if not index.is_dir():
        raise EnvlockError(f"there is no folder {index}")
    if not folder.is_dir():
        return None
    links = [Link(path.name, path.as_uri(), size=path.stat().st_size) for path in folder.iterdir()]
    return _grouped(links).get(project, [])


def _convert(path: Path, reply: Reply) -> list[bytes]:
    if path.stat().st_size > MAX_PAGE_BYTES:
        raise EnvlockError(f"{reply.url} is larger than the limit of {MAX_PAGE_BYTES >> 20} MiB")
    try:
        reader = _from_json if "json" in reply.headers.get("content-type", "") else _from_html
        links = reader(path.read_bytes(), reply.url)
        return [msgspec.msgpack.encode(_grouped(links))]
    except (ValueError, RecursionError, AssertionError) as error:
        raise EnvlockError(f"{reply.url} is not an index page: {error}", "check the index's address") from None


def _from_json(data: bytes, base: str) -> list[Link]:
    return [
        Link(
            file.filename,
            _absolute(base, file.url),
            file.hashes.get("sha256"),
            file.size,
            file.requires_python,
            file.yanked not in (False, None),
            file.upload_time,
            any(flag not in (False, None) for flag in (file.core_metadata, file.dist_info_metadata)),
        )
        for file in msgspec.json.decode(data, type=_JsonPage).files
    ]


def _from_html(data: bytes, base: str) -> list[Link]:
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError  # It takes a third of a second to import.

    try:
        anchors = RepositoryPage.from_html(data, base, "utf-8").links
    except UnsupportedRepoVersionError as error:
        raise ValueError(str(error)) from None
    return [_from_anchor(anchor, base) for anchor in anchors]


def _from_anchor(anchor: "Anchor", base: str) -> Link:
    flags = [anchor.attrs.get(key, "false") for key in ("data-core-metadata", "data-dist-info-metadata")]
    return Link(
        filename=unquote(urlsplit(anchor.url).path.rpartition("/")[2]),
        url=_absolute(base, anchor.url),
        sha256=anchor.url.partition("#sha256=")[2] or None,
        requires_python=anchor.get_str_attrib("data-requires-python"),
        yanked="data-yanked" in anchor.attrs,
        uploaded=anchor.get_str_attrib("data-upload-time"),
        has_metadata=any(flag != "false" for flag in flags),
    )


def _absolute(base: str, url: str) -> str:
    if not url.startswith("https://"):
        url = urljoin(base, url)
    url = url.partition("#")[0]
    if url.startswith("file:") and not base.startswith("file:"):
        raise ValueError("it links to a file on this machine")
    if "@" not in url:
        return url
    address, mark, query = url.partition("?")
    return f"{without_secrets(address)}{mark}{query}"


def split_filename(filename: str) -> tuple[str, str] | None:
    """The project and version of a wheel or an sdist."""
    # `packaging` takes 6 µs a wheel against 0.9, on pages of thousands, and refuses old spellings such as a-1.0_1.
    if not FILENAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        if len(parts) not in (5, 6):
            return None
        return project_name(parts[0]), parts[1].replace("_", "-")
    sdist = _SDIST.fullmatch(filename)
    if not sdist:
        return None
    name, _, version = re.sub(_SDIST_ENDING + "$", "", filename).rpartition("-")
    if not version[:1].isdigit():  # The version has a dash of its own, as in 1.0-beta.
        name, version = sdist.groups()
    return project_name(name), version


def _grouped(links: Iterable[Link]) -> dict[str, list[Release]]:
    """Each project's releases, newest first."""
    from envlock.lockfile.pypi_graph import version_of  # Installing from a kept page is spared `packaging`.

    projects: dict[str, dict[Version, list[Link]]] = defaultdict(lambda: defaultdict(list))
    for link in sorted(links, key=lambda link: link.filename):
        parts = split_filename(link.filename)
        if parts is None:
            continue
        project, version_text = parts
        if version := version_of(version_text):
            link.sha256 = _valid_sha256(link.sha256)
            projects[project][version].append(link)
    return {project: _newest_first(by_version) for project, by_version in projects.items()}


def _valid_sha256(text: str | None) -> str | None:
    return text.lower() if text and re.fullmatch("[0-9a-fA-F]{64}", text) else None


def _newest_first(links: dict["Version", list[Link]]) -> list[Release]:
    return [
        Release(str(version), msgspec.Raw(msgspec.msgpack.encode(links[version])))
        for version in sorted(links, reverse=True)
    ]
