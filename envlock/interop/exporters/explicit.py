"""conda's explicit list: the address of one package on each line."""

import re

from envlock.install.conda_tree import artifact_of
from envlock.interop.exporters import Export, Exported, pypi_packages
from envlock.lockfile.model import dependencies_first


def recognises(start: str) -> bool:
    return bool(re.search(r"(?m)^\s*@EXPLICIT\s*$", start))


def write(export: Export) -> Exported:
    pins = export.pins
    lines = [f"# platform: {pins.request.subdir}", "@EXPLICIT"]
    for file in dependencies_first(pins.conda):
        url = artifact_of(file, export.root).urls[0]
        lines.append(f"{url}#{file.md5 or file.sha256}")
    return Exported("\n".join(lines) + "\n", left_out=[file.name for file in pypi_packages(pins)])
