"""What ELF files link to, and their run paths."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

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


class Links(NamedTuple):
    needed: list[str]
    run_path: list[str]

    @property
    def relative_run_path(self) -> list[str]:
        """The part that means the same on another machine."""
        return [part for part in self.run_path if part.startswith(("$ORIGIN", "${ORIGIN}"))]


def links_of(path: Path) -> Links | None:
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
    needed = [tag.needed for tag in tags if hasattr(tag, "needed")]
    return Links(needed, [part for text in texts for part in text.split(":") if part])


def linked_files(folder: Path, names: Iterable[str]) -> dict[str, Links]:
    """Those of the named files that are linked dynamically."""
    return {name: links for name in names if (links := links_of(folder / name))}


def set_run_path(path: Path, parts: list[str]) -> None:
    path.chmod(path.stat().st_mode | 0o200)
    # patchelf leaves a removed path's bytes in the file, but blanks one that it replaces.
    patchelf("--force-rpath", "--set-rpath", ":".join(dict.fromkeys(parts)), path)
    if not parts:
        patchelf("--remove-rpath", path)


def from_origin(file: str, folder: str) -> str:
    return os.path.join("$ORIGIN", os.path.relpath(f"/{folder}", f"/{os.path.dirname(file)}")).removesuffix("/.")


def relativise_run_paths(wheel: Path, prefix: str, site_packages: str) -> None:
    """Point an unpacked wheel at the libraries of whichever environment it goes into."""
    names = [name for name, child in walk(str(wheel)) if child.is_file(follow_symlinks=False)]
    for name, (_, parts) in linked_files(wheel, names).items():
        installed = installed_path(name, site_packages)
        wanted = []
        for part in parts:
            is_in_environment = part.startswith(f"{prefix}/")
            wanted.append(from_origin(installed, part.removeprefix(f"{prefix}/")) if is_in_environment else part)
        if wanted != parts:
            set_run_path(wheel / name, wanted)


def installed_path(member: str, site_packages: str) -> str:
    """Where a wheel's member goes, from the top of its environment."""
    top, _, rest = member.partition("/")
    if not top.endswith(".data"):
        return f"{site_packages}/{member}"
    scheme, _, inner = rest.partition("/")
    home = {"scripts": "bin", "data": ""}.get(scheme, site_packages)
    return os.path.join(home, inner)
