"""Lending a sandbox one of the host's programs, and nothing else of the host."""

import re
import shlex
import shutil
import subprocess
from functools import cache

from envlock.build.place import Place
from envlock.inputs import machine


def lend(place: Place, name: str, program: str) -> str:
    """Put `program` on the step's PATH as `name`. Gives the path that it is seen at."""
    if place.sandbox.level == "none":
        return place.add_program(name, f'exec {shlex.quote(program)} "$@"')
    home = place.tools.inner(f"lent/{name}")
    home.path.mkdir(parents=True)
    shutil.copy(program, home.path / name)
    for soname, path in _libraries_of(program).items():
        shutil.copy(path, home.path / soname)
    seen = shlex.quote(home.seen)
    return place.add_program(name, f'LD_LIBRARY_PATH={seen} exec {seen}/{shlex.quote(name)} "$@"')


@cache
def _libraries_of(program: str) -> dict[str, str]:
    """Less the C library, which every sandbox has."""
    ldd = machine.program("ldd") or "/usr/bin/ldd"
    listed = subprocess.run([ldd, program], capture_output=True, text=True).stdout
    found = dict(re.findall(r"(\S+) => (/.*) \(0x", listed))
    return {name: path for name, path in found.items() if not re.match(r"lib(c|m|dl|rt|pthread|util)\.so|/", name)}
