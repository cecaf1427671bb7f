"""pixi.lock, versions 6 and 7: the pins that a first lock should keep."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.interop.foreign_pins import conda_at, git_at, pypi_at, with_conda_suppliers
from envlock.interop.imported import left_out, load_yaml
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile, Lock, Pins, PypiFile
from envlock.net.urls import channel_url, channel_without_secrets, location_url
from envlock.project.model import LockTarget, Project, Request
from envlock.project.requirements.pypi import project_name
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
    hint = "mend it, or move it away to lock afresh"
    data = load_yaml(path)
    try:
        return _pins_of(msgspec.convert(data, _PixiLock, strict=False), project)
    except (EnvlockError, ValueError) as error:
        raise EnvlockError(f"cannot keep the pins of {path}: {getattr(error, 'message', error)}", hint) from None


def _pins_of(document: _PixiLock, project: Project) -> Lock:
    if document.version not in (6, 7):
        raise EnvlockError(f"envlock reads versions 6 and 7, not {document.version}")
    rows = {row.conda or row.pypi: row for row in document.packages}
    subdirs = {platform.name: platform.subdir for platform in document.platforms}
    lock = Lock()
    for target, request in project.requests().items():
        listed = document.environments.get(target.environment, _Environment()).packages
        names = (
            [target.platform] if target.platform in listed else [n for n in listed if subdirs.get(n) == request.subdir]
        )
        own = [rows.get(entry.conda or entry.pypi, entry) for name in names[:1] for entry in listed[name]]
        channels = {channel_url(channel, project.root): channel for channel in request.channels} if own else {}
        conda = [file for row in own if row.conda and (file := _conda(row, channels, project.root, target))]
        pypi = [each for row in own if row.pypi and (each := _pypi(row, request))]
        if own:
            lock.targets[target] = with_conda_suppliers(Pins(request, tuple(conda), tuple(pypi)))
    return lock


def _conda(row: _Row, channels: dict[str, str], root: Path, target: LockTarget) -> CondaFile | None:
    url = location_url(row.conda or "", root)
    if not (channel := channels.get(channel_without_secrets(url.rsplit("/", 2)[0]))):
        left_out("pixi.lock", channel_without_secrets(url), f"it is not from a channel of {target.environment}")
        return None
    copied = ("name", "version", "build", "build_number", "size", "license", "depends", "constrains")
    fields = {field: getattr(row, field) for field in copied} | {
        "noarch": row.noarch if row.noarch != "false" else None
    }
    return checked(
        conda_at(url, row.sha256, row.md5, channel=channel, site_packages=row.python_site_packages_path, **fields)
    )


def _pypi(row: _Row, request: Request) -> PypiFile | None:
    """A path is left out: it has nothing to pin."""
    name, url = project_name(row.name or ""), (row.pypi or "").removeprefix("direct+")
    asked = next(
        (direct(u) for text in request.pypi if project_name(text) == name and (u := requirement(text).url)), None
    )
    facts: dict[str, Any] = {"requires": row.requires_dist, "requires_python": row.requires_python}
    if url.startswith("git+"):
        parts = urlsplit(url)
        file = git_at(
            name,
            parts._replace(query="", fragment="").geturl(),
            parts.fragment,
            parse_qs(parts.query).get("subdirectory", [""])[0],
        )
        file = replace(file, version=row.version or "", **facts)
        return replace(file, location=asked.location, ref=asked.ref) if asked else file
    if not row.sha256 or not url.endswith((".whl", ".gz", ".zip", ".bz2")):
        return None
    if asked:
        return replace(pypi_at(name, row.version or "", url, row.sha256, **facts), kind="url", location=asked.location)
    rules = request.pypi_rules
    host = urlsplit(row.index or url).netloc
    locations = [rules.index_of[name]] if name in rules.index_of else [*rules.indexes, *rules.find_links]
    # Version 6 does not name a file's index, so the one on its host is taken, or else the main one.
    location = row.index.rstrip("/") if row.index and row.index.rstrip("/") in locations else None
    location = location or next((p for p in locations if urlsplit(p).netloc == host and (host or p != "pypi")), None)
    location = location or rules.index_of.get(name) or (rules.indexes or rules.find_links)[-1]
    file = pypi_at(name, row.version or "", url, row.sha256, location, **facts)
    return replace(file, kind="links") if location in rules.find_links else file
