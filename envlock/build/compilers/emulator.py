"""Running another processor's programs, under the host's qemu. The kernel is told nothing, so each needs a wrapper."""

import re
import shlex
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.build import host_programs
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.place import Place, Shown
from envlock.inputs import machine
from envlock.lockfile import pypi_graph

_PYTHON = re.compile(r"python(3(\.\d+t?)?)?")
# An installer writes a second form where the path is too long for the first line.
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec' [^\n]*python")
_SYSTEM_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1")


def emulator_for(subdir: str) -> str | None:
    """The host's qemu for a Linux platform's programs."""
    processor = pypi_graph.machine(subdir)
    names = (f"qemu-{processor}-static", f"qemu-{processor}", f"qemu-execve-{processor}")  # The last is conda-forge's.
    return next(filter(None, map(machine.program, names)), None)


def emulate(target: Shown, place: Place, toolchain: Toolchain) -> None:
    """Put the target's Python and its scripts first on PATH, and those of its other programs that the step lacks."""
    emulator = _command(target, place, toolchain)
    python = f"{place.tools.seen}/bin/python"
    for path in sorted(target.path.glob("bin/*")):
        start, seen = _start_of(path), shlex.quote(f"{target.seen}/bin/{path.name}")
        if _PYTHON.fullmatch(path.name):
            # It takes sys.executable from its first argument.
            place.add_program(path.name, f'exec {emulator} -0 {shlex.quote(python)} {seen} "$@"')
            place.export("PYTHON", python)
        elif _PYTHON_SCRIPT.match(start):
            place.add_program(path.name, f'exec {shlex.quote(python)} {seen} "$@"')
        elif start.startswith(b"\x7fELF") and not toolchain.program(path.name):
            place.add_program(path.name, f'exec {emulator} {seen} "$@"')


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def _command(target: Shown, place: Place, toolchain: Toolchain) -> str:
    name = f"qemu-{toolchain.machine}"
    program = emulator_for(toolchain.subdir)
    if program is None:
        raise EnvlockError(f"cannot run programs for {toolchain.subdir}: {name} is missing", "install qemu-user-static")
    qemu = host_programs.lend(place, name, program)
    libraries = shlex.quote(_system_libraries(target, place, toolchain))
    search = f'LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{libraries}'
    return f"{shlex.quote(qemu)} -L {shlex.quote(toolchain.sysroot.seen)} -E {search}"


def _system_libraries(target: Shown, place: Place, toolchain: Toolchain) -> str:
    """A folder of what wheels expect from any system, and a sysroot lacks."""
    folder = place.tools.inner("target-libraries")
    folder.path.mkdir()
    for name in _SYSTEM_LIBRARIES:
        if (target.path / "lib" / name).exists():
            (folder.path / name).symlink_to(f"{target.seen}/lib/{name}")
        elif library := toolchain.library(name):
            (folder.path / name).symlink_to(f"{toolchain.prefix.seen}/{library.relative_to(toolchain.prefix.path)}")
    return folder.seen
