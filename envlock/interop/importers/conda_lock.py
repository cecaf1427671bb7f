"""conda-lock.yml."""

from collections import defaultdict
from typing import Any

from envlock.base.errors import EnvlockError
from envlock.interop.conda_lock_models import validated
from envlock.interop.foreign_pins import conda_at, git_at, pypi_at, spelled_channel
from envlock.interop.from_lock import CondaFiles, PypiFiles, from_lock, without_unmet_dependencies
from envlock.interop.imported import Imported, Scope
from envlock.interop.importers import ForeignFile
from envlock.interop.yaml_text import load_yaml
from envlock.lockfile.model import CondaFile, PypiFile
from envlock.project.manifest.validation import located


def read(file: ForeignFile) -> Imported:
    data = load_yaml(file.text, file.path)
    conda: CondaFiles = defaultdict(list)
    pypi: PypiFiles = defaultdict(list)
    with located(str(file.path)):
        if str(data.get("version", "1")) != "1":
            raise EnvlockError(f"envlock reads version 1 of this format, and this is {data['version']}")
        lockfile = validated(data | {"version": 1})
        for row in lockfile.package:
            scope = Scope.of_category(row.category, row.platform)
            if row.manager == "conda":
                conda[scope].append(_conda_file(row))
            else:
                pypi[scope].append(_pypi_file(row))
        _drop_unmet_dependencies(conda)
    channels = [spelled_channel(channel.url) for channel in lockfile.metadata.channels]
    return from_lock(channels, conda, pypi)


def _conda_file(row: Any) -> CondaFile:
    depends = tuple(f"{name} {bounds}".removesuffix(" *").strip() for name, bounds in row.dependencies.items())
    return conda_at(row.url, row.hash.sha256, row.hash.md5, depends=depends)


def _pypi_file(row: Any) -> PypiFile:
    if row.url.startswith("git+"):
        url, _, commit = row.url.rpartition("@")
        return git_at(row.name, url, commit)
    return pypi_at(row.name, row.version, row.url, row.hash.sha256)


def _drop_unmet_dependencies(conda: CondaFiles) -> None:
    """A category is installed together with the main one, whose packages can meet its dependencies."""
    for scope, files in list(conda.items()):
        main = conda.get(Scope(platform=scope.platform), [])
        together = {file.name: file for file in without_unmet_dependencies([*main, *files])}
        conda[scope] = [together[file.name] for file in files]
