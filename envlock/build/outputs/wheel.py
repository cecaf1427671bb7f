"""Packing gathered files as a wheel."""

import re
import shutil
import time
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from envlock.base.errors import EnvlockError
from envlock.base.files import is_within
from envlock.base.versions import version_key
from envlock.build.environments import spec_of
from envlock.build.outputs.bundle_libraries import Bundler
from envlock.build.outputs.packing import NEEDS_DRIVER, Packer
from envlock.build.step import Step
from envlock.build.step_sandbox import FIXED_PREFIX
from envlock.context import Context
from envlock.index.pypi_metadata import read_metadata
from envlock.install.choose_sandbox import choose_sandbox
from envlock.install.realise import realise
from envlock.install.wheel_link import record_fields, record_text
from envlock.lockfile.pypi_graph import machine, version_of
from envlock.lockfile.wheel_tags import abi_of
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.store.contents import files_of
from envlock.store.listing import FIXED_TIME, read_chunks, walk


def pack_wheel(
    context: Context, packer: Packer, step: Step, contents: Mapping[str, str], folder: Path, out: Path
) -> None:
    _replace_links(folder)
    made = next(folder.glob("*.dist-info"), None) if step.from_backend else None
    metadata = read_metadata(made / "METADATA") if made else None
    name = project_name(metadata.name if metadata else packer.table.name or "").replace("-", "_")
    base = version_of(metadata.version if metadata else packer.table.version or "")
    if base is None:
        raise EnvlockError(f"{step}: {packer.table.version!r} is not a version that a wheel can have")
    pins = step.toolbox.pins
    bundler = Bundler(
        folder, name, machine(pins.request.subdir), pins.request.system.get("glibc", "2.17"), packer.table.no_bundle
    )
    platforms = bundler.repair(_Search(context, step, contents)) or ["any"]
    # A backend's pure wheel is the same in every cell.
    suffix = "" if made and platforms == ["any"] else packer.suffix
    version = str(version_of(f"{base}{'.' if base.local else '+'}{suffix}") if suffix else base)
    interpreters, abis = _backend_tags(made) if made else _step_tags(step, compiled=platforms != ["any"])
    info = folder / f"{name}-{version}.dist-info"
    if made:
        made.rename(info)
        text = (info / "METADATA").read_bytes()
        (info / "METADATA").write_bytes(re.sub(rb"(?m)^Version: .*$", f"Version: {version}".encode(), text, count=1))
        for data in folder.glob("*.data"):
            data.rename(info.with_suffix(".data"))
    else:
        _write_metadata(packer, info, version)
    tags = "".join(f"Tag: {i}-{a}-{p}\n" for i in interpreters for a in abis for p in platforms if _go_together(i, a))
    pure = str(platforms == ["any"]).lower()
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: envlock\nRoot-Is-Purelib: {pure}\n{tags}")
    _zip(
        folder, info.name, out / f"{name}-{version}-{'.'.join(interpreters)}-{'.'.join(abis)}-{'.'.join(platforms)}.whl"
    )
    if "libcuda.so.1" in bundler.left_out:
        (out / NEEDS_DRIVER).touch()


def _go_together(interpreter: str, abi: str) -> bool:
    return not abi.startswith("cp") or abi.rstrip("mut") == interpreter


class _Search:
    """Folders that may hold a library. An environment is made only when one is looked for in it."""

    def __init__(self, context: Context, step: Step, contents: Mapping[str, str]) -> None:
        self._context, self._step, self._contents = context, step, contents

    def __iter__(self) -> Iterator[Path]:
        for content in self._contents.values():
            top = files_of(self._context.store, content)
            yield from dict.fromkeys((top / path).parent for path, _ in walk(str(top)) if ".so" in path)
        for other in self._step.needs.values():
            # At the fixed prefix, so that a library which holds its own path is the same on every machine.
            spec = spec_of(self._context, other.toolbox, [], FIXED_PREFIX)
            scripts = spec.link_scripts and choose_sandbox(self._context, may_fetch=True).fixes_paths
            yield realise(self._context, replace(spec, link_scripts=scripts)) / "lib"
            yield from (Path(each.path) / name for each in other.toolchains.values() for name in ("lib", "lib64"))


def _replace_links(folder: Path) -> None:
    """A wheel cannot hold links."""
    for path in [folder / name for name, child in walk(str(folder)) if child.is_symlink()]:
        real = path.resolve()
        if not real.exists() or not is_within(real, folder) or is_within(path.parent, real):
            raise EnvlockError(
                f"{path.relative_to(folder)} is a link to something that the wheel does not hold", "exclude it"
            )
        path.unlink()
        (shutil.copytree if real.is_dir() else shutil.copy)(real, path)


def _step_tags(step: Step, compiled: bool) -> tuple[list[str], list[str]]:
    pins = (other.toolbox.pins for name, other in step.needs.items() if not name.startswith("("))
    found = {p.find("python") for p in pins if "python" in p.request.axes}
    pythons = sorted((python for python in found if python), key=lambda python: version_key(python.version))
    numbers = list(dict.fromkeys("".join(python.version.split(".")[:2]) for python in pythons))
    if not (pythons and compiled):
        return [f"py{number}" for number in numbers] or ["py3"], ["none"]
    return [f"cp{number}" for number in numbers], list(dict.fromkeys(map(abi_of, pythons)))


def _backend_tags(info: Path) -> tuple[list[str], list[str]]:
    tags = [tag.split("-") for tag in re.findall(r"(?m)^Tag: (\S+)", (info / "WHEEL").read_text("utf-8"))]
    interpreters, abis = (sorted({part for tag in tags for part in tag[index].split(".")}) for index in (0, 1))
    return interpreters or ["py3"], abis or ["none"]


def _write_metadata(packer: Packer, info: Path, version: str) -> None:
    table = packer.table
    fields = [("Metadata-Version", "2.1"), ("Name", table.name), ("Version", version), ("Summary", table.description)]
    fields += [("Home-page", table.homepage), ("License", table.license)]
    fields += [("Requires-Dist", str(requirement(text))) for text in table.requirements()]
    (info / "licenses").mkdir(parents=True)
    (info / "METADATA").write_text("".join(f"{key}: {value}\n" for key, value in fields if value), "utf-8")
    for name, content in packer.licences.items():
        (info / "licenses" / name).write_bytes(content)
    if table.scripts:
        lines = [f"{name} = {function}" for name, function in table.scripts.items()]
        (info / "entry_points.txt").write_text("\n".join(["[console_scripts]", *lines, ""]), "utf-8")


def zip_member(name: str, executable: bool = False) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, time.gmtime(FIXED_TIME)[:6])
    member.create_system, member.external_attr = 3, (0o100755 if executable else 0o100644) << 16
    return member


def _zip(folder: Path, info: str, target: Path) -> None:
    names = [name for name, child in walk(str(folder)) if child.is_file() and name != f"{info}/RECORD"]
    names.sort(key=lambda name: (name.startswith(f"{info}/"), name))
    rows = [(name, *record_fields(read_chunks(folder / name))) for name in names]
    (folder / info / "RECORD").write_bytes(record_text([*rows, (f"{info}/RECORD", "", "")]))
    with zipfile.ZipFile(target, "w") as archive:
        for name in [*names, f"{info}/RECORD"]:
            stat = (folder / name).stat()
            member = zip_member(name, bool(stat.st_mode & 0o100))
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, stat.st_size
            with archive.open(member, "w") as sink:
                sink.writelines(read_chunks(folder / name))
