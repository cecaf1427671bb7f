"""Run paths of ELF files."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from envlock.base.errors import EnvlockError
from envlock.inputs import machine
from envlock.store.listing import walk

# Read at import, because the first call of sysconfig is not safe from several threads.
_SCRIPT_FOLDERS = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]


def patchelf(*arguments: str | Path) -> str:
    program = shutil.which("patchelf", path=os.pathsep.join(_SCRIPT_FOLDERS)) or machine.program("patchelf")
    if program is None:
        raise EnvlockError("patchelf is missing", "install envlock again; it depends on patchelf")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise EnvlockError(f"patchelf failed on {arguments[-1]}: {done.stderr.strip()}")
    return done.stdout.strip()


def run_path_of(path: Path) -> list[str] | None:
    """None for a file that the loader does not link."""
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            return None
        try:
            sections = ELFFile(file).iter_sections("SHT_DYNAMIC")
            tags = [tag for section in sections for tag in section.iter_tags()]  # type: ignore[attr-defined]
        except ELFError:
            return None
    if not tags:
        return None
    texts = [getattr(tag, "rpath", "") or getattr(tag, "runpath", "") for tag in tags]
    return [part for text in texts for part in text.split(":") if part]


def linked_files(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each dynamically linked file, with its run path."""
    for name, child in walk(str(folder)):
        if not child.is_file(follow_symlinks=False):
            continue
        parts = run_path_of(folder / name)
        if parts is not None:
            yield name, parts


def set_run_path(path: Path, parts: list[str]) -> None:
    path.chmod(path.stat().st_mode | 0o200)
    # patchelf leaves a removed path's bytes in the file, but blanks one that it replaces.
    patchelf("--force-rpath", "--set-rpath", ":".join(dict.fromkeys(parts)) or "$ORIGIN", path)


def from_origin(file: str, folder: str) -> str:
    return os.path.join("$ORIGIN", os.path.relpath(f"/{folder}", f"/{os.path.dirname(file)}")).removesuffix("/.")


def relativise_run_paths(wheel: Path, prefix: str, site_packages: str) -> None:
    """Point an unpacked wheel at the libraries of whichever environment it goes into."""
    for name, parts in linked_files(wheel):
        installed = _installed_path(name, site_packages)
        wanted = []
        for part in parts:
            is_in_environment = part.startswith(f"{prefix}/")
            wanted.append(from_origin(installed, part.removeprefix(f"{prefix}/")) if is_in_environment else part)
        if wanted != parts:
            set_run_path(wheel / name, wanted)


def _installed_path(member: str, site_packages: str) -> str:
    top, _, rest = member.partition("/")
    if not top.endswith(".data"):
        return f"{site_packages}/{member}"
    scheme, _, inner = rest.partition("/")
    home = {"scripts": "bin", "data": "."}.get(scheme, site_packages)
    return f"{home}/{inner}"
