"""pylock.toml, through packaging's models."""

import os
import re
from collections import defaultdict
from typing import Any

import rtoml
from packaging.pylock import Pylock

from envlock.index.pypi_pages import index_url
from envlock.interop.exporters import Export, Exported, pypi_packages
from envlock.interop.exporters.addresses import addresses_of
from envlock.lockfile.model import Pins, PypiFile
from envlock.lockfile.pypi_graph import edges, marker_values, markers_of
from envlock.net.urls import location_url

Table = dict[str, Any]


def recognises(start: str) -> bool:
    return bool(re.search(r"(?m)^lock-version\s*=", start))


def write(export: Export) -> Exported:
    pins = export.pins
    files = pypi_packages(pins)
    addresses = addresses_of(export, files)
    dependencies = _dependencies(pins)
    packages = []
    for file in files:
        package = {"name": file.name} | _origin(export, file, addresses)
        if dependencies[file.name]:
            package["dependencies"] = [{"name": name} for name in sorted(dependencies[file.name])]
        packages.append(package)
    document = {"lock-version": "1.0", "created-by": "envlock", **_python_and_platform(pins), "packages": packages}
    text = rtoml.dumps(dict(Pylock.from_dict(document).to_dict()))
    return Exported(text, left_out=[file.name for file in pins.conda])


def _dependencies(pins: Pins) -> dict[str, set[str]]:
    dependencies: dict[str, set[str]] = defaultdict(set)
    for dependent, _, file in edges(pins):
        if dependent and file and file.kind != "conda":
            dependencies[dependent.name].add(file.name)
    return dependencies


def _origin(export: Export, file: PypiFile, addresses: dict[PypiFile, str]) -> Table:
    """The keys of a package that say where it comes from."""
    if file.is_local:
        path = os.path.relpath(export.root / file.location, export.folder)
        return {"directory": {"path": path, "editable": file.kind == "editable"}}
    subdirectory = {"subdirectory": file.subdirectory} if file.subdirectory else {}
    if file.kind == "git":
        url = location_url(file.location, export.root)
        return {"vcs": {"type": "git", "url": url, "commit-id": file.commit, **subdirectory}}
    origin: Table = {"version": file.version}
    if file.kind == "index":
        index = index_url(export.context, file.location, export.root)
        if "mirror:" not in index:
            origin["index"] = index
    download = {"url": addresses[file], "hashes": {"sha256": file.sha256}}
    if file.kind == "url":
        origin["archive"] = download | subdirectory
    elif file.is_wheel:
        origin["wheels"] = [{"name": file.filename, **download}]
    else:
        origin["sdist"] = {"name": file.filename, **download}
    return origin


def _python_and_platform(pins: Pins) -> Table:
    markers = markers_of(pins)
    if not markers:
        return {}
    values = marker_values(markers.subdir, markers.python)
    platform = f"sys_platform == '{values['sys_platform']}' and platform_machine == '{values['platform_machine']}'"
    return {"requires-python": f"=={values['python_version']}.*", "environments": [platform]}
