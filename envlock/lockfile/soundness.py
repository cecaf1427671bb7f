"""Whether pins meet their request and each other. A merge or an edit can break that unseen."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from rattler import BuildString, PackageRecord

from envlock.base.errors import EnvlockError
from envlock.lockfile.model import CondaFile, Pins, needed_by
from envlock.project.platforms import virtual_packages
from envlock.project.requirements.conda import spec_name, split_channel
from envlock.project.requirements.conda_matching import match_spec

if TYPE_CHECKING:
    from envlock.lockfile.pypi_graph import Edge


def faults(pins: Pins) -> Iterator[str]:
    yield from _conda_faults(pins)
    if pins.request.pypi or pins.pypi:
        from envlock.lockfile.pypi_soundness import pypi_faults  # A lock of conda alone is spared `packaging`.

        yield from pypi_faults(pins)


def _conda_faults(pins: Pins) -> Iterator[str]:
    request = pins.request
    files = {
        name: CondaFile(name, version, build, "", request.subdir, "")
        for name, version, build in virtual_packages(request.subdir, request.solved_system)
    }
    for file in pins.conda:
        first = files.setdefault(file.name, file)
        if first is not file:
            yield f"{file.name} is locked twice"
        if file.channel not in request.channels:
            yield f"{file.name} is from {file.channel}, which is not a listed channel"
    yield from _unmet("the manifest", request.requires, (*request.constraints, *request.optional), files)
    for file in pins.conda:
        yield from _unmet(file.name, file.depends, file.constrains, files)
    if not request.backend:  # A build also holds the packages of the environment that it is for.
        needed = {file.name for file in _needed_conda(pins)}
        yield from (f"nothing needs {file.name}" for file in pins.conda if file.name not in needed)


def _unmet(
    asker: str, required: Sequence[str], constraints: Sequence[str], files: dict[str, CondaFile]
) -> Iterator[str]:
    for spec in (*required, *constraints):
        found = files.get(spec_name(spec))
        if found is None:
            if spec in required:
                yield f"{asker} needs {spec}, which is not locked"
        elif not satisfies(found, spec):
            yield f"{asker} needs {spec}, and {found.name} is {found.version} {found.build}"


def _needed_conda(pins: Pins) -> tuple[CondaFile, ...]:
    request = pins.request
    suppliers = [file.location for file in pins.pypi if file.kind == "conda"] if request.under_test else []
    return needed_by((*request.requires, *request.optional, *suppliers), pins.conda)


def trimmed(pins: Pins) -> Pins:
    """Only the pins that the request leads to."""
    pypi = {edge.file for edge in pypi_edges(pins) if edge.file}
    return Pins(pins.request, _needed_conda(pins), tuple(sorted(pypi, key=lambda file: file.name)))


def pypi_edges(pins: Pins) -> Iterator["Edge"]:
    """`pypi_graph.edges`, for code that also serves locks of conda alone, which are spared `packaging`."""
    if pins.request.pypi:
        from envlock.lockfile.pypi_graph import edges

        yield from edges(pins)


@lru_cache(maxsize=1 << 16)
def satisfies(file: CondaFile, spec: str) -> bool:
    channel = split_channel(spec)[0]
    return match_spec(spec).matches(_record(file)) and channel in ("", file.channel)


@lru_cache(maxsize=1 << 14)
def _record(file: CondaFile) -> PackageRecord:
    try:
        return PackageRecord(
            file.name,
            file.version,
            BuildString.new_unchecked(file.build),
            file.build_number,
            file.subdir,
            arch="",
            platform="",
            sha256=bytes.fromhex(file.sha256) if file.sha256 else None,
            md5=bytes.fromhex(file.md5) if file.md5 else None,
        )
    except Exception as error:  # py-rattler's errors share no base class.
        raise EnvlockError(f"{file.key} is not a valid package: {error}") from None
