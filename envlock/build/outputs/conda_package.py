"""Packing gathered files as a conda package."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import zstandard

from envlock.build.elf import from_origin, linked_files, set_run_path
from envlock.build.outputs.binaries import Binaries
from envlock.build.outputs.conda_depends import conda_depends
from envlock.build.outputs.pack_inputs import CONDA_RECORD, NOTES, Output, Packing, leave_lines
from envlock.build.outputs.tar_members import add_files
from envlock.build.outputs.zip_members import zip_member
from envlock.build.place import FIXED_PREFIX, FIXED_TOP
from envlock.context import Context
from envlock.install.conda_info import OLD_PLACEHOLDER, PathRule
from envlock.store.downloads import hashes_of
from envlock.store.listing import FIXED_TIME, walk
from envlock.store.store import Store

_LARGEST_TEXT = 16 << 20


def pack_conda(context: Context, packing: Packing, folder: Path, out: Path) -> None:
    binaries = Binaries(folder, packing)
    own = binaries.of(binaries.target)
    libraries = _relocate(folder, own)
    record = _record(packing, conda_depends(context, packing, libraries, is_compiled=bool(own)))
    package = out / packing.request.subdir / f"{record['name']}-{record.get('version')}-{record['build']}.conda"
    package.parent.mkdir()
    with context.store.scratch() as top:
        _write_info(top / "info", packing.output, record, _rules(folder))
        _write_archive(context.store, package, {"pkg": folder, "info": top})
    facts = {**record, **hashes_of(package, ("sha256", "md5")), "size": package.stat().st_size}
    (out / CONDA_RECORD).write_bytes(msgspec.json.encode(facts, order="sorted"))
    leave_lines(out / NOTES, binaries.notes_on_others(binaries.target))


def _relocate(folder: Path, binaries: list[str]) -> set[str]:
    """Point programs at their environment's lib folder, and give the libraries that they need from it."""
    needed: set[str] = set()
    homes = {os.path.basename(path): os.path.dirname(path) for path, _ in walk(str(folder))}
    for path, links in linked_files(folder, binaries).items():
        run_path = links.relative_run_path
        for library in links.needed:
            if library in homes:
                run_path.append(from_origin(path, homes[library]))
            else:
                needed.add(library)
        if links.needed:  # A static program can have a dynamic section too, and a run path would crash it.
            run_path.append(from_origin(path, "lib"))
        if set(run_path) != set(links.run_path):
            set_run_path(folder / path, run_path)
    return needed


def _record(packing: Packing, depends: list[str]) -> dict[str, object]:
    table = packing.output.table
    record = {
        "name": (table.name or "").lower(),
        "version": table.version,
        "build": f"{packing.cell.replace('-', '_')}_{table.build_number}".lstrip("_"),
        "build_number": table.build_number,
        "depends": depends,
        "license": table.license,
        "subdir": packing.request.subdir,
        "timestamp": FIXED_TIME * 1000,
    }
    return {key: value for key, value in record.items() if value is not None}


def _rules(folder: Path) -> list[PathRule]:
    rules = []
    for name, child in walk(str(folder)):
        if child.is_symlink():
            rules.append(PathRule(name, "softlink", size_in_bytes=child.stat().st_size if child.is_file() else 0))
        elif child.is_file():
            rule = PathRule(name, "hardlink")
            if _put_placeholder(folder / name):
                rule.prefix_placeholder = OLD_PLACEHOLDER
                rule.file_mode = "text"
            rule.sha256 = hashes_of(folder / name)["sha256"]
            rule.size_in_bytes = (folder / name).stat().st_size
            rules.append(rule)
    return rules


def _put_placeholder(path: Path) -> bool:
    """CMake and pkg-config files hold the folder that they were installed to. Says whether this file did."""
    if path.stat().st_size >= _LARGEST_TEXT:
        return False
    old = path.read_bytes()
    if b"\0" in old:
        return False
    new = old
    for folder in (f"{FIXED_TOP}/out", FIXED_PREFIX):
        new = new.replace(folder.encode(), OLD_PLACEHOLDER.encode())
    if new != old:
        path.write_bytes(new)
    return new != old


def _write_info(info: Path, output: Output, record: Mapping[str, object], rules: list[PathRule]) -> None:
    table = output.table
    about = {"summary": table.description, "home": table.homepage, "license": table.license}
    documents = {
        "index.json": record,
        "paths.json": {"paths_version": 1, "paths": rules},
        "about.json": {key: value for key, value in about.items() if value},
    }
    (info / "licenses").mkdir(parents=True)
    for name, document in documents.items():
        (info / name).write_bytes(msgspec.json.encode(document, order="sorted"))
    for name, content in output.licences.items():
        (info / "licenses" / name).write_bytes(content)


def _write_archive(store: Store, package: Path, halves: dict[str, Path]) -> None:
    with zipfile.ZipFile(package, "w") as archive:
        archive.writestr(zip_member("metadata.json"), '{"conda_pkg_format_version": 2}')
        for half, folder in halves.items():
            with store.scratch() as packed:
                _tar(folder, packed)
                member = zip_member(f"{half}-{package.stem}.tar.zst", packed.stat().st_size)
                with packed.open("rb") as stream, archive.open(member, "w") as sink:
                    shutil.copyfileobj(stream, sink)


def _tar(folder: Path, target: Path) -> None:
    with zstandard.open(target, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        add_files(archive, folder)
