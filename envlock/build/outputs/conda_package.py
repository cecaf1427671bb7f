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
from envlock.build.outputs.packing import CONDA_RECORD, Packer
from envlock.build.outputs.wheel import zip_member
from envlock.build.step import Step
from envlock.build.step_sandbox import FIXED_PREFIX, FIXED_TOP
from envlock.context import Context
from envlock.fetch.trees import ensure_trees
from envlock.install import conda_tree
from envlock.install.conda_tree import OLD_PLACEHOLDER, PathRule
from envlock.project.matrix import stack_of
from envlock.project.requirements.conda_matching import match_spec
from envlock.store import records
from envlock.store.downloads import hashes_of
from envlock.store.listing import FIXED_TIME, walk

_LARGEST_TEXT = 16 << 20


def pack_conda(
    context: Context, packer: Packer, step: Step, contents: Mapping[str, str], folder: Path, out: Path
) -> None:
    table, request = packer.table, step.toolbox.pins.request
    needed = _relocate(folder)
    depends = {*table.requirements(), *stack_of(packer.axes).requires, *_suppliers(context, step, needed)}
    depends |= {f"__glibc >={request.system['glibc']}"} if needed and "glibc" in request.system else set()
    for spec in depends:
        match_spec(spec)
    name, build = (table.name or "").lower(), f"{step.cell.replace('-', '_')}_{table.build_number}".lstrip("_")
    record: dict[str, object] = {
        "name": name,
        "version": table.version,
        "build": build,
        "build_number": table.build_number,
    }
    record |= {
        "depends": sorted(depends),
        "license": table.license,
        "subdir": request.subdir,
        "timestamp": FIXED_TIME * 1000,
    }
    record = {key: value for key, value in record.items() if value is not None}
    stem = f"{name}-{table.version}-{build}"
    about = {"summary": table.description, "home": table.homepage, "license": table.license}
    documents = {
        "index": record,
        "paths": {"paths_version": 1, "paths": _rules(folder)},
        "about": {k: v for k, v in about.items() if v},
    }
    package = out / request.subdir / f"{stem}.conda"
    package.parent.mkdir()
    with context.store.scratch() as top, zipfile.ZipFile(package, "w") as archive:
        (top / "info/licenses").mkdir(parents=True)
        for key, value in documents.items():
            (top / f"info/{key}.json").write_bytes(msgspec.json.encode(value, order="sorted"))
        for key, content in packer.licences.items():
            (top / "info/licenses" / key).write_bytes(content)
        archive.writestr(zip_member("metadata.json"), '{"conda_pkg_format_version": 2}')
        for part, source in (("pkg", folder), ("info", top)):
            with context.store.scratch() as packed:
                _tar(source, packed)
                member = zip_member(f"{part}-{stem}.tar.zst")
                member.file_size = packed.stat().st_size
                with packed.open("rb") as stream, archive.open(member, "w") as sink:
                    shutil.copyfileobj(stream, sink)
    facts = {**record, **hashes_of(package, ("sha256", "md5")), "size": package.stat().st_size}
    (out / CONDA_RECORD).write_bytes(msgspec.json.encode(facts, order="sorted"))


def _relocate(folder: Path) -> set[str]:
    """Point programs at their environment's lib folder, and give the libraries that they need from it."""
    needed: set[str] = set()
    files = dict(linked_files(folder))
    homes = {os.path.basename(path): os.path.dirname(path) for path, _ in walk(str(folder))}
    for path, old in files.items():
        libraries = elf_read_dt_needed(folder / path)
        needed.update(library for library in libraries if library not in homes)
        places = [from_origin(path, homes[library]) for library in libraries if library in homes]
        set_run_path(folder / path, [*(p for p in old if p.startswith("$ORIGIN")), *places, from_origin(path, "lib")])
    return needed


def _suppliers(context: Context, step: Step, libraries: set[str]) -> set[str]:
    """The packages of the steps' environments that hold those libraries, no older than they were."""
    wanted = {f"lib/{library}" for library in libraries}
    pairs = {(file, other.toolbox.root) for other in step.needs.values() for file in other.toolbox.pins.conda}
    trees = {file: conda_tree.wanted(context, file, Path(root)) for file, root in pairs if wanted}
    ensure_trees(context, list(trees.values()))
    listings = ((file, records.read_listing(context.store.path(tree.name))) for file, tree in trees.items())
    return {f"{file.name} >={file.version}" for file, entries in listings if any(e.path in wanted for e in entries)}


def _rules(folder: Path) -> list[PathRule]:
    rules = []
    for name, child in walk(str(folder)):
        if child.is_symlink():
            rules.append(PathRule(name, "softlink", size_in_bytes=child.stat().st_size if child.is_file() else 0))
        elif child.is_file():
            rule = PathRule(name, "hardlink")
            # CMake and pkg-config files hold the folder that they were installed to.
            if child.stat().st_size < _LARGEST_TEXT and b"\0" not in (text := (folder / name).read_bytes()):
                new = text.replace(f"{FIXED_TOP}/out".encode(), OLD_PLACEHOLDER.encode())
                if (new := new.replace(FIXED_PREFIX.encode(), OLD_PLACEHOLDER.encode())) != text:
                    (folder / name).write_bytes(new)
                    rule.prefix_placeholder, rule.file_mode = OLD_PLACEHOLDER, "text"
            rule.sha256, rule.size_in_bytes = hashes_of(folder / name)["sha256"], (folder / name).stat().st_size
            rules.append(rule)
    return rules


def _tar(folder: Path, target: Path) -> None:
    def neutral(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode, member.mtime = 0o755 if member.mode & 0o100 else 0o644, FIXED_TIME
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with zstandard.open(target, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, child in walk(str(folder)):
            if not child.is_dir(follow_symlinks=False):
                archive.add(child.path, name, filter=neutral)
