"""Giving a package one version across cells, where that costs no cell a direct dependency's version."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from envlock.base import host, workers
from envlock.lockfile.model import Pins
from envlock.project.model import LockTarget
from envlock.resolve.conda.align import align_conda, contested_conda
from envlock.resolve.resolver import Resolver

Cells = dict[LockTarget, Pins]


def align_versions(resolver: Resolver, cells: Cells, unpinned: dict[LockTarget, set[str]]) -> Cells:
    """`unpinned` names each solved cell's packages that no earlier pin holds. Only those move."""
    aligned: Cells = {}
    for subdir in sorted({cells[target].request.subdir for target in unpinned}):
        own = {target: pins for target, pins in cells.items() if pins.request.subdir == subdir}
        aligned |= _align_subdir(resolver, own, unpinned)
    return aligned


def _align_subdir(resolver: Resolver, cells: Cells, unpinned: dict[LockTarget, set[str]]) -> Cells:
    conda = contested_conda(cells, unpinned)
    align_pypi = _pypi_aligner(resolver, cells, unpinned)

    def align(target: LockTarget) -> Pins:
        pins = align_conda(resolver.channels, cells[target], conda, unpinned[target])
        if align_pypi and pins.pypi:
            return align_pypi(target, pins)
        return pins

    targets = [target for target in unpinned if target in cells]
    return dict(zip(targets, workers.in_threads(align, targets, min(host.cores(), 8)), strict=True))


def _pypi_aligner(
    resolver: Resolver, cells: Cells, unpinned: dict[LockTarget, set[str]]
) -> Callable[[LockTarget, Pins], Pins] | None:
    if not _disagree_on_pypi(cells.values()):
        return None
    from envlock.resolve.pypi.align import align_pypi, contested_pypi  # Other locks are spared `packaging`.

    contested = contested_pypi(cells, unpinned)
    return lambda target, pins: align_pypi(resolver.catalog, pins, contested, unpinned[target])


def _disagree_on_pypi(cells: Iterable[Pins]) -> bool:
    versions = defaultdict(set)
    for pins in cells:
        for file in pins.pypi:
            if file.kind == "index":
                versions[file.name].add(file.version)
    return any(len(each) > 1 for each in versions.values())
