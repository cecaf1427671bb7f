"""The wheel tags that a locked Python accepts, whatever machine asks."""

from functools import lru_cache
from itertools import product

from packaging import tags

from envlock.base.versions import version_key
from envlock.lockfile.model import CondaFile
from envlock.lockfile.pypi_graph import machine
from envlock.project.model import Request
from envlock.project.platforms import family

_ALIASES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def accepted_tags(request: Request, python: CondaFile) -> dict[str, int]:
    """Each tag's rank; the lowest is the best."""
    system = request.system.get("glibc") or request.system.get("osx") or "0"
    major_and_minor = (*version_key(system), 0)[:2]
    return _ranks(request.subdir, major_and_minor, version_key(python.version)[:2], abi_of(python))


def abi_of(python: CondaFile) -> str:
    major, minor = version_key(python.version)[:2]
    if major == 2:
        return "cp27mu" if family(python.subdir) == "linux" else "cp27m"
    if minor < 8:
        return f"cp{major}{minor}m"
    if python.is_free_threaded:
        return f"cp{major}{minor}t"
    return f"cp{major}{minor}"


@lru_cache(maxsize=256)
def _ranks(subdir: str, system: tuple[int, int], python: tuple[int, ...], abi: str) -> dict[str, int]:
    platforms = _platforms(subdir, system)
    interpreter = f"cp{python[0]}{python[1]}"
    every = [*tags.cpython_tags(python, [abi], platforms), *tags.compatible_tags(python, interpreter, platforms)]
    return {str(tag): rank for rank, tag in enumerate(dict.fromkeys(every))}


def _platforms(subdir: str, system: tuple[int, int]) -> list[str]:
    processor = machine(subdir)
    if family(subdir) == "win":
        return ["win32" if subdir == "win-32" else f"win_{processor.lower()}"]
    if family(subdir) == "osx":
        return list(tags.mac_platforms(system, processor))
    return [f"{name}_{processor}" for name in _linuxes(processor, system[1])]


def _linuxes(processor: str, glibc_minor: int) -> list[str]:
    """The newest first. `packaging` lists these only for the machine that it runs on."""
    newest = min(glibc_minor, 999)
    oldest = 5 if processor in ("x86_64", "i686") else 17
    names = []
    for minor in reversed(range(oldest, newest + 1)):
        names.append(f"manylinux_2_{minor}")
        if minor in _ALIASES:
            names.append(_ALIASES[minor])
    return [*names, "linux"]


@lru_cache(maxsize=1 << 14)
def _tags_of(text: str) -> tuple[str, ...]:
    """Every tag in a compressed set. `packaging` refuses sets that old wheels have, such as py3.6-none-any."""
    # Ranking through its parse_wheel_filename also takes 5 µs a file against 1.3, and a search ranks thousands.
    choices = [part.split(".") for part in text.lower().split("-")]
    return tuple("-".join(tag) for tag in product(*choices))


def tag_text(filename: str) -> str:
    return "-".join(filename.removesuffix(".whl").split("-")[-3:])


def wheel_rank(filename: str, accepted: dict[str, int]) -> int | None:
    if filename.count("-") < 4:
        return None
    return min((accepted[tag] for tag in _tags_of(tag_text(filename)) if tag in accepted), default=None)
