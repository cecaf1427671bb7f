"""Making a script or a backend that was written for this machine compile for another."""

import re
import shlex
from pathlib import Path

from envlock.build.compilers.toolchain import Toolchain
from envlock.build.compilers.wrappers import Compiler, Part
from envlock.build.place import Place, Shown
from envlock.install.package_activation import package_activation

_MAP_ARGUMENTS = """prefix={prefix} target={target} words=()
for word; do
  if [[ $word == *"$prefix"/* ]]; then
    inner=${{word#*"$prefix"/}}
    case $inner in
      include | include/* | lib | lib/*) [[ -e $target/$inner ]] && word=${{word%%"$prefix"/*}}$target/$inner ;;
    esac
  fi
  words+=("$word")
done
set -- "${{words[@]}}\""""
_SYSCONFIG = "_sysconfigdata_envlock_target"
# That folder holds the target's own linker, which cannot run here.
_DROP_COMPILER_COMPAT = """
import re

for name, value in build_time_vars.items():
    if isinstance(value, str):
        build_time_vars[name] = re.sub(r"-B ?\\S*compiler_compat\\S*", "", value)
"""
_PYTHON_FACTS = """if [ -n "$PYTHON" ]; then
export PY_INCLUDE=$TARGET_PREFIX${PY_INCLUDE#"$CONDA_PREFIX"}
export EXT_SUFFIX=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
export SETUPTOOLS_EXT_SUFFIX=$EXT_SUFFIX
fi"""
# From CMake 4.1, a cross build must run Python through an emulator. This one is the builder's own, so `env` will do.
_FIND_PYTHON = """set(_envlock_emulator "${CMAKE_CROSSCOMPILING_EMULATOR}")
set(CMAKE_CROSSCOMPILING_EMULATOR env)
include("${CMAKE_ROOT}/Modules/MODULE.cmake")
set(CMAKE_CROSSCOMPILING_EMULATOR ${_envlock_emulator})
"""
_MESON_FILE_IN_PREFIX = "${CONDA_PREFIX}/meson_cross_file.txt"


def cross_activation(place: Place, prefix: Shown, own_subdir: str) -> str:
    """The packages' scripts, less those that add flags for this machine's processor, or write in the environment."""
    lines = []
    for script in map(Path, package_activation(prefix.path).scripts):
        if re.fullmatch(rf"activate[-_](gcc|gxx|gfortran|clang|clangxx|binutils)_{own_subdir}\.sh", script.name):
            continue
        seen = f"{prefix.seen}/{script.relative_to(prefix.path)}"
        text = script.read_text("utf-8", "surrogateescape")
        if _MESON_FILE_IN_PREFIX in text:
            seen = _write(place, script.name, text.replace(_MESON_FILE_IN_PREFIX, "/dev/null"))
        lines.append(f". {shlex.quote(seen)}; set +aeu")
    return "\n".join(lines)


def describe_target(target: Shown, place: Place, toolchain: Toolchain, with_python: bool) -> None:
    """To the build systems."""
    if with_python:
        _describe_python(target, place, toolchain)
    for module in ("FindPython", "FindPython3"):
        _write(place, f"modules/{module}.cmake", _FIND_PYTHON.replace("MODULE", module))
    place.export("CMAKE_TOOLCHAIN_FILE", _write(place, "toolchain.cmake", _cmake_file(target, place, toolchain)))
    place.export("ENVLOCK_MESON_CROSS_FILE", _write(place, "meson.ini", _meson_file(place, toolchain)))
    place.prologue.append(
        'export MESON_ARGS="${MESON_ARGS//--cross-file[= ]\\/dev\\/null/} --cross-file=$ENVLOCK_MESON_CROSS_FILE"'
    )
    place.export("PKG_CONFIG_PATH", f"{target.seen}/lib/pkgconfig:{target.seen}/share/pkgconfig")


def map_arguments(target: Shown, toolchain: Toolchain) -> Part:
    """A header or library that the build found in its own environment is taken from the target's, if it is there."""
    mapping = _MAP_ARGUMENTS.format(prefix=shlex.quote(toolchain.prefix.seen), target=shlex.quote(target.seen))

    def part(compiler: Compiler) -> str:
        return mapping if compiler.is_for_target else ""

    return part


def _write(place: Place, name: str, text: str) -> str:
    """Gives the path that it is seen at."""
    file = place.tools.inner(f"cross/{name}")
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.path.write_text(text, "utf-8", "surrogateescape")
    return file.seen


def _describe_python(target: Shown, place: Place, toolchain: Toolchain) -> None:
    """This machine's Python runs the build, and its sysconfig tells of the target's."""
    data = next(iter(sorted(target.path.glob("lib/python3*/_sysconfigdata_*_linux_*-linux-gnu.py"))), None)
    if data is None:
        return
    copy = _write(place, f"python/{_SYSCONFIG}.py", data.read_text("utf-8", "surrogateescape") + _DROP_COMPILER_COMPAT)
    place.prologue.append(f"export PYTHONPATH={shlex.quote(copy.rpartition('/')[0])}${{PYTHONPATH:+:$PYTHONPATH}}")
    for script in target.path.glob("bin/python*-config"):
        place.add_program(script.name, f'exec bash {shlex.quote(f"{target.seen}/bin/{script.name}")} "$@"')
    place.export("_PYTHON_SYSCONFIGDATA_NAME", _SYSCONFIG)
    place.export("_PYTHON_HOST_PLATFORM", f"linux-{toolchain.machine}")
    place.prologue.append(_PYTHON_FACTS)


def _cmake_file(target: Shown, place: Place, toolchain: Toolchain) -> str:
    """CMake takes the compilers from CC and CXX. It must find the target's python3-config before this machine's."""
    return f"""set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR {toolchain.machine})
list(APPEND CMAKE_FIND_ROOT_PATH [==[{target.seen}]==] [==[{toolchain.sysroot.seen}]==])
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
list(PREPEND CMAKE_MODULE_PATH "${{CMAKE_CURRENT_LIST_DIR}}/modules")
list(APPEND CMAKE_PROGRAM_PATH [==[{place.tools.seen}/bin]==])
set(Python_FIND_VIRTUALENV STANDARD)
set(Python3_FIND_VIRTUALENV STANDARD)
"""


def _meson_file(place: Place, toolchain: Toolchain) -> str:
    """In a cross build, meson takes no program for the target from PATH."""
    wrapped = toolchain.drivers() | toolchain.binutils()
    names = {"c": "cc", "cpp": "c++", "fortran": "gfortran", "ar": "ar", "strip": "strip", "objcopy": "objcopy"}
    programs = {role: f"{place.tools.seen}/bin/{name}" for role, name in names.items() if name in wrapped}
    programs |= {name: path for name in ("pkg-config", "cmake", "python") if (path := toolchain.program(name))}
    family = toolchain.machine.removesuffix("le")
    lines = ["[host_machine]", "system = 'linux'", f"cpu_family = {family!r}", f"cpu = {toolchain.machine!r}"]
    lines += ["endian = 'little'", "[properties]", "needs_exe_wrapper = true"]
    lines += ["[binaries]", *(f"{role} = {path!r}" for role, path in programs.items())]
    return "\n".join(lines) + "\n"
