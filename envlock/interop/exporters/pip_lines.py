"""The lines that pip reads, in a requirements.txt or in an environment.yml."""

import os
from typing import NamedTuple

from envlock.interop.exporters import Export, pypi_packages
from envlock.interop.exporters.addresses import address_of
from envlock.lockfile.model import PypiFile
from envlock.net.urls import location_url
from envlock.project.requirements.pypi import DEFAULT_INDEX


class PipLines(NamedTuple):
    options: list[str]
    requirements: dict[PypiFile, str]


def pip_lines(export: Export) -> PipLines:
    """pip picks among indexes as it likes, so only one is named, and files from others are given by address."""
    files = pypi_packages(export.pins)
    index = _most_used_index(files)
    requirements = {file: _requirement(export, file, index) for file in files}
    if index == DEFAULT_INDEX:
        return PipLines([], requirements)
    return PipLines([f"--index-url {location_url(index, export.root)}"], requirements)


def _most_used_index(files: list[PypiFile]) -> str:
    indexes = [file.location for file in files if file.kind == "index"]
    return max(sorted(set(indexes)), key=indexes.count, default=DEFAULT_INDEX)


def _requirement(export: Export, file: PypiFile, index: str) -> str:
    if file.is_local:
        path = "./" + os.path.relpath(export.root / file.location, export.folder)
        return f"-e {path}" if file.kind == "editable" else path
    if file.kind == "index" and file.location == index:
        return f"{file.name}=={file.version}"
    url = address_of(export, file)
    if file.subdirectory:
        url += f"#subdirectory={file.subdirectory}"
    return f"{file.name} @ {url}"
