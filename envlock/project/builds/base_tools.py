"""The conda packages that a build gets without asking, where its channels have them."""

from collections.abc import Mapping

from envlock.base.versions import version_key
from envlock.gpu.architectures import rows_for
from envlock.project.platforms import family

SHELL = ("bash", "coreutils")
UTILITIES = ("sed", "grep", "gawk", "findutils", "diffutils", "tar", "gzip", "make")


def build_tools(subdir: str, axes: Mapping[str, str], compiled: bool, with_cuda: bool = False) -> tuple[str, ...]:
    if not compiled:
        return SHELL
    compiler = f"gxx_{subdir}" if family(subdir) == "linux" else f"clangxx_{subdir}"
    tools = [*SHELL, *UTILITIES, "pkg-config", compiler]
    if with_cuda and version_key(axes.get("cuda", "0")) >= (12,):
        tools.append("cuda-nvcc")
    return tuple(sorted(tools))


def compiler_bounds(subdir: str, axes: Mapping[str, str], system: Mapping[str, str]) -> list[str]:
    """A sysroot no newer than the target's glibc, and a host compiler that the cell's nvcc takes."""
    if family(subdir) != "linux":
        return []
    bounds = [f"sysroot_{subdir} <={system['glibc']}"]
    if cuda := axes.get("cuda"):
        bounds.append(f"gcc_impl_{subdir} <{rows_for(cuda)[-1].gcc + 1}")
    return bounds
