"""Why a package is locked, and why at that version."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from rattler import Version

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import allows, edges, version_of
from envlock.lockfile.soundness import satisfies
from envlock.project.model import LockTarget
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.conda.solver import CondaSolver, python_of
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.files import offer_version
from envlock.resolve.resolver import Resolver

File = CondaFile | PypiFile


class Edge(NamedTuple):
    asker: File | None
    text: str
    target: File
    is_pypi: bool
    only_bounds: bool = False


class Why(msgspec.Struct):
    name: str
    version: str
    kind: str
    chains: list[str]
    newest: str | None
    held_back_by: list[str]


def explain_pin(resolver: Resolver, target: LockTarget, pins: Pins, name: str, elsewhere: str = "") -> list[Why]:
    graph = list(_edges(pins))
    supplied = {file.location for file in pins.pypi if file.kind == "conda" and file.name == project_name(name)}
    files: list[File] = [file for file in pins.conda if file.name == name.lower() or file.name in supplied]
    files += [file for file in pins.pypi if file.name == project_name(name) and file.kind != "conda"]
    if not files:
        known = [file.name for file in pins.files()]
        raise EnvlockError(f"{name} is not in {target}", elsewhere or did_you_mean(name, known, "see `envlock list`"))
    routes = _routes(graph)
    answers = []
    for file in files:
        incoming = [edge for edge in graph if edge.target == file and edge.asker in routes]
        chains = [" -> ".join([*routes[edge.asker], _step(edge)]) for edge in incoming if not edge.only_bounds]
        newest, reasons = None, ["the newest version is unknown: its channel or index could not be asked"]
        with suppress(EnvlockError):
            newest, reasons = _held_back(resolver, target, pins, file, incoming)
        kind = "conda" if isinstance(file, CondaFile) else "pypi"
        answers.append(
            Why(file.name, file.version, kind, sorted(set(chains), key=lambda c: (c.count(" -> "), c)), newest, reasons)
        )
    return answers


def _edges(pins: Pins) -> Iterator[Edge]:
    conda = {file.name: file for file in pins.conda}
    askers: list[tuple[File | None, tuple[str, ...], tuple[str, ...]]] = [
        (None, pins.request.requires, pins.request.constraints)
    ]
    for asker, needs, bounds in [*askers, *((file, file.depends, file.constrains) for file in pins.conda)]:
        for spec in (*needs, *bounds):
            if target := conda.get(spec_name(spec)):
                yield Edge(asker, spec, target, False, spec not in needs)

    def node(file: PypiFile) -> File:
        return conda.get(file.location, file) if file.kind == "conda" else file

    for parent, wanted, found in edges(pins):
        if found:
            yield Edge(node(parent) if parent else None, str(wanted).partition(";")[0].strip(), node(found), True)


def _step(edge: Edge) -> str:
    side = "PyPI" if edge.is_pypi else "conda"
    if edge.asker is None:
        return f"the manifest {'allows only' if edge.only_bounds else 'asks for'} {edge.text} ({side})"
    return (
        f"{edge.asker.name} {edge.asker.version} {'allows only' if edge.only_bounds else 'needs'} {edge.text} ({side})"
    )


def _routes(graph: list[Edge]) -> dict[File | None, list[str]]:
    """A shortest way from the manifest to each package."""
    outgoing: dict[File | None, list[Edge]] = {}
    for edge in graph:
        outgoing.setdefault(edge.asker, []).append(edge)
    routes: dict[File | None, list[str]] = {None: []}
    waiting: list[File | None] = [None]
    for asker in waiting:
        for edge in outgoing.get(asker, ()):
            if edge.target not in routes and not edge.only_bounds:
                routes[edge.target] = [*routes[asker], _step(edge)]
                waiting.append(edge.target)
    return routes


def newest_of(resolver: Resolver, pins: Pins, file: File) -> File | None:
    """The newest release, if it is newer than the pin."""
    if isinstance(file, CondaFile):
        anywhere = msgspec.structs.replace(pins.request, axes={})  # A CPU build counts, so that the gap is explained.
        offered = CondaSolver(resolver.channels, anywhere).offered(
            file.name, python_of(pins.request.requires) if file.name != "python" else ""
        )
        best = max(offered, key=lambda other: (Version(other.version), other.build_number), default=file)
        return best if Version(best.version) > Version(file.version) else None
    offers = resolver.catalog.offers(file.name, pins.request.pypi_rules) if file.kind in ("index", "links") else []
    for offer in offers:
        if not offer_version(offer).is_prerelease and not all(link.yanked for link in offer.release.links()):
            newer = offer_version(offer) > (version_of(file.version) or offer_version(offer))
            return msgspec.structs.replace(file, version=offer.release.version) if newer else None
    return None


def _held_back(
    resolver: Resolver, target: LockTarget, pins: Pins, file: File, incoming: list[Edge]
) -> tuple[str, list[str]]:
    best = newest_of(resolver, pins, file)
    if best is None:
        return file.version, []

    def permits(edge: Edge) -> bool:
        if edge.only_bounds and edge.asker:
            return True  # Often the package's own other half, which would move with it.
        if edge.is_pypi or not isinstance(best, CondaFile):
            return allows(requirement(edge.text), best.version)
        return satisfies(best, " ".join(edge.text.split()[:2]))

    if reasons := list(dict.fromkeys(_step(edge) for edge in incoming if not permits(edge))):
        return best.version, reasons
    request = pins.request
    if isinstance(best, CondaFile):
        request = msgspec.structs.replace(request, requires=(*request.requires, f"{best.name} =={best.version}"))
    else:
        request = msgspec.structs.replace(request, pypi=(*request.pypi, f"{best.name}=={best.version}"))
    try:
        resolver.pins(target, request, [pins])
    except Conflict as conflict:
        return best.version, [
            line.strip()
            for line in conflict.message.replace(
                "the manifest asks for " + f"{best.name}=={best.version}", f"{best.name} {best.version}"
            ).splitlines()
        ]
    return best.version, [f"only the lock; run `envlock lock --update {file.name}`"]
