"""Packing gathered files as a wheel."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple

from packaging.tags import parse_tag

from envlock.base.errors import EnvlockError
from envlock.base.files import is_within
from envlock.base.versions import version_key
from envlock.build.outputs.bundle_libraries import Bundler
from envlock.build.outputs.pack_inputs import NEEDS_DRIVER, Output, Packing, PackTools
from envlock.build.outputs.zip_members import zip_member
from envlock.index.pypi_metadata import read_metadata
from envlock.install.install_wheel import record_fields, record_text
from envlock.lockfile.model import CondaFile
from envlock.lockfile.pypi_graph import machine, version_of
from envlock.lockfile.wheel_tags import abi_of
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.store.contents import files_of
from envlock.store.listing import read_chunks, walk

_ANY_PLATFORM = ["any"]


class _Tags(NamedTuple):
    interpreters: list[str]
    abis: list[str]
    platforms: list[str]

    def compressed(self) -> str:
        return "-".join(".".join(part) for part in self)

    def expanded(self) -> Iterator[str]:
        for interpreter in self.interpreters:
            for abi in self.abis:
                is_for_another_python = abi.startswith("cp") and abi.rstrip("mut") != interpreter
                if not is_for_another_python:
                    yield from (f"{interpreter}-{abi}-{platform}" for platform in self.platforms)


def pack_wheel(tools: PackTools, packing: Packing, folder: Path, out: Path) -> None:
    _replace_links(folder)
    backends_info = next(folder.glob("*.dist-info"), None) if packing.from_backend else None
    name, version = _name_and_version(packing, backends_info)

    glibc = packing.request.system.get("glibc", "2.17")
    bundler = Bundler(folder, name, machine(packing.request.subdir), glibc, packing.output.table.no_bundle)
    platforms = bundler.repair(_LibraryFolders(tools, packing)) or _ANY_PLATFORM

    is_same_in_every_cell = backends_info and platforms == _ANY_PLATFORM
    if not is_same_in_every_cell:
        version = _with_suffix(version, packing.output.suffix)
    info = folder / f"{name}-{version}.dist-info"
    if backends_info:
        tags = _backend_tags(backends_info, platforms)
        _move_metadata(backends_info, info, version)
    else:
        tags = _step_tags(packing, platforms)
        _write_metadata(packing.output, info, version)
    _write_wheel_file(info, tags)

    _zip(folder, info.name, out / f"{name}-{version}-{tags.compressed()}.whl")
    if "libcuda.so.1" in bundler.left_out:
        (out / NEEDS_DRIVER).touch()


def _name_and_version(packing: Packing, backends_info: Path | None) -> tuple[str, str]:
    """As a wheel's file spells them."""
    table = packing.output.table
    stated = read_metadata(backends_info / "METADATA") if backends_info else table
    version = version_of(stated.version or "")
    if version is None:
        raise EnvlockError(f"{packing.label}: {table.version!r} is not a version that a wheel can have")
    return project_name(stated.name or "").replace("-", "_"), str(version)


def _with_suffix(version: str, suffix: str) -> str:
    """The suffix goes in the version's local part."""
    if not suffix:
        return version
    separator = "." if "+" in version else "+"
    return str(version_of(f"{version}{separator}{suffix}"))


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


def _step_tags(packing: Packing, platforms: list[str]) -> _Tags:
    pythons = _pythons_of(packing)
    if not pythons:
        return _Tags(["py3"], ["none"], platforms)
    numbers = dict.fromkeys(python.minor_version.replace(".", "") for python in pythons)
    if platforms == _ANY_PLATFORM:
        return _Tags([f"py{number}" for number in numbers], ["none"], platforms)
    return _Tags([f"cp{number}" for number in numbers], list(dict.fromkeys(map(abi_of, pythons))), platforms)


def _pythons_of(packing: Packing) -> list[CondaFile]:
    """Those of the steps that run for each Python, oldest first."""
    pythons = set()
    for part in packing.parts:
        python = part.environment.pins.find("python")
        if python and "python" in part.environment.pins.request.axes:
            pythons.add(python)
    return sorted(pythons, key=lambda python: version_key(python.version))


def _backend_tags(info: Path, platforms: list[str]) -> _Tags:
    headers = HeaderParser().parsestr((info / "WHEEL").read_text("utf-8"))
    tags = [tag for text in headers.get_all("Tag", []) for tag in parse_tag(text.strip())]
    interpreters = sorted({tag.interpreter for tag in tags})
    abis = sorted({tag.abi for tag in tags})
    return _Tags(interpreters or ["py3"], abis or ["none"], platforms)


def _move_metadata(old: Path, info: Path, version: str) -> None:
    """Give a backend's metadata the wheel's own version."""
    old.rename(info)
    text = (info / "METADATA").read_bytes()
    (info / "METADATA").write_bytes(re.sub(rb"(?m)^Version: .*$", f"Version: {version}".encode(), text, count=1))
    for data in info.parent.glob("*.data"):
        data.rename(info.with_suffix(".data"))


def _write_metadata(output: Output, info: Path, version: str) -> None:
    table = output.table
    fields = [
        ("Metadata-Version", "2.1"),
        ("Name", table.name),
        ("Version", version),
        ("Summary", table.description),
        ("Home-page", table.homepage),
        ("License", table.license),
    ]
    fields += [("Requires-Dist", str(requirement(text))) for text in table.requirements()]
    (info / "licenses").mkdir(parents=True)
    (info / "METADATA").write_text("".join(f"{key}: {value}\n" for key, value in fields if value), "utf-8")
    for name, content in output.licences.items():
        (info / "licenses" / name).write_bytes(content)
    if table.scripts:
        lines = [f"{name} = {function}" for name, function in table.scripts.items()]
        (info / "entry_points.txt").write_text("\n".join(["[console_scripts]", *lines, ""]), "utf-8")


def _write_wheel_file(info: Path, tags: _Tags) -> None:
    is_pure = "true" if tags.platforms == _ANY_PLATFORM else "false"
    lines = ["Wheel-Version: 1.0", "Generator: envlock", f"Root-Is-Purelib: {is_pure}"]
    lines += [f"Tag: {tag}" for tag in tags.expanded()]
    (info / "WHEEL").write_text("\n".join(lines) + "\n")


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
