"""Making a step's compilers ready for it."""

import shlex

from envlock.base.versions import version_key
from envlock.build.compilers.system_cxx import system_cxx
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Part, add_wrappers
from envlock.build.place import Place, Shown
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.lockfile.model import has_compiler
from envlock.store.substitutes import StepResult


def set_up_compilers(
    step: SandboxedStep, place: Place, prefix: Shown, packages: list[StepResult], uses_cache: bool
) -> None:
    """`packages` are outputs to install in the environment that a cross build is for."""
    if not has_compiler(step.environment.pins):
        return
    toolchain = Toolchain(step.environment, prefix)
    parts: list[Part] = []
    if step.system_cxx:
        parts.append(system_cxx(place, toolchain, step.environment.result_pins.request.system["glibc"]))
    add_wrappers(place, toolchain, parts)
    if _can_map_paths(step, place):
        maps = shlex.quote(f" -ffile-prefix-map={place.top.seen}=. -ffile-prefix-map={prefix.seen}=env")
        place.prologue.append(f'export CFLAGS="$CFLAGS"{maps} CXXFLAGS="$CXXFLAGS"{maps}')


def _can_map_paths(step: SandboxedStep, place: Place) -> bool:
    """Whether the compiler can keep the build's paths out of what it makes. A space would split the flags."""
    compilers = [file for file in step.environment.pins.conda if file.name.startswith("gcc_impl_")]
    return bool(compilers) and version_key(compilers[0].version) >= (8,) and " " not in place.top.seen
