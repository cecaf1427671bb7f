"""Why a package is locked, and why at that version."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from rattler import Version

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import allows, edges, version_of, without_marker
from envlock.lockfile.soundness import satisfies
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.conda import spec_name
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.resolve.conda.solver import CondaSolver, python_of
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.files import offer_version
from envlock.resolve.resolver import Resolver

File = CondaFile | PypiFile
Routes = dict[File | None, list[str]]  # For each package, the steps that lead to it. None is the manifest.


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
    graph = [*_conda_edges(pins), *_pypi_edges(pins)]
    files = _files_named(pins, name)
    if not files:
        known = [file.name for file in pins.files()]
        raise EnvlockError(f"{name} is not in {target}", elsewhere or did_you_mean(name, known, "see `envlock list`"))
    routes = _routes(graph)
    answers = []
    for file in files:
        incoming = [edge for edge in graph if edge.target == file and edge.asker in routes]
        try:
            newest, reasons = _held_back(resolver, target, pins, file, incoming)
        except EnvlockError:
            newest = None
            reasons = ["the newest version is unknown: its channel or index could not be asked"]
        kind = "conda" if isinstance(file, CondaFile) else "pypi"
        answers.append(Why(file.name, file.version, kind, _chains(routes, incoming), newest, reasons))
    return answers


def _files_named(pins: Pins, name: str) -> list[File]:
    """The conda package of that name or that supplies that project, and the project's own file."""
    projects = [file for file in pins.pypi if file.name == project_name(name)]
    conda_names = {name.lower(), *(file.location for file in projects if file.kind == "conda")}
    files: list[File] = [file for file in pins.conda if file.name in conda_names]
    files += [file for file in projects if file.kind != "conda"]
    return files


def _conda_edges(pins: Pins) -> Iterator[Edge]:
    conda = {file.name: file for file in pins.conda}

    def edges_from(asker: File | None, needs: tuple[str, ...], bounds: tuple[str, ...]) -> Iterator[Edge]:
        for spec in (*needs, *bounds):
            if target := conda.get(spec_name(spec)):
                yield Edge(asker, spec, target, is_pypi=False, only_bounds=spec not in needs)

    yield from edges_from(None, pins.request.requires, pins.request.constraints)
    for file in pins.conda:
        yield from edges_from(file, file.depends, file.constrains)


def _pypi_edges(pins: Pins) -> Iterator[Edge]:
    """A project that conda supplies shows as its conda package."""
    conda = {file.name: file for file in pins.conda}

    def node(file: PypiFile) -> File:
        return conda.get(file.location, file) if file.kind == "conda" else file

    for parent, wanted, found in edges(pins):
        if found:
            asker = node(parent) if parent else None
            yield Edge(asker, without_marker(wanted), node(found), is_pypi=True)


def _step(edge: Edge) -> str:
    asker = f"{edge.asker.name} {edge.asker.version}" if edge.asker else "the manifest"
    if edge.only_bounds:
        verb = "allows only"
    elif edge.asker:
        verb = "needs"
    else:
        verb = "asks for"
    side = "PyPI" if edge.is_pypi else "conda"
    return f"{asker} {verb} {edge.text} ({side})"


def _chains(routes: Routes, incoming: list[Edge]) -> list[str]:
    """The shortest first."""
    chains = {" -> ".join([*routes[edge.asker], _step(edge)]) for edge in incoming if not edge.only_bounds}
    return sorted(chains, key=lambda chain: (chain.count(" -> "), chain))


def _routes(graph: list[Edge]) -> Routes:
    """A shortest way from the manifest to each package."""
    outgoing: dict[File | None, list[Edge]] = {}
    for edge in graph:
        outgoing.setdefault(edge.asker, []).append(edge)
    routes: Routes = {None: []}
    waiting: list[File | None] = [None]
    for asker in waiting:
        for edge in outgoing.get(asker, ()):
            if edge.target not in routes and not edge.only_bounds:
                routes[edge.target] = [*routes[asker], _step(edge)]
                waiting.append(edge.target)
    return routes


def _newer_conda(resolver: Resolver, pins: Pins, file: CondaFile) -> CondaFile | None:
    """The newest release, if it is newer than the pin."""
    anywhere = msgspec.structs.replace(pins.request, axes={})  # A CPU build counts, so that the gap is explained.
    python = "" if file.name == "python" else python_of(pins.request.requires)
    offered = CondaSolver(resolver.channels, anywhere).offered(file.name, python)
    best = max(offered, key=lambda other: (Version(other.version), other.build_number), default=file)
    return best if Version(best.version) > Version(file.version) else None


def _newer_pypi(resolver: Resolver, pins: Pins, file: PypiFile) -> PypiFile | None:
    """The newest final release that is not yanked, if it is newer than the pin."""
    if not file.is_from_index:
        return None
    pinned = version_of(file.version)
    for offer in resolver.catalog.offers(file.name, pins.request.pypi_rules):
        version = offer_version(offer)
        if version.is_prerelease or all(link.yanked for link in offer.release.links()):
            continue
        if pinned is None or version <= pinned:
            return None
        return msgspec.structs.replace(file, version=offer.release.version)
    return None


def _held_back(
    resolver: Resolver, target: LockTarget, pins: Pins, file: File, incoming: list[Edge]
) -> tuple[str | None, list[str]]:
    """The newest version, and what keeps the pin from it."""
    best = _newer_conda(resolver, pins, file) if isinstance(file, CondaFile) else _newer_pypi(resolver, pins, file)
    if best is None:
        return file.version, []
    forbidding = [_step(edge) for edge in incoming if not _permits(edge, best)]
    if forbidding:
        return best.version, list(dict.fromkeys(forbidding))
    try:
        resolver.pins(target, _requiring(pins.request, best), [pins])
    except Conflict as conflict:
        # The trial's requirement is not the manifest's.
        trial = f"the manifest asks for {best.name}=={best.version}"
        message = conflict.message.replace(trial, f"{best.name} {best.version}")
        return best.version, [line.strip() for line in message.splitlines()]
    return best.version, [f"only the lock; run `envlock lock --update {file.name}`"]


def _permits(edge: Edge, file: File) -> bool:
    if edge.only_bounds and edge.asker:
        return True  # Often the package's own other half, which would move with it.
    if edge.is_pypi or not isinstance(file, CondaFile):
        return allows(requirement(edge.text), file.version)
    name_and_version = " ".join(edge.text.split()[:2])
    return satisfies(file, name_and_version)


def _requiring(request: Request, file: File) -> Request:
    if isinstance(file, CondaFile):
        return msgspec.structs.replace(request, requires=(*request.requires, f"{file.name} =={file.version}"))
    return msgspec.structs.replace(request, pypi=(*request.pypi, f"{file.name}=={file.version}"))
