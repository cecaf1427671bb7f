"""conda-lock.yml, which holds all the platforms of one environment."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from envlock.install.conda_tree import artifact_of
from envlock.interop.conda_lock_models import validated
from envlock.interop.exporters import Export, Exported, pypi_packages
from envlock.interop.exporters.addresses import addresses_of
from envlock.lockfile.model import CondaFile, Pins, PypiFile, dependencies_first
from envlock.lockfile.pypi_graph import edges
from envlock.net.urls import channel_url, is_folder
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name

Row = dict[str, Any]


def recognises(start: str) -> bool:
    return bool(re.search(r"(?m)^metadata:", start))


def write(export: Export) -> Exported:
    platforms = _pins_of_each_platform(export)
    addresses = addresses_of(export, [file for pins in platforms for file in pypi_packages(pins)])
    rows = []
    left_out = []
    for pins in platforms:
        common = {"platform": pins.request.subdir, "category": "main", "optional": False}
        for file in dependencies_first(pins.conda):
            if file.md5:
                rows.append(common | _conda_row(file, export.root))
            else:
                left_out.append(file.name)
        dependencies = _pip_dependencies(pins)
        for package in pypi_packages(pins):
            if package.is_local or package.subdirectory:
                left_out.append(package.name)
            else:
                rows.append(common | _pip_row(package, addresses[package], dependencies[package.name]))
    lockfile = validated({"version": 1, "metadata": _metadata(export, platforms), "package": rows})
    return Exported(yaml.dump(lockfile.dict_for_output(), Dumper=yaml.CSafeDumper, sort_keys=False), left_out)


def _pins_of_each_platform(export: Export) -> list[Pins]:
    """The format knows a platform by its subdir, so of several with one subdir the first is taken."""
    if export.only_this_platform:
        return [export.pins]
    environment = export.target.environment
    by_subdir: dict[str, LockTarget] = {}
    for platform, request in export.project.environments[environment].requests.items():
        by_subdir.setdefault(request.subdir, LockTarget(environment, platform))
    return [export.lock.pins(by_subdir[subdir]) for subdir in sorted(by_subdir)]


def _conda_row(file: CondaFile, root: Path) -> Row:
    return {
        "name": file.name,
        "version": file.version,
        "manager": "conda",
        "dependencies": _conda_dependencies(file),
        "url": artifact_of(file, root).urls[0],
        "hash": {"md5": file.md5, "sha256": file.sha256},
    }


def _conda_dependencies(file: CondaFile) -> dict[str, str]:
    """A name can stand only once, so its bounds are joined."""
    bounds: dict[str, list[str]] = {}
    for spec in file.depends:
        name = spec_name(spec)
        bounds.setdefault(name, [])
        if bound := spec[len(name) :].strip():
            bounds[name].append(bound)
    return {name: _joined(found) for name, found in bounds.items()}


def _joined(bounds: list[str]) -> str:
    for bound in bounds:
        if " " in bound:  # It names a build, and cannot be joined to another.
            return bound
    return ",".join(dict.fromkeys(bounds))


def _pip_row(file: PypiFile, url: str, dependencies: dict[str, str]) -> Row:
    row: Row = {
        "name": file.name,
        "version": file.version,
        "manager": "pip",
        "dependencies": dependencies,
        "url": url,
        "hash": {"sha256": file.sha256 or file.commit},
    }
    if file.kind in ("git", "url"):
        row["source"] = {"type": "url", "url": url}
    return row


def _pip_dependencies(pins: Pins) -> dict[str, dict[str, str]]:
    """For each project, the versions that it allows of each other."""
    dependencies: dict[str, dict[str, str]] = defaultdict(dict)
    for dependent, requirement, _ in edges(pins):
        if dependent:
            dependencies[dependent.name][project_name(requirement.name)] = str(requirement.specifier) or "*"
    return dependencies


def _metadata(export: Export, platforms: list[Pins]) -> Row:
    requests = [pins.request for pins in platforms]
    channels = dict.fromkeys(channel for request in requests for channel in request.channels)
    urls = [channel_url(channel, export.root) if is_folder(channel) else channel for channel in channels]
    return {
        "content_hash": {request.subdir: hashlib.sha256(repr(request).encode()).hexdigest() for request in requests},
        "channels": [{"url": url, "used_env_vars": []} for url in urls],
        "platforms": [request.subdir for request in requests],
        "sources": [export.project.path.name],
    }
