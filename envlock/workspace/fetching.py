"""Getting all that a lock needs into the store, for use with no network."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from envlock.base import host, report, workers
from envlock.build.python_project import source_of
from envlock.env import conda_tree, wheel_tree
from envlock.env.sandboxes import own_bubblewrap
from envlock.lockfile.model import CondaFile, Lock, PypiFile
from envlock.project.model import Place
from envlock.sources.declared import declared_source
from envlock.store.site import Site
from envlock.workspace.keeping import keep
from envlock.workspace.workspace import Mode, Workspace

Fetch = Callable[[report.Advance], list[str]]


def places_for(workspace: Workspace, subdir: str) -> list[Place]:
    return [place for place, request in workspace.project.requests().items() if request.subdir == subdir]


def _package(site: Site, file: CondaFile | PypiFile, root: Path, advance: report.Advance) -> list[str]:
    if isinstance(file, CondaFile):
        return [f"downloads/{conda_tree.fetch(site, file, root, advance).name}"]
    if file.is_wheel:
        return [f"downloads/{wheel_tree.fetch(site, file, root, advance).name}"]
    return source_of(file, root).fetch(site) if file.is_source else []


def packages_of(lock: Lock) -> Iterator[CondaFile | PypiFile]:
    """The lock's files, and bubblewrap's where something must be built."""
    for place, pins in lock.places.items():
        yield from pins.files()
        if ":" in place.environment and (sandbox := own_bubblewrap(pins.request.subdir)):
            yield from sandbox.conda


def fetch_all(workspace: Workspace, places: Iterable[Place], sources: Iterable[str]) -> list[str]:
    """Gives the names of the store's objects."""
    site, project, lock = workspace.site, workspace.project, workspace.read_lock()
    files = set(packages_of(lock.only(places)))
    jobs: list[Fetch] = [partial(_package, site, file, project.root) for file in files]
    jobs += [lambda advance, name=name: declared_source(site, project, lock, name).fetch(site) for name in sources]
    site.store.lease()
    with report.listener().progress(f"fetching {len(jobs)} files", sum(file.size or 0 for file in files)) as advance:
        found = workers.in_threads(lambda job: job(advance), jobs, site.settings.network.connections)
    return sorted({name for names in found for name in names})


def fetch(workspace: Workspace, mode: Mode = "update") -> list[str]:
    workspace.ensure_lock(mode)
    project, site = workspace.project, workspace.site
    names = fetch_all(workspace, places_for(workspace, host.subdir()), project.sources)
    keep(workspace, "fetch", names)
    # A patch that does not apply is better found now than on a machine with no network.
    for name, table in project.manifest.sources.items():
        if table.patches:
            with site.store.scratch() as folder:
                declared_source(site, project, workspace.read_lock(), name).copy_to(site, folder)
    return names
