"""The compiled files among an output's, and the processors that they are for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.build.compilers import archives
from envlock.build.outputs.pack_inputs import Packing
from envlock.lockfile.pypi_graph import machine
from envlock.project.platforms import family
from envlock.store.listing import walk

# By ELF's class, byte order and machine. Code for anything else, such as a GPU, is data to the platform.
_MACHINES = {
    (2, 1, 62): "x86_64",
    (1, 1, 3): "i686",
    (2, 1, 183): "aarch64",
    (1, 1, 40): "armv7l",
    (2, 1, 21): "ppc64le",
    (2, 2, 21): "ppc64",
    (2, 2, 22): "s390x",
    (2, 1, 243): "riscv64",
    (2, 1, 258): "loongarch64",
}
_MACH_O = {b"\xcf\xfa\xed\xfe\x07\0\0\x01": "x86_64", b"\xcf\xfa\xed\xfe\x0c\0\0\x01": "arm64"}
_START = 20  # The bytes that hold all of that.
_EXTENSION = re.compile(r"\.cpython-\w+-(\w+)-linux-\w+\.so$")
_IN_SUFFIXES = {"i386": "i686", "arm": "armv7l", "powerpc64le": "ppc64le", "powerpc64": "ppc64"}


def machine_of(path: Path, system: str = "linux") -> str | None:
    """For a program, library, object file or archive of that system."""
    with path.open("rb") as file:
        start = file.read(_START)
        if system == "osx":
            return _MACH_O.get(start[:8])
        starts = _member_starts(file) if start.startswith(archives.MAGIC) else [start]
        return next(filter(None, map(_elf_machine, starts)), None)


def _elf_machine(start: bytes) -> str | None:
    if len(start) < _START or not start.startswith(b"\x7fELF"):
        return None
    number = int.from_bytes(start[18:], "little" if start[5] == 1 else "big")
    return _MACHINES.get((start[4], start[5], number))


def _member_starts(archive: BinaryIO) -> Iterator[bytes]:
    offset = archive.seek(len(archives.MAGIC))
    while (size := archive.read(archives.HEADER_SIZE)[48:58].strip()).isdigit():
        yield archive.read(_START)
        offset = archive.seek(offset + archives.HEADER_SIZE + int(size) + int(size) % 2)


class Binaries:
    """It refuses those that show a cross build to have used this machine's compiler or Python."""

    def __init__(self, folder: Path, packing: Packing) -> None:
        self._label, self._subdir = packing.label, packing.request.subdir
        self.target = machine(self._subdir)
        self.machines: dict[str, list[str]] = defaultdict(list)
        for path, child in walk(str(folder)):
            if child.is_file(follow_symlinks=False) and (found := machine_of(folder / path, family(self._subdir))):
                self._check(path, found)
                self.machines[found].append(path)

    def of(self, wanted: str) -> list[str]:
        return self.machines.get(wanted, [])

    def machine_of_wheel(self) -> str:
        return next(iter(self.machines)) if len(self.machines) == 1 else self.target

    def notes_on_others(self, chosen: str) -> list[str]:
        notes = []
        if chosen != self.target:
            notes.append(f"it is built for {self._subdir}, but holds only {chosen} binaries, so it is tagged {chosen}")
        for other, paths in sorted(self.machines.items()):
            if other != chosen:
                notes.append(
                    f"it is for {chosen}, and what it holds for {other} is left as it is ({some_of(paths)}); "
                    "`exclude` that if it is not needed"
                )
        return notes

    def _check(self, path: str, found: str) -> None:
        if found != self.target and found == machine(host.subdir()):
            message = f"{self._label} is for {self._subdir}, but {path} is compiled for {found}"
            raise EnvlockError(message, "compile it with $CC or $CXX, or `exclude` it if only the build runs it")
        suffix = _EXTENSION.search(path)
        if suffix and _IN_SUFFIXES.get(suffix[1], suffix[1]) != found:
            message = f"{self._label}: {path} is compiled for {found}, but its name is that of a module for {suffix[1]}"
            raise EnvlockError(message, "Python would not find it; end its name with $EXT_SUFFIX")


def some_of(paths: list[str]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else paths[0]
