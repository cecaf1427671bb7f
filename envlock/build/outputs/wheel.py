"""Packing gathered files as a wheel."""

import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.base.files import is_within
from envlock.build.outputs.binaries import Binaries
from envlock.build.outputs.bundle_libraries import Bundler
from envlock.build.outputs.cuda_wheels import declare_cuda_wheels
from envlock.build.outputs.headers import Headers
from envlock.build.outputs.manylinux import Manylinux
from envlock.build.outputs.pack_inputs import NEEDS_DRIVER, NOTES, UNLOCKED, Packing, PackTools, leave_lines
from envlock.build.outputs.pip_target import undo_install
from envlock.build.outputs.python_tags import ANY_PLATFORM, Tags, mac_platforms, stated_tags, step_tags
from envlock.build.outputs.table_metadata import apply_table, unlocked_requirements
from envlock.build.outputs.zip_members import zip_member
from envlock.install.install_wheel import record_fields, record_text
from envlock.lockfile.pypi_graph import version_of
from envlock.project.platforms import family
from envlock.project.requirements.pypi import project_name
from envlock.store.contents import files_of
from envlock.store.listing import read_chunks, walk


def pack_wheel(tools: PackTools, packing: Packing, folder: Path, out: Path) -> None:
    _replace_links(folder)
    found = _dist_info(packing, folder)
    metadata, wheel_file = Headers.read(found / "METADATA"), Headers.read(found / "WHEEL")
    if not packing.from_backend:
        leave_lines(out / UNLOCKED, unlocked_requirements(packing.output, metadata))
    apply_table(packing.output, metadata, found)
    name, version = _name_and_version(packing, metadata)
    if not packing.from_backend:
        undo_install(found, folder / f"{name}.data")

    stated = stated_tags(wheel_file)
    is_compiled = bool(Binaries(folder, packing).machines)
    is_same_in_every_cell = packing.from_backend and stated.platforms == ANY_PLATFORM and not is_compiled
    if packing.output.suffix and not is_same_in_every_cell:
        version = _with_suffix(version, packing.output.suffix)
        metadata.set("Version", version)
    info = _rename_folders(packing, found, name, version)

    is_one_backends = packing.from_backend and len(packing.parts) == 1
    tags = stated if is_one_backends else step_tags(packing, folder, stated, is_compiled)
    if family(packing.request.subdir) == "linux":
        tags = _repair(tools, packing, folder, out, metadata, tags)
    elif not packing.from_backend and is_compiled:
        tags = tags._replace(platforms=mac_platforms(packing.request))

    metadata.write(info / "METADATA")
    _write_wheel_file(packing, info, wheel_file, tags)
    words = [name, version, *wheel_file.get_all("Build"), tags.compressed()]
    _zip(folder, info.name, out / f"{'-'.join(words)}.whl")


def _dist_info(packing: Packing, folder: Path) -> Path:
    """The one that a backend or an installer left, or else an empty one."""
    found = sorted(path for path in folder.glob("*.dist-info") if path.is_dir())
    if len(found) > 1:
        message = f"{packing.label} holds several distributions: {', '.join(path.name for path in found)}"
        raise EnvlockError(message, "a wheel holds one: install with --no-deps, or `exclude` the others' .dist-info")
    if found:
        return found[0]
    if packing.from_backend:
        raise EnvlockError(f"{packing.label} holds no .dist-info folder", "check root, include and exclude")
    (folder / "new.dist-info").mkdir()
    return folder / "new.dist-info"


def _name_and_version(packing: Packing, metadata: Headers) -> tuple[str, str]:
    """As a wheel's file spells them."""
    version = version_of(metadata.get("Version"))
    if version is None:
        raise EnvlockError(f"{packing.label}: {metadata.get('Version')!r} is not a version that a wheel can have")
    return project_name(metadata.get("Name")).replace("-", "_"), str(version)


def _with_suffix(version: str, suffix: str) -> str:
    """The suffix goes in the version's local part."""
    separator = "." if "+" in version else "+"
    return str(version_of(f"{version}{separator}{suffix}"))


