"""Making a step's compilers ready for it."""

import shlex
from functools import partial

from envlock.base.versions import version_key
from envlock.build.compilers.ccache import compiler_cache
from envlock.build.compilers.compile_commands import log_calls
from envlock.build.compilers.cross import describe_target, map_arguments
from envlock.build.compilers.emulator import emulate
from envlock.build.compilers.nvcc import steady_nvcc
from envlock.build.compilers.system_cxx import system_cxx
from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Compiler, Part, add_wrappers
from envlock.build.place import Place, Shown
from envlock.build.steps.backend import BackendStep
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import Needed
from envlock.lockfile.model import has_compiler


def set_up_compilers(step: SandboxedStep, place: Place, prefix: Shown, needed: Needed, uses_cache: bool) -> bool:
    """Says whether they use the compiler cache."""
    environment = step.environment
    if not (environment.target or has_compiler(environment.pins)):
        return False
    toolchain = Toolchain(environment, prefix)
    parts: list[Part] = [_without_host_sysroot]
    if environment.target:
        target = place.environment(environment.target, "target", step.packages_among(needed))
        place.export("TARGET_PREFIX", target.seen)
        if step.runs_target:
            emulate(target, place, toolchain)
        parts.append(map_arguments(target, toolchain))
        describe_target(target, place, toolchain, with_python=not step.runs_target)
    elif isinstance(step, BackendStep):
        parts.append(partial(_with_environments_headers, prefix))
    if step.system_cxx:
        parts.append(system_cxx(place, toolchain, environment.result_pins.request.system["glibc"]))
    parts.append(log_calls)
    if toolchain.program("nvcc"):
        parts.append(steady_nvcc(place, toolchain))
    cache = compiler_cache(step, place, toolchain) if uses_cache else None
    if cache:
        parts.append(cache)
    add_wrappers(place, toolchain, parts)
    if _can_map_paths(step, place):
        maps = shlex.quote(f" -ffile-prefix-map={place.top.seen}=. -ffile-prefix-map={prefix.seen}=env")
        place.prologue.append(f'export CFLAGS="$CFLAGS"{maps} CXXFLAGS="$CXXFLAGS"{maps}')
    return cache is not None


def _without_host_sysroot(compiler: Compiler) -> str:
    """Conda's older Pythons link with it, for the host's compiler. The locked one has a sysroot of its own."""
    return """if [[ $* == *-Wl,--sysroot=/* ]]; then
  kept=()
  for word; do [[ $word == -Wl,--sysroot=/ ]] || kept+=("$word"); done
  set -- "${kept[@]}"
fi"""


def _with_environments_headers(prefix: Shown, compiler: Compiler) -> str:
    """Under pip they would be in /usr/include, and found even by a project that throws CFLAGS away."""
    if compiler.is_nvcc or compiler.name.endswith("gfortran"):
        return ""
    return f'[[ $action != link ]] && set -- "$@" -idirafter {shlex.quote(prefix.seen)}/include'


def _can_map_paths(step: SandboxedStep, place: Place) -> bool:
    """Whether the compiler can keep the build's paths out of what it makes. A space would split the flags."""
    compilers = [file for file in step.environment.pins.conda if file.name.startswith("gcc_impl_")]
    return bool(compilers) and version_key(compilers[0].version) >= (8,) and " " not in place.top.seen
