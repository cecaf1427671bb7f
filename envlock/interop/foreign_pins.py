"""Pins from other tools' locks, which know files by URL."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.base.versions import version_key
from envlock.index.pypi_pages import split_filename as split_wheel
from envlock.interop.imported import Imported, Scope
from envlock.lockfile.lines import checked, split_filename, usual_build_number
from envlock.lockfile.model import CondaFile, Pins, PypiFile, dependencies_first
from envlock.lockfile.pypi_graph import edges, version_of
from envlock.lockfile.soundness import satisfies
from envlock.net.urls import channel_url, channel_without_secrets, without_secrets
from envlock.project.requirements.conda import channel_text, spec_name
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.project.requirements.pypi_parsing import direct
from envlock.resolve.pypi.renames import RENAMES

_PYPI_LAYOUT = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$")
_SYSTEM = {
    "__glibc": ("libc", "2.28"),
    "__cuda": ("cuda", "0"),
    "__osx": ("macos", "13.0"),
    "__linux": ("linux", "4.18"),
}


@cache
def _named_channels() -> str:
    return channel_url("name", Path()).removesuffix("name")


def spelled_channel(url: str) -> str:
    """A channel by its name, where it has one."""
    return url.removeprefix(_named_channels()) if channel_without_secrets(url) == url else url


def conda_at(url: str, sha256: str | None, md5: str | None, **fields: object) -> CondaFile:
    """The hash may be missing here; `checked` insists on one later."""
    try:
        channel, subdir, filename = url.rsplit("/", 2)
    except ValueError:
        raise EnvlockError(f"{url} is not the address of a package in a channel") from None
    name, version, build = split_filename(filename := unquote(filename))
    file = CondaFile(
        name,
        version,
        build,
        channel_text(spelled_channel(channel)),
        subdir,
        filename,
        usual_build_number(build),
        sha256,
        md5,
    )
    noarch = ("python" if "py" in build else "generic") if subdir == "noarch" else None
    return replace(file, **{"noarch": noarch, **{key: value for key, value in fields.items() if value is not None}})


def pypi_at(name: str, version: str, url: str, sha256: str | None, index: str = "", **fields: object) -> PypiFile:
    """With no index named, an address in PyPI's own layout is PyPI's, and any other stands for itself."""
    url = without_secrets(url.partition("#")[0])
    index = index or DEFAULT_INDEX * bool(_PYPI_LAYOUT.search(url))
    location, version = index or direct(url).location, str(version_of(version) or "")
    file = PypiFile(project_name(name), version, "index" if index else "url", location, sha256=sha256)
    file = replace(file, filename=unquote(url.partition("?")[0].rpartition("/")[2]), **fields)
    if not (sha256 and re.fullmatch("[0-9a-f]{64}", sha256) and split_wheel(file.filename)):
        raise EnvlockError(f"{name} {version} needs a sha256 hash, and a wheel's or an sdist's name")
    return file


def git_at(name: str, url: str, commit: str, subdirectory: str = "") -> PypiFile:
    """Its content is added when it is first fetched."""
    return PypiFile(
        project_name(name), "", "git", url.removeprefix("git+"), ref=commit, commit=commit, subdirectory=subdirectory
    )


def requirement_for(file: PypiFile) -> str:
    inner = f"#subdirectory={file.subdirectory}" if file.subdirectory else ""
    place = {"git": f"git+{file.location}@{file.commit}{inner}", "url": file.location + inner}.get(file.kind)
    return f"{file.name} @ {place}" if place else file.name


def with_conda_suppliers(pins: Pins) -> Pins:
    """Other locks leave unsaid which conda package stands for a PyPI project. Its name tells."""
    suppliers = {project_name(RENAMES.get(f.name, f.name)): f for f in pins.conda if f.is_python_library}
    wheels = {file.name: file for file in pins.pypi}
    found = {project_name(wanted.name) for _, wanted, file in edges(pins) if file is None} & suppliers.keys()
    lines = [PypiFile(name, suppliers[name].version, "conda", suppliers[name].name) for name in found - wheels.keys()]
    return replace(pins, pypi=tuple(sorted([*wheels.values(), *lines], key=lambda file: file.name)))


def as_a_whole(files: Iterable[CondaFile]) -> list[CondaFile]:
    """The lock is the truth: a dependency that it does not meet is one that its maker did without."""
    by_name = {file.name: checked(file) for file in files}

    def is_met(spec: str) -> bool:
        other = by_name.get(spec_name(spec))
        return spec.startswith("__") or (other is not None and satisfies(other, spec))

    return [replace(file, depends=tuple(filter(is_met, file.depends))) for file in by_name.values()]


def from_lock(imported: Imported, conda: dict[Scope, list[CondaFile]], pypi: dict[Scope, list[PypiFile]]) -> Imported:
    """The manifest gets only what nothing else needs, with no versions: the lock holds those."""
    pypi = defaultdict(list, pypi)
    for scope in conda.keys() | pypi.keys():
        files = conda.get(scope, [])
        imported.conda[scope] = _roots(files)
        imported.pypi[scope] = [requirement_for(file) for file in pypi[scope]]
        imported.index_of |= {
            f.name: f.location for f in pypi[scope] if f.kind == "index" and f.location != DEFAULT_INDEX
        }
        for spec in (spec for file in files for spec in file.depends if spec_name(spec) in _SYSTEM):
            key, usual = _SYSTEM[spec_name(spec)]
            lowest = found[1] if (found := re.search(r">=([\d.]*\d)", spec)) else "12" if key == "cuda" else usual
            if version_key(lowest) > version_key(imported.system.get(key, usual)):
                imported.system[key] = lowest
    used = [file.channel for files in conda.values() for file in files]
    listed = [channel_text(channel) for channel in imported.channels]
    imported.channels += [channel for channel in dict.fromkeys(used) if channel not in listed]
    imported.platforms = sorted({platform for _, platform in conda.keys() | pypi.keys()})

    def pins(feature: str, empty: Pins) -> Pins:
        scopes = dict.fromkeys([("", empty.request.subdir), (feature, empty.request.subdir)])
        files = {file.name: file for scope in scopes for file in conda.get(scope, [])}
        wheels = {file.name: file for scope in scopes for file in pypi[scope]}
        return Pins(empty.request, tuple(files.values()), tuple(wheels.values()))

    imported.pins, imported.has_conda_pins = pins, True
    return imported


def _roots(files: Sequence[CondaFile]) -> list[str]:
    roots = [f"python {'.'.join(file.version.split('.')[:2])}.*" for file in files if file.name == "python"]
    unreached = {file.name: file for file in files}
    for file in [*(f for f in files if f.name == "python"), *reversed(dependencies_first(files))]:
        if file.name in unreached:
            roots += [file.name] * (file.name != "python")
            waiting = [file.name]
            while waiting:
                if reached := unreached.pop(waiting.pop(), None):
                    waiting += map(spec_name, reached.depends)
    return sorted(roots)
