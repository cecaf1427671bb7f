"""conda-lock.yml, through conda-lock's own models."""

import hashlib
import importlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from envlock.base.errors import EnvlockError
from envlock.install.conda_tree import artifact_of
from envlock.interop.foreign_pins import as_a_whole, conda_at, from_lock, git_at, pypi_at, spelled_channel
from envlock.interop.imported import Imported, Scope
from envlock.lockfile.model import CondaFile, Pins, PypiFile, dependencies_first
from envlock.lockfile.pypi_graph import edges
from envlock.net.urls import channel_url, is_folder
from envlock.project.manifest.validation import located
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name


@cache
def _models() -> Any:
    if "conda_lock" in sys.modules:
        return importlib.import_module("conda_lock.lockfile.v1.models")
    try:
        # These two packages import all of conda-lock, which takes longer than everything else here.
        for name in ("conda_lock", "conda_lock.lockfile"):
            if not (spec := importlib.util.find_spec(name)):
                hint = "install envlock with its conda-lock extra: pip install '.[conda-lock]'"
                raise EnvlockError("this format needs conda-lock", hint)
            sys.modules[name] = importlib.util.module_from_spec(spec)
        return importlib.import_module("conda_lock.lockfile.v1.models")
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "conda_lock"]:
            del sys.modules[name]


def _validated(data: dict[str, Any]) -> Any:
    try:
        return _models().Lockfile.model_validate(data)
    except KeyError as error:  # conda-lock's checks of one field assume that the others are sound.
        raise EnvlockError(f"a package has no valid {error.args[0]}") from None
    except ValueError as error:
        first = error.errors()[0]  # type: ignore[attr-defined]
        raise EnvlockError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def read_conda_lock(data: dict[str, Any], path: Path) -> Imported:
    with located(str(path)):
        if str(data.get("version", "1")) != "1":
            raise EnvlockError(f"envlock reads version 1 of this format, and this is {data['version']}")
        lockfile = _validated(data | {"version": 1})
        conda: dict[Scope, list[CondaFile]] = defaultdict(list)
        pypi: dict[Scope, list[PypiFile]] = defaultdict(list)
        for row in lockfile.package:
            scope = "" if row.category == "main" else row.category, row.platform
            if row.manager == "conda":
                depends = tuple(f"{name} {spec}".removesuffix(" *").strip() for name, spec in row.dependencies.items())
                conda[scope].append(conda_at(row.url, row.hash.sha256, row.hash.md5, depends=depends))
            elif row.url.startswith("git+"):
                url, _, commit = row.url.rpartition("@")
                pypi[scope].append(git_at(row.name, url, commit))
            else:
                pypi[scope].append(pypi_at(row.name, row.version, row.url, row.hash.sha256))
        for (feature, platform), files in list(conda.items()):
            whole = {file.name: file for file in as_a_whole([*conda.get(("", platform), []), *files])}
            conda[feature, platform] = [whole[file.name] for file in files]
    return from_lock(Imported([spelled_channel(channel.url) for channel in lockfile.metadata.channels]), conda, pypi)


def write_conda_lock(
    places: list[Pins], root: Path, source: str, address: Callable[[PypiFile], str]
) -> tuple[str, list[str]]:
    """The text, and the packages that it cannot hold."""
    rows, left = [], []
    for pins in places:
        common = {"platform": pins.request.subdir, "category": "main", "optional": False}
        for file in dependencies_first(pins.conda):
            if not file.md5:
                left.append(file.name)
                continue
            bounds: dict[str, list[str]] = defaultdict(list)
            for spec in file.depends:
                bounds[spec_name(spec)] += filter(None, [spec[len(spec_name(spec)) :].strip()])
            # A name can stand only once, and a bound with a build cannot be joined to another.
            needs = {
                name: next((b for b in found if " " in b), ",".join(dict.fromkeys(found)))
                for name, found in bounds.items()
            }
            row = {"name": file.name, "version": file.version, "manager": "conda", **common, "dependencies": needs}
            rows.append(
                row | {"url": artifact_of(file, root).urls[0], "hash": {"md5": file.md5, "sha256": file.sha256}}
            )
        wanted: dict[str, dict[str, str]] = defaultdict(dict)
        for asker, requirement, _ in edges(pins):
            wanted[asker.name if asker else ""][project_name(requirement.name)] = str(requirement.specifier) or "*"
        for wheel in (wheel for wheel in pins.pypi if wheel.kind != "conda"):
            if wheel.is_local or wheel.subdirectory:
                left.append(wheel.name)
                continue
            url = address(wheel)
            row = {
                "name": wheel.name,
                "version": wheel.version,
                "manager": "pip",
                **common,
                "dependencies": wanted[wheel.name],
            }
            origin = {"source": {"type": "url", "url": url}} if wheel.kind in ("git", "url") else {}
            rows.append(row | {"url": url, "hash": {"sha256": wheel.sha256 or wheel.commit}, **origin})
    channels = dict.fromkeys(channel for pins in places for channel in pins.request.channels)
    metadata = {
        "content_hash": {
            pins.request.subdir: hashlib.sha256(repr(pins.request).encode()).hexdigest() for pins in places
        },
        "channels": [{"url": channel_url(c, root) if is_folder(c) else c, "used_env_vars": []} for c in channels],
        "platforms": [pins.request.subdir for pins in places],
        "sources": [source],
    }
    document = _validated({"version": 1, "metadata": metadata, "package": rows}).dict_for_output()
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False), left
