"""The scripts that builds call as their compilers. Each runs for every file, so it starts no other process."""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from envlock.build.compilers.toolchain import Toolchain
from envlock.build.place import Place

_FIND_ACTION = """action=link launcher=
for word; do
  case $word in
    -c | -dc | --compile | --device-c) [[ $action == link ]] && action=compile ;;
    -E | -S | -M | -MM | -fsyntax-only) action=other ;;
  esac
done"""


class Compiler(NamedTuple):
    name: str  # Of its program, in the environment.
    is_for_target: bool

    @property
    def is_nvcc(self) -> bool:
        return self.name == "nvcc"


# Gives lines for a compiler's wrapper, which may read $compiler and $action, set $launcher and change the arguments.
Part = Callable[[Compiler], str]


def add_wrappers(place: Place, toolchain: Toolchain, parts: Iterable[Part]) -> None:
    drivers = toolchain.drivers()
    for name, program in drivers.items():
        place.add_program(name, _wrapper(place, toolchain, Compiler(program, toolchain.is_for_target(program)), parts))
    for name, program in toolchain.binutils().items():
        place.add_program(name, f'exec {shlex.quote(f"{toolchain.prefix.seen}/bin/{program}")} "$@"')
    _point_variables(place, toolchain, drivers)


def _wrapper(place: Place, toolchain: Toolchain, compiler: Compiler, parts: Iterable[Part]) -> str:
    path = shlex.quote(f"{toolchain.prefix.seen}/bin/{compiler.name}")
    folders = f"ENVLOCK_TOP={shlex.quote(place.top.seen)} ENVLOCK_WORK={shlex.quote(place.work.seen)}"
    lines = [f"compiler={path}", f"export {folders}", _FIND_ACTION, *(part(compiler) for part in parts)]
    lines.append('exec ${launcher:+"$launcher"} "$compiler" "$@"')
    return "\n".join(filter(None, lines))


def add_script(place: Place, name: str) -> str:
    """One of those that wrappers call. Gives the path that it is seen at."""
    text = (Path(__file__).parent / f"scripts/{name}.sh").read_text("utf-8")
    return place.add_program(f"envlock-{name}", text)


def _point_variables(place: Place, toolchain: Toolchain, drivers: dict[str, str]) -> None:
    folder = f"{place.tools.seen}/bin"
    for variable, name in {"CC": "cc", "CXX": "c++", "GCC": "gcc", "GXX": "g++"}.items():
        if name in drivers:
            place.export(variable, f"{folder}/{drivers[name]}")
    # Whichever programs the packages chose for these, their wrappers have the same names.
    place.prologue.append(f"""wrappers={shlex.quote(folder)}
for name in CPP CLANG CLANGXX FC F77 F90 GFORTRAN CC_FOR_BUILD CXX_FOR_BUILD; do
  if [[ -n ${{!name}} && -f $wrappers/${{!name##*/}} ]]; then export "$name=$wrappers/${{!name##*/}}"; fi
done
if [[ $NVCC_PREPEND_FLAGS =~ -ccbin=([^ ]+) && -f $wrappers/${{BASH_REMATCH[1]##*/}} ]]; then
  export NVCC_PREPEND_FLAGS=${{NVCC_PREPEND_FLAGS/"${{BASH_REMATCH[1]}}"/"$wrappers/${{BASH_REMATCH[1]##*/}}"}}
fi""")
