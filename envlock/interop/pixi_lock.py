"""pixi.lock, versions 6 and 7: the pins that a first lock should keep."""

from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.interop.foreign_pins import conda_at, git_at, pypi_at, with_conda_suppliers
from envlock.interop.imported import left_out
from envlock.interop.yaml_text import load_yaml
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.net.urls import channel_url, channel_without_secrets, location_url
from envlock.project.model import LockTarget, Project, Request
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.project.requirements.pypi_parsing import direct, requirement


class _Row(msgspec.Struct):
    conda: str | None = None
    pypi: str | None = None
    name: str | None = None
    version: str | None = None
    build: str | None = None
    build_number: int | None = None
    sha256: str | None = None
    md5: str | None = None
    size: int | None = None
    license: str | None = None
    noarch: str | None = None
    python_site_packages_path: str | None = None
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()
    index: str | None = None
    requires_dist: tuple[str, ...] = ()
    requires_python: str | None = None

    @property
    def address(self) -> str | None:
        return self.conda or self.pypi


class _Environment(msgspec.Struct):
    packages: dict[str, list[_Row]] = {}


class _Platform(msgspec.Struct):
    name: str
    subdir: str | None = None


class _PixiLock(msgspec.Struct):
    version: int
    environments: dict[str, _Environment] = {}
    platforms: list[_Platform] = []
    packages: list[_Row] = []


def read_pixi_lock(path: Path, project: Project) -> Lock:
    data = load_yaml(read_text(path), path)
    try:
        return _lock_of(msgspec.convert(data, _PixiLock, strict=False), project)
    except (EnvlockError, ValueError) as error:
        problem = error.message if isinstance(error, EnvlockError) else error
        hint = "mend it, or move it away to lock afresh"
        raise EnvlockError(f"cannot keep the pins of {path}: {problem}", hint) from None


def _lock_of(document: _PixiLock, project: Project) -> Lock:
    if document.version not in (6, 7):
        raise EnvlockError(f"envlock reads versions 6 and 7, not {document.version}")
    # An environment lists only addresses, and the rest of each row is under `packages`.
    full_rows = {row.address: row for row in document.packages}
    lock = Lock()
    for target, request in project.requests().items():
        rows = [full_rows.get(row.address, row) for row in _listed_for(document, target, request.subdir)]
        if rows:
            conda = _conda_files(rows, request, project.root, target)
            lock.targets[target] = with_conda_suppliers(Pins(request, conda, _pypi_files(rows, request)))
    return lock


def _listed_for(document: _PixiLock, target: LockTarget, subdir: str) -> list[_Row]:
    """The rows of the platform that has the target's name, or else of the first that has its subdir."""
    by_platform = document.environments.get(target.environment, _Environment()).packages
    if target.platform in by_platform:
        return by_platform[target.platform]
    subdirs = {platform.name: platform.subdir for platform in document.platforms}
    for platform, rows in by_platform.items():
        if subdirs.get(platform) == subdir:
            return rows
    return []


def _conda_files(rows: list[_Row], request: Request, root: Path, target: LockTarget) -> tuple[CondaFile, ...]:
    channels = {channel_url(channel, root): channel for channel in request.channels}
    files = []
    for row in rows:
        if not row.conda:
            continue
        url = location_url(row.conda, root)
        if channel := channels.get(channel_without_secrets(url.rsplit("/", 2)[0])):
            files.append(_conda_file(row, url, channel))
        else:
            left_out("pixi.lock", channel_without_secrets(url), f"it is not from a channel of {target.environment}")
    return tuple(files)


def _conda_file(row: _Row, url: str, channel: str) -> CondaFile:
    file = conda_at(
        url,
        row.sha256,
        row.md5,
        channel=channel,
        name=row.name,
        version=row.version,
        build=row.build,
        build_number=row.build_number,
        size=row.size,
        license=row.license,
        noarch=None if row.noarch == "false" else row.noarch,
        site_packages=row.python_site_packages_path,
        depends=row.depends,
        constrains=row.constrains,
    )
    return checked(file)


def _pypi_files(rows: list[_Row], request: Request) -> tuple[PypiFile, ...]:
    """A path is left out: it has nothing to pin."""
    files = []
    for row in rows:
        if not row.pypi:
            continue
        name = project_name(row.name or "")
        url = row.pypi.removeprefix("direct+")
        if url.startswith("git+"):
            file = _git_file(row, name, url, request)
        elif row.sha256 and url.endswith((".whl", ".gz", ".zip", ".bz2")):
            file = _archive_file(row, name, url, request)
        else:
            continue
        files.append(replace(file, requires=row.requires_dist, requires_python=row.requires_python))
    return tuple(files)


def _git_file(row: _Row, name: str, url: str, request: Request) -> PypiFile:
    parts = urlsplit(url)
    repository = parts._replace(query="", fragment="").geturl()
    subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
    file = replace(git_at(name, repository, parts.fragment, subdirectory), version=row.version or "")
    if asked_url := _url_in_manifest(name, request):
        asked = direct(asked_url)
        return replace(file, location=asked.location, ref=asked.ref)
    return file


def _archive_file(row: _Row, name: str, url: str, request: Request) -> PypiFile:
    version = row.version or ""
    if asked_url := _url_in_manifest(name, request):
        return replace(pypi_at(name, version, url, row.sha256), kind="url", location=direct(asked_url).location)
    index = _index_of(row, name, url, request)
    file = pypi_at(name, version, url, row.sha256, index)
    if index in request.pypi_rules.find_links:
        return replace(file, kind="links")
    return file


def _url_in_manifest(name: str, request: Request) -> str | None:
    for text in request.pypi:
        if project_name(text) == name and requirement(text).url:
            return requirement(text).url
    return None


def _index_of(row: _Row, name: str, url: str, request: Request) -> str:
    """Version 6 does not name a file's index, so the one on its host is taken, or else the main one."""
    rules = request.pypi_rules
    indexes = [rules.index_of[name]] if name in rules.index_of else [*rules.indexes, *rules.find_links]
    named = (row.index or "").rstrip("/")
    if named and named in indexes:
        return named
    host = urlsplit(row.index or url).netloc
    for index in indexes:
        # The default index goes by a name, which has no host but is no folder.
        if index != DEFAULT_INDEX and urlsplit(index).netloc == host:
            return index
    return rules.index_of.get(name) or (rules.indexes or rules.find_links)[-1]