def _rename_folders(packing: Packing, found: Path, name: str, version: str) -> Path:
    """The .dist-info and .data folders are named as the wheel is. Gives the first."""
    info = found.rename(found.with_name(f"{name}-{version}.dist-info"))
    wanted = info.with_suffix(".data")
    for data in sorted(info.parent.glob("*.data")):
        is_own = packing.from_backend or project_name(data.stem.partition("-")[0]) == project_name(name)
        if is_own and data.is_dir() and data != wanted:
            shutil.copytree(data, wanted, dirs_exist_ok=True, copy_function=shutil.move)
            shutil.rmtree(data)
    return info


def _repair(tools: PackTools, packing: Packing, folder: Path, out: Path, metadata: Headers, tags: Tags) -> Tags:
    """Have a Linux wheel's binaries find their libraries, and give the tags that they earn."""
    binaries = Binaries(folder, packing)
    machine = binaries.machine_of_wheel()
    manylinux = Manylinux(machine, packing.request.system.get("glibc", "2.17"))
    if not binaries.machines:
        is_for_this_linux_only = any(platform.startswith("linux_") for platform in tags.platforms)
        return tags._replace(platforms=manylinux.tags_of_target()) if is_for_this_linux_only else tags

    name, _ = _name_and_version(packing, metadata)
    bundler = Bundler(folder, name, binaries.of(machine), manylinux, packing.output.table.no_bundle)
    bundler.repair(_LibraryFolders(tools, packing), tags.site_packages())
    platforms, notes = manylinux.judge(folder, list(bundler.files), bundler.carried)
    notes += declare_cuda_wheels(tools.context, packing, bundler.left_out, metadata)
    leave_lines(out / NOTES, [*binaries.notes_on_others(machine), *notes])
    if "libcuda.so.1" in bundler.left_out:
        (out / NEEDS_DRIVER).touch()
    return tags._replace(platforms=platforms)


class _LibraryFolders:
    """Those that may hold a library. An environment is made only when one is looked for in it."""

    def __init__(self, tools: PackTools, packing: Packing) -> None:
        self._tools, self._parts = tools, [*packing.parts, *packing.indirect]

    def __iter__(self) -> Iterator[Path]:
        for part in self._parts:
            top = files_of(self._tools.context.store, part.content)
            yield from dict.fromkeys((top / path).parent for path, _ in walk(str(top)) if ".so" in path)
        for part in self._parts:
            yield self._tools.library_prefix(part.environment) / "lib"
            for toolchain in part.toolchains:
                yield toolchain / "lib"
                yield toolchain / "lib64"


def _replace_links(folder: Path) -> None:
    """A wheel cannot hold links."""
    links = [folder / name for name, child in walk(str(folder)) if child.is_symlink()]
    for link in links:
        real = link.resolve()
        if not real.exists() or not is_within(real, folder) or is_within(link.parent, real):
            message = f"{link.relative_to(folder)} is a link to something that the wheel does not hold"
            raise EnvlockError(message, "exclude it")
        link.unlink()
        if real.is_dir():
            shutil.copytree(real, link)
        else:
            shutil.copy(real, link)


def _write_wheel_file(packing: Packing, info: Path, headers: Headers, tags: Tags) -> None:
    if not packing.from_backend:
        headers.set("Wheel-Version", "1.0")
        headers.set("Generator", "envlock")
        headers.set("Root-Is-Purelib", "true" if tags.platforms == ANY_PLATFORM else "false")
    if tags != stated_tags(headers) or not headers.get("Tag"):
        headers.set("Tag", *tags.expanded())
    headers.write(info / "WHEEL")


def _zip(folder: Path, info: str, target: Path) -> None:
    """The metadata goes last, and RECORD last of all."""
    record = f"{info}/RECORD"
    names = [name for name, child in walk(str(folder)) if child.is_file() and name != record]
    names.sort(key=lambda name: (name.startswith(f"{info}/"), name))
    rows = [(name, *record_fields(read_chunks(folder / name))) for name in names]
    (folder / record).write_bytes(record_text([*rows, (record, "", "")]))
    with zipfile.ZipFile(target, "w") as archive:
        for name in [*names, record]:
            stat = (folder / name).stat()
            member = zip_member(name, stat.st_size, executable=bool(stat.st_mode & 0o100))
            member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w") as sink:
                sink.writelines(read_chunks(folder / name))
