"""The conda packages that a build gets without asking."""

from envlock.index.conda_channels import Channels
from envlock.project.model import Request
from envlock.project.platforms import family

_SHELL = ("bash", "coreutils")
_UTILITIES = ("sed", "grep", "gawk", "findutils", "diffutils", "tar", "gzip", "make")


def build_tools(channels: Channels, request: Request, compiled: bool) -> tuple[str, ...]:
    """Those that the channels have: a private channel may hold no compiler."""
    wanted = [*_SHELL, *([*_UTILITIES, "pkg-config", *_compilers(request)] if compiled else [])]
    subdirs = channels.subdirs(request.channels, request.subdir)
    return tuple(sorted(spec for spec in wanted if any(spec.split()[0] in subdir.names for subdir in subdirs)))


def _compilers(request: Request) -> list[str]:
    if family(request.subdir) == "linux":
        return [f"gxx_{request.subdir}", f"sysroot_{request.subdir} <={request.system['glibc']}"]
    return [f"clangxx_{request.subdir}"]
