"""pylock.toml, through packaging's models."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from packaging.pylock import Package, PackageDirectory, Pylock, PylockValidationError

from envlock.base.errors import EnvlockError
from envlock.base.schema import parse_toml
from envlock.base.versions import version_key
from envlock.index.pypi_pages import index_url
from envlock.interop.foreign_pins import git_at, other_indexes, pypi_at, requirement_for
from envlock.interop.imported import EVERYWHERE, Imported, left_out
from envlock.interop.importers import ForeignFile
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import marker_values
from envlock.lockfile.wheel_tags import accepted_tags, wheel_rank
from envlock.project.manifest.validation import located
from envlock.project.requirements.pypi import DEFAULT_INDEX, path_text


class _Offer(NamedTuple):
    package: Package
    files: list[PypiFile]  # A directory has none.


def read(file: ForeignFile) -> Imported:
    try:
        document = Pylock.from_dict(parse_toml(file.text, str(file.path)))
    except PylockValidationError as error:
        raise EnvlockError(f"{file.path}: {error}") from None
    with located(str(file.path)):
        offers = [_Offer(package, _files_of(package, file)) for package in document.packages]
    lock = _PylockPins(file.path, offers, document.default_groups or ())
    imported = Imported(python=_python_for(document, offers), lock=lock)

    # A manifest has no such markers, so they are settled here.
    names_groups = {package.name: _names_groups(package) for package in document.packages}
    for package, files in offers:
        if names_groups[package.name] and not lock.holds(package, "linux-64", "3.99"):
            left_out(str(file.path), package.name, "it belongs to an extra or a group that is not a default one")
            continue
        if package.directory:
            text = f"{package.name} @ {_directory_location(package.directory, file)}"
        else:
            lock.required[package.name] = _most_general(files)
            text = requirement_for(lock.required[package.name])
            imported.index_of |= other_indexes(files)
        if package.marker and not names_groups[package.name]:
            text += f" ; {package.marker}"
        imported.pypi[EVERYWHERE].append(text)
    return imported


class _PylockPins:
    """A pylock has files for many platforms, and each lock target takes those that fit it."""

    has_conda_pins = False

    def __init__(self, path: Path, offers: list[_Offer], default_groups: Iterable[str]) -> None:
        self._path = path
        self._offers = offers
        self._groups = {"extras": frozenset(), "dependency_groups": frozenset(default_groups)}
        self.required: dict[str, PypiFile] = {}  # The file that each project's requirement was made from.

    def holds(self, package: Package, subdir: str, python: str) -> bool:
        if not package.marker:
            return True
        return package.marker.evaluate(marker_values(subdir, python) | self._groups, "lock_file")

    def pins(self, category: str, base: Pins) -> Pins:
        python = base.find("python")
        assert python is not None
        return Pins(base.request, base.conda, tuple(self._best_files(base, python)))

    def _best_files(self, base: Pins, python: CondaFile) -> Iterable[PypiFile]:
        subdir = base.request.subdir
        accepted = accepted_tags(base.request, python)
        for package, files in self._offers:
            if not files or not self.holds(package, subdir, python.version):
                continue
            if files[0].kind != "index":  # The manifest names one address.
                files = [self.required[package.name]]
            ranks = {}
            for file in files:
                rank = wheel_rank(file.filename, accepted) if file.is_wheel else len(accepted)
                if rank is not None:
                    ranks[file] = rank
            if not ranks:
                raise EnvlockError(f"{self._path}: {package.name} has no file for Python {python.version} on {subdir}")
            yield min(ranks, key=ranks.__getitem__)


def _files_of(package: Package, file: ForeignFile) -> list[PypiFile]:
    if vcs := package.vcs:
        if vcs.type != "git":
            raise EnvlockError(f"{package.name} is from {vcs.type}, and envlock reads only git")
        url = vcs.url or _local(vcs.path or "", file)
        return [git_at(package.name, url, vcs.commit_id, vcs.subdirectory or "")]
    index = (package.index or "").rstrip("/")
    if index and index == index_url(file.context, DEFAULT_INDEX, file.root):
        index = DEFAULT_INDEX
    version = str(package.version or "")
    wheels = package.wheels or ()
    files = []
    for download in (*wheels, package.sdist, package.archive):
        if download:
            url = download.url or _local(download.path or "", file)
            files.append(pypi_at(package.name, version, url, download.hashes.get("sha256"), index, size=download.size))
    return files


def _local(path: str, file: ForeignFile) -> str:
    """A path in the file, as the manifest spells it."""
    if not os.path.isabs(path):
        path = os.path.relpath(file.path.parent / path, file.root)
    return path_text(path)


def _directory_location(directory: PackageDirectory, file: ForeignFile) -> str:
    location = _local(os.path.join(directory.path, directory.subdirectory or ""), file)
    return f"{location}#editable" if directory.editable else location


def _names_groups(package: Package) -> bool:
    return bool(re.search("extras|dependency_groups", str(package.marker)))


def _most_general(files: list[PypiFile]) -> PypiFile:
    """One address has to serve every platform."""
    return min(files, key=lambda file: (not file.filename.endswith("-any.whl"), "linux" not in file.filename))


def _python_for(document: Pylock, offers: list[_Offer]) -> str:
    """The oldest that the lock allows and that its compiled wheels all serve."""
    if served := _pythons_served_by_all(offers):
        return f"{min(served, key=version_key)}.*"
    bounds = str(document.requires_python or "*")
    if lowest := re.fullmatch(r">=(3\.\d+)[.\d]*", bounds):
        return f"{lowest[1]}.*"
    return bounds


def _pythons_served_by_all(offers: list[_Offer]) -> set[str]:
    by_project: dict[str, set[str]] = defaultdict(set)
    for offer in offers:
        for file in offer.files:
            for minor in re.findall(r"-cp3(\d+)-cp3\d+m?-", file.filename):
                by_project[file.name].add(f"3.{minor}")
    if not by_project:
        return set()
    return set.intersection(*by_project.values())
