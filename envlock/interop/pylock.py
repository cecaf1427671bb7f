"""pylock.toml, through packaging's models."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rtoml
from packaging.pylock import Package, Pylock, PylockValidationError

from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.base.schema import parse_toml
from envlock.base.versions import version_key
from envlock.context import Context
from envlock.index.pypi_pages import index_url
from envlock.interop.foreign_pins import git_at, pypi_at, requirement_for
from envlock.interop.imported import Imported, left_out
from envlock.lockfile.model import Pins, PypiFile
from envlock.lockfile.pypi_graph import edges, marker_values, markers_of
from envlock.lockfile.wheel_tags import accepted_tags, wheel_rank
from envlock.net.urls import location_url
from envlock.project.manifest.validation import located
from envlock.project.requirements.pypi import DEFAULT_INDEX, path_text


def read_pylock(context: Context, path: Path, root: Path) -> Imported:
    try:
        lock = Pylock.from_dict(parse_toml(read_text(path), str(path)))
    except PylockValidationError as error:
        raise EnvlockError(f"{path}: {error}") from None
    imported = Imported()

    def files_of(package: Package) -> list[PypiFile]:
        if package.vcs:
            if package.vcs.type != "git":
                raise EnvlockError(f"{package.name} is from {package.vcs.type}, and envlock reads only git")
            place = package.vcs.url or local(package.vcs.path or "")
            return [git_at(package.name, place, package.vcs.commit_id, package.vcs.subdirectory or "")]
        index = (package.index or "").rstrip("/")
        index = DEFAULT_INDEX if index and index == index_url(context, DEFAULT_INDEX, root) else index
        found = [each for each in (*(package.wheels or ()), package.sdist, package.archive) if each]
        version = str(package.version or "")
        return [
            pypi_at(package.name, version, f.url or local(f.path or ""), f.hashes.get("sha256"), index, size=f.size)
            for f in found
        ]

    def local(given: str) -> str:
        return path_text(given if os.path.isabs(given) else os.path.relpath(path.parent / given, root))

    with located(str(path)):
        offers = [(package, files_of(package)) for package in lock.packages]
    groups = {"extras": frozenset(), "dependency_groups": frozenset(lock.default_groups or ())}
    plain = {package.name: not re.search("extras|dependency_groups", str(package.marker)) for package in lock.packages}

    def holds(package: Package, subdir: str, python: str) -> bool:
        return not package.marker or package.marker.evaluate(marker_values(subdir, python) | groups, "lock_file")

    chosen: dict[str, PypiFile] = {}
    for package, files in offers:
        if not plain[package.name] and not holds(package, "linux-64", "3.99"):
            left_out(str(path), package.name, "it belongs to an extra or a group that is not a default one")
            continue
        if directory := package.directory:
            place = local(os.path.join(directory.path, directory.subdirectory or ""))
            text = f"{package.name} @ {place}{'#editable' * bool(directory.editable)}"
        else:
            # One address has to serve every platform, so the most general file is taken.
            chosen[package.name] = min(
                files, key=lambda file: (not file.filename.endswith("-any.whl"), "linux" not in file.filename)
            )
            text = requirement_for(chosen[package.name])
            imported.index_of |= {
                f.name: f.location for f in files if f.kind == "index" and f.location != DEFAULT_INDEX
            }
        imported.pypi["", ""].append(text + (f" ; {package.marker}" if package.marker and plain[package.name] else ""))
    imported.python = _python_for(lock, [file for _, files in offers for file in files])

    def pins(feature: str, base: Pins) -> Pins:
        python = base.find("python")
        assert python is not None
        accepted, taken = accepted_tags(base.request, python), []
        for package, files in offers:
            if files and holds(package, base.request.subdir, python.version):
                files = [chosen[package.name]] if files[0].kind != "index" else files
                ranks = {
                    file: wheel_rank(file.filename, accepted) if file.is_wheel else len(accepted) for file in files
                }
                if not (fitting := [file for file in files if ranks[file] is not None]):
                    raise EnvlockError(
                        f"{path}: {package.name} has no file for Python {python.version} on {base.request.subdir}"
                    )
                taken.append(min(fitting, key=lambda file: ranks[file] or 0))
        return Pins(base.request, base.conda, tuple(taken))

    imported.pins = pins
    return imported


def _python_for(lock: Pylock, files: list[PypiFile]) -> str:
    """The oldest that the lock allows and that its compiled wheels all serve."""
    built: dict[str, set[str]] = defaultdict(set)
    for file in files:
        built[file.name].update(f"3.{minor}" for minor in re.findall(r"-cp3(\d+)-cp3\d+m?-", file.filename))
    common = set.intersection(*filter(None, built.values())) if any(built.values()) else set()
    bounds = str(lock.requires_python or "*")
    if not common and (lowest := re.fullmatch(r">=(3\.\d+)[.\d]*", bounds)):
        common = {lowest[1]}
    return f"{min(common, key=version_key)}.*" if common else bounds


def write_pylock(context: Context, pins: Pins, root: Path, folder: Path, address: Callable[[PypiFile], str]) -> str:
    needs: dict[str, set[str]] = defaultdict(set)
    for asker, _, file in edges(pins):
        if asker and file and file.kind != "conda":
            needs[asker.name].add(file.name)
    packages = []
    for file in (file for file in pins.pypi if file.kind != "conda"):
        package: dict[str, Any] = {"name": file.name}
        inner = {"subdirectory": file.subdirectory} if file.subdirectory else {}
        if file.is_local:
            package["directory"] = {
                "path": os.path.relpath(root / file.location, folder),
                "editable": file.kind == "editable",
            }
        elif file.kind == "git":
            package["vcs"] = {
                "type": "git",
                "url": location_url(file.location, root),
                "commit-id": file.commit,
                **inner,
            }
        else:
            package["version"] = file.version
            package |= (
                {"index": index_url(context, file.location, root)}
                if file.kind == "index" and "mirror:" not in index_url(context, file.location, root)
                else {}
            )
            found = {"url": address(file), "hashes": {"sha256": file.sha256}}
            if file.kind == "url":
                package["archive"] = found | inner
            else:
                found = {"name": file.filename} | found
                package |= {"wheels": [found]} if file.is_wheel else {"sdist": found}
        packages.append(
            package | ({"dependencies": [{"name": n} for n in sorted(needs[file.name])]} if needs[file.name] else {})
        )
    document: dict[str, Any] = {"lock-version": "1.0", "created-by": "envlock"}
    if markers := markers_of(pins):
        values = marker_values(markers.subdir, markers.python)
        document["requires-python"] = f"=={values['python_version']}.*"
        document["environments"] = [
            " and ".join(f"{key} == '{values[key]}'" for key in ("sys_platform", "platform_machine"))
        ]
    return rtoml.dumps(dict(Pylock.from_dict(document | {"packages": packages}).to_dict()))
