"""Packing gathered files as a conda package."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import zstandard
from auditwheel.elfutils import elf_read_dt_needed

from envlock.build.elf import from_origin, linked_files, set_run_path
from envlock.build.outputs.pack_inputs import CONDA_RECORD, Output, Packing
from envlock.build.outputs.tar_members import add_files
from envlock.build.outputs.zip_members import zip_member
from envlock.build.place import FIXED_PREFIX, FIXED_TOP
from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.install import conda_tree
from envlock.install.conda_info import OLD_PLACEHOLDER, PathRule
from envlock.project.matrix import stack_of
from envlock.project.requirements.conda_matching import match_spec
from envlock.store import records
from envlock.store.downloads import hashes_of
from envlock.store.listing import FIXED_TIME, walk
from envlock.store.store import Store

_LARGEST_TEXT = 16 << 20


def pack_conda(context: Context, packing: Packing, folder: Path, out: Path) -> None:
    libraries = _relocate(folder)
    record = _record(packing, _depends(context, packing, libraries))
    package = out / packing.request.subdir / f"{record['name']}-{record.get('version')}-{record['build']}.conda"
    package.parent.mkdir()
    with context.store.scratch() as top:
        _write_info(top / "info", packing.output, record, _rules(folder))
        _write_archive(context.store, package, {"pkg": folder, "info": top})
    facts = {**record, **hashes_of(package, ("sha256", "md5")), "size": package.stat().st_size}
    (out / CONDA_RECORD).write_bytes(msgspec.json.encode(facts, order="sorted"))


def _relocate(folder: Path) -> set[str]:
    """Point programs at their environment's lib folder, and give the libraries that they need from it."""
    needed: set[str] = set()
    files = dict(linked_files(folder))
    homes = {os.path.basename(path): os.path.dirname(path) for path, _ in walk(str(folder))}
    for path, old in files.items():
        run_path = [part for part in old if part.startswith("$ORIGIN")]
        for library in elf_read_dt_needed(folder / path):
            if library in homes:
                run_path.append(from_origin(path, homes[library]))
            else:
                needed.add(library)
        set_run_path(folder / path, [*run_path, from_origin(path, "lib")])
    return needed


def _depends(context: Context, packing: Packing, libraries: set[str]) -> list[str]:
    depends = {*packing.output.table.requirements(), *stack_of(packing.output.axes).requires}
    if libraries:
        depends |= _suppliers(context, packing, libraries)
        if "glibc" in packing.request.system:
            depends.add(f"__glibc >={packing.request.system['glibc']}")
    for spec in depends:
        match_spec(spec)  # It refuses what conda could not read.
    return sorted(depends)


def _suppliers(context: Context, packing: Packing, libraries: set[str]) -> set[str]:
    """The packages of the steps' environments that hold those libraries, no older than they were."""
    trees = {}
    for part in (*packing.parts, *packing.indirect):
        for file in part.environment.pins.conda:
            trees[file] = conda_tree.wanted(context, file, Path(part.environment.root))
    ensure_trees(context, list(trees.values()))
    paths = {f"lib/{library}" for library in libraries}
    suppliers = set()
    for file, tree in trees.items():
        if any(entry.path in paths for entry in records.read_listing(context.store.path(tree.name))):
            suppliers.add(f"{file.name} >={file.version}")
    return suppliers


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
