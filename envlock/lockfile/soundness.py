"""Whether pins meet their request and each other. A merge or an edit can break that unseen."""

from collections.abc import Iterator
from functools import lru_cache

from rattler import BuildString, PackageRecord

from envlock.base.errors import EnvlockError
from envlock.lockfile.model import CondaFile, Pins, needed_by
from envlock.project.platforms import virtual_packages
from envlock.project.requirements.conda import spec_name, split_channel
from envlock.project.requirements.conda_matching import match_spec


def faults(pins: Pins) -> Iterator[str]:
    request = pins.request
    files = {
        name: CondaFile(name, version, build, "", request.subdir, "")
        for name, version, build in virtual_packages(request.subdir, request.system)
    }
    for file in pins.conda:
        if files.setdefault(file.name, file) is not file:
            yield f"{file.name} is locked twice"
        if file.channel not in request.channels:
            yield f"{file.name} is from {file.channel}, which is not a listed channel"
    askers = [("the manifest", request.requires, (*request.constraints, *request.optional))]
    askers += [(file.name, file.depends, file.constrains) for file in pins.conda]
    for asker, required, constrained in askers:
        for spec in (*required, *constrained):
            if found := files.get(spec_name(spec)):
                if not satisfies(found, spec):
                    yield f"{asker} needs {spec}, and {found.name} is {found.version} {found.build}"
            elif spec in required:
                yield f"{asker} needs {spec}, which is not locked"
    needed = {file.name for file in needed_by((*request.requires, *request.optional), pins.conda)}
    if not request.backend:  # A build also holds the packages of the environment that it is for.
        yield from (f"nothing needs {file.name}" for file in pins.conda if file.name not in needed)
    if request.pypi or pins.pypi:
        from envlock.lockfile.pypi_soundness import pypi_faults

        yield from pypi_faults(pins)


def trimmed(pins: Pins) -> Pins:
    """Only the pins that the request leads to."""
    conda = needed_by((*pins.request.requires, *pins.request.optional), pins.conda)
    if not pins.request.pypi:
        return Pins(pins.request, conda)
    from envlock.lockfile.pypi_soundness import needed_pypi

    return Pins(pins.request, conda, needed_pypi(pins))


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
