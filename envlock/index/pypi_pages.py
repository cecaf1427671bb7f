"""What an index or a find-links page offers for a project."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urljoin

import msgspec

from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.index.documents import document
from envlock.net.client import PYPI_MIRRORED, refusal
from envlock.net.credentials import variables_in
from envlock.net.transfer import FetchError, Reply
from envlock.net.urls import channel_without_secrets, child_url, local_path, location_url, without_secrets
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.store.memos import remembered

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_SDIST = re.compile(r"(.+?)-(\d[^-]*(?:-\w+)?)\.(?:tar\.gz|tar\.bz2|tar\.xz|tgz|zip)")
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
    if index.startswith(("http:", "https:")) and (names := variables_in(channel_without_secrets(index))):
        hint = "a variable can stand for a user, a password, a `/t/TOKEN/` part or a token in the query"
        raise EnvlockError(f"${names[0]} is not filled in at that place in {channel_without_secrets(index)}", hint)
    if index != DEFAULT_INDEX:
        return location_url(index, root)
    if DEFAULT_INDEX in context.settings.mirrors:
        return PYPI_MIRRORED
    return remembered(context.store, str, _default_index_url)


def _default_index_url() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # It takes a third of a second to import.

    return PYPI_SIMPLE_ENDPOINT.rstrip("/")


def releases(context: Context, url: str, project: str, flat: bool, trusting: bool = False) -> list[Release] | None:
    """Newest first, or None if the index does not know the name.

    `flat` is for find-links; `trusting` takes a kept page without asking again.
    """
    page = url if flat else child_url(url, project) + "/"
    for address in context.client.addresses(page)[:1]:
        if (folder := local_path(address)) and not folder.is_file():
            page = child_url(page, "index.html")
            if flat or not (folder / "index.html").exists():
                if not (folder if flat else folder.parent).is_dir():
                    raise EnvlockError(f"there is no folder {folder if flat else folder.parent}")
                if not folder.is_dir():
                    return None
                links = [Link(path.name, path.as_uri(), size=path.stat().st_size) for path in folder.iterdir()]
                return _grouped(links).get(project, [])
    try:
        return _decode_projects(document(context, page, "pypi-1", _convert, _ACCEPT, trusting)).get(project, [])
    except FetchError as error:
        if flat or not (error.missing or error.status == 403):
            raise
        if error.status == 403 and not context.client.forbids_what_it_lacks(url):
            raise refusal(error, url) from None
        return None


def _convert(path: Path, reply: Reply) -> list[bytes]:
    if path.stat().st_size > MAX_PAGE_BYTES:
        raise EnvlockError(f"{reply.url} is larger than the limit of {MAX_PAGE_BYTES >> 20} MiB")
    try:
        reader = _from_json if "json" in reply.headers.get("content-type", "") else _from_html
        return [msgspec.msgpack.encode(_grouped(reader(path.read_bytes(), reply.url)))]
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
    from urllib.parse import unquote, urlsplit

    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError

    try:
        anchors = RepositoryPage.from_html(data, base, "utf-8").links
    except UnsupportedRepoVersionError as error:
        raise ValueError(str(error)) from None
    return [
        Link(
            unquote(urlsplit(anchor.url).path.rpartition("/")[2]),
            _absolute(base, anchor.url),
            anchor.url.partition("#sha256=")[2] or None,
            None,
            anchor.get_str_attrib("data-requires-python"),
            "data-yanked" in anchor.attrs,
            anchor.get_str_attrib("data-upload-time"),
            any(anchor.attrs.get(key, "false") != "false" for key in ("data-core-metadata", "data-dist-info-metadata")),
        )
        for anchor in anchors
    ]


def _absolute(base: str, url: str) -> str:
    url = (url if url.startswith("https://") else urljoin(base, url)).partition("#")[0]
    if url.startswith("file:") and not base.startswith("file:"):
        raise ValueError("it links to a file on this machine")
    return without_secrets(url.partition("?")[0]) + "".join(url.partition("?")[1:]) if "@" in url else url


def split_filename(filename: str) -> tuple[str, str] | None:
    """The project and version of a wheel or an sdist."""
    if not FILENAME.fullmatch(filename):
        return None
    if filename.endswith(".whl"):
        parts = filename.split("-")
        return (project_name(parts[0]), parts[1].replace("_", "-")) if len(parts) in (5, 6) else None
    stem, _, version = re.sub(r"\.(tar\.gz|tar\.bz2|tar\.xz|tgz|zip)$", "", filename).rpartition("-")
    if not (match := _SDIST.fullmatch(filename)):
        return None
    return (project_name(stem), version) if version[:1].isdigit() else (project_name(match[1]), match[2])


def _grouped(links: Iterable[Link]) -> dict[str, list[Release]]:
    from packaging.version import Version

    from envlock.lockfile.pypi_graph import version_of

    projects: dict[str, dict[Version, list[Link]]] = defaultdict(lambda: defaultdict(list))
    for link in sorted(links, key=lambda link: link.filename):
        if (parts := split_filename(link.filename)) and (version := version_of(parts[1])):
            link.sha256 = link.sha256.lower() if link.sha256 and re.fullmatch("[0-9a-fA-F]{64}", link.sha256) else None
            projects[parts[0]][version].append(link)
    return {
        project: [Release(str(v), msgspec.Raw(msgspec.msgpack.encode(found[v]))) for v in sorted(found, reverse=True)]
        for project, found in projects.items()
    }
