"""Pins from other tools' locks, which know files by URL."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.index.pypi_pages import split_filename as split_pypi_filename
from envlock.lockfile.lines import split_filename, usual_build_number
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import edges, version_of
from envlock.net.urls import channel_url, channel_without_secrets, without_secrets
from envlock.project.requirements.conda import channel_text
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.project.requirements.pypi_parsing import direct
from envlock.resolve.pypi.renames import RENAMES

_PYPI_LAYOUT = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$")


@cache
def _named_channels() -> str:
    """The address under which channels go by their names."""
    return channel_url("name", Path()).removesuffix("name")


def spelled_channel(url: str) -> str:
    """A channel by its name, where it has one."""
    if channel_without_secrets(url) != url:
        return url
    return url.removeprefix(_named_channels())


def conda_at(url: str, sha256: str | None, md5: str | None, **fields: object) -> CondaFile:
    """The hash may be missing here; `checked` insists on one later. `fields` replace what the URL suggests."""
    try:
        channel, subdir, quoted_filename = url.rsplit("/", 2)
    except ValueError:
        raise EnvlockError(f"{url} is not the address of a package in a channel") from None
    filename = unquote(quoted_filename)
    name, version, build = split_filename(filename)
    file = CondaFile(
        name=name,
        version=version,
        build=build,
        channel=channel_text(spelled_channel(channel)),
        subdir=subdir,
        filename=filename,
        build_number=usual_build_number(build),
        sha256=sha256,
        md5=md5,
        noarch=_likely_noarch(subdir, build),
    )
    return replace(file, **{key: value for key, value in fields.items() if value is not None})


def _likely_noarch(subdir: str, build: str) -> str | None:
    if subdir != "noarch":
        return None
    return "python" if "py" in build else "generic"


def pypi_at(name: str, version: str, url: str, sha256: str | None, index: str = "", **fields: object) -> PypiFile:
    """With no index named, an address in PyPI's own layout is PyPI's, and any other stands for itself."""
    url = without_secrets(url.partition("#")[0])
    if not index and _PYPI_LAYOUT.search(url):
        index = DEFAULT_INDEX
    version = str(version_of(version) or "")
    file = PypiFile(
        name=project_name(name),
        version=version,
        kind="index" if index else "url",
        location=index or direct(url).location,
        filename=unquote(url.partition("?")[0].rpartition("/")[2]),
        sha256=sha256,
    )
    if not re.fullmatch("[0-9a-f]{64}", sha256 or "") or not split_pypi_filename(file.filename):
        raise EnvlockError(f"{name} {version} needs a sha256 hash, and a wheel's or an sdist's name")
    return replace(file, **fields)


def git_at(name: str, url: str, commit: str, subdirectory: str = "") -> PypiFile:
    """Its content is added when it is first fetched."""
    return PypiFile(
        project_name(name), "", "git", url.removeprefix("git+"), ref=commit, commit=commit, subdirectory=subdirectory
    )


def requirement_for(file: PypiFile) -> str:
    """What the manifest has to say for the lock to keep this file."""
    fragment = f"#subdirectory={file.subdirectory}" if file.subdirectory else ""
    if file.kind == "git":
        return f"{file.name} @ git+{file.location}@{file.commit}{fragment}"
    if file.kind == "url":
        return f"{file.name} @ {file.location}{fragment}"
    return file.name


def other_indexes(files: Iterable[PypiFile]) -> dict[str, str]:
    """The index of each project that is not from the default one."""
    return {file.name: file.location for file in files if file.kind == "index" and file.location != DEFAULT_INDEX}


def with_conda_suppliers(pins: Pins) -> Pins:
    """Other locks leave unsaid which conda package stands for a PyPI project. Its name tells."""
    libraries = [file for file in pins.conda if file.is_python_library]
    suppliers = {project_name(RENAMES.get(file.name, file.name)): file for file in libraries}
    files = {file.name: file for file in pins.pypi}
    unanswered = {project_name(wanted.name) for _, wanted, file in edges(pins) if file is None}
    for name in unanswered - files.keys():
        if supplier := suppliers.get(name):
            files[name] = PypiFile(name, supplier.version, "conda", supplier.name)
    return replace(pins, pypi=tuple(files[name] for name in sorted(files)))
