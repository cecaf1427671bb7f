"""The conda packages that a build gets without asking, where its channels have them."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum

from envlock.base.versions import version_key
from envlock.gpu.architectures import rows_for
from envlock.project.platforms import family
from envlock.project.requirements.conda import spec_name

SHELL = ("bash", "coreutils")
UTILITIES = ("sed", "grep", "gawk", "findutils", "diffutils", "tar", "gzip", "make")
CROSS_BUILDER = "linux-64"  # The platform that compiles for the other Linux ones.

_COMPILER = re.compile(r"(gcc|gxx|gfortran|clang|clangxx|cuda-nvcc)(?:_impl)?(?:_linux-64)?")
_ANY_COMPILER = ("c-compiler", "cxx-compiler", "compilers")


class Language(StrEnum):
    """What a project's source holds. A lock keeps these words."""

    C = "compiled"  # Or C++.
    CUDA = "cuda"
    FORTRAN = "fortran"
    RUST = "rust"
    CMAKE = "cmake"  # Where its backend does not ask for CMake by itself.


def build_tools(subdir: str, axes: Mapping[str, str], python: str, languages: Collection[Language]) -> list[str]:
    """All but the compiler for C and C++."""
    if not languages:
        return list(SHELL)
    tools = [*SHELL, *UTILITIES, "pkg-config", *python_header_needs(python)]
    if Language.CUDA in languages and version_key(axes.get("cuda", "0")) >= (12,):
        tools.append("cuda-nvcc")
    if Language.FORTRAN in languages:
        tools.append(f"gfortran_{subdir}")
    if Language.RUST in languages:
        tools.append("rust")
    if Language.CMAKE in languages:
        tools.append("cmake")
    return tools


def python_header_needs(python: str) -> tuple[str, ...]:
    """Before 3.9, Python.h includes crypt.h."""
    return ("libxcrypt",) if (3,) < version_key(python) < (3, 9) else ()


def compiler_spec(subdir: str, choice: str) -> str:
    """`choice` is a name, with a version or not, or "" for the platform's usual compiler."""
    name, _, version = choice.partition(" ")
    is_gcc = name == "gcc" or (not name and family(subdir) == "linux")
    package = f"gxx_{subdir}" if is_gcc else f"clangxx_{subdir}"
    return f"{package} {version}.*" if version else package


def compiler_bounds(subdir: str, axes: Mapping[str, str], system: Mapping[str, str]) -> list[str]:
    """A sysroot no newer than the target's glibc, and a host compiler that the cell's nvcc takes."""
    if family(subdir) != "linux":
        return []
    bounds = [f"sysroot_{subdir} <={system['glibc']}"]
    if cuda := axes.get("cuda"):
        bounds.append(f"gcc_impl_{subdir} <{rows_for(cuda)[-1].gcc + 1}")
    return bounds


def for_own_platform(spec: str, subdir: str) -> str:
    """A step names its compiler once, as for linux-64, and each Linux platform gets its own."""
    name = spec_name(spec)
    if family(subdir) == "linux" and name.endswith(CROSS_BUILDER) and _COMPILER.fullmatch(name):
        return spec.replace(CROSS_BUILDER, subdir, 1)
    return spec


def for_cross_build(spec: str, subdir: str) -> str:
    """A compiler becomes the one that compiles for `subdir`."""
    name = spec_name(spec)
    if name in _ANY_COMPILER:
        return f"gxx_{subdir}"
    compiler = _COMPILER.fullmatch(name)
    return spec.replace(name, f"{compiler[1]}_{subdir}", 1) if compiler else spec
