"""Getting all that a lock needs into the store, for use with no network."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from envlock.base import host, report, workers
from envlock.build.python.project import source_of
from envlock.context import Context
from envlock.fetch.trees import obtain_content
from envlock.install import conda_tree, wheel_tree
from envlock.install.probe_sandboxes import own_bubblewrap
from envlock.lockfile.model import CondaFile, Lock, PypiFile
from envlock.project.model import LockTarget
from envlock.project.roles import Role
from envlock.sources.declared import declared_source
from envlock.store.contents import tree_name
from envlock.store.store import ObjectKind
from envlock.workspace.gc_roots import keep
from envlock.workspace.workspace import Mode, Workspace

Fetch = Callable[[report.Advance], list[str]]


def targets_for(workspace: Workspace, subdir: str) -> list[LockTarget]:
    return [target for target, request in workspace.project.requests().items() if request.subdir == subdir]


def _package(context: Context, file: CondaFile | PypiFile, root: Path, advance: report.Advance) -> list[str]:
    if isinstance(file, CondaFile):
        return [ObjectKind.DOWNLOAD.named(conda_tree.fetch(context, file, root, advance).name)]
    if file.is_wheel:
        return [ObjectKind.DOWNLOAD.named(wheel_tree.fetch(context, file, root, advance).name)]
    return source_of(file, root).fetch(context) if file.is_source else []


def _source(workspace: Workspace, name: str, advance: report.Advance) -> list[str]:
    return declared_source(workspace.context, workspace.project, workspace.read_lock(), name).fetch(workspace.context)


def _crates(context: Context, content: str, target: LockTarget, advance: report.Advance) -> list[str]:
    if obtain_content(context, content):
        return [tree_name(content)]
    report.warn(f"the crates for {target} are left out, as neither the store nor a cache has them")
    return []


def crates_of(lock: Lock) -> dict[str, LockTarget]:
    """The content of each tree of crates, with a target that needs it."""
    return {pins.request.crates: target for target, pins in lock.targets.items() if pins.request.crates}


def packages_of(lock: Lock) -> Iterator[CondaFile | PypiFile]:
    """The lock's files, and bubblewrap's where something must be built."""
    for target, pins in lock.targets.items():
        yield from pins.files()
        sandbox = None if target.role is Role.USER else own_bubblewrap(pins.request.subdir)
        if sandbox:
            yield from sandbox.conda


def fetch_all(workspace: Workspace, targets: Iterable[LockTarget], sources: Iterable[str]) -> list[str]:
    """Gives the names of the store's objects."""
    context, project, lock = workspace.context, workspace.project, workspace.read_lock()
    needed = lock.only(targets)
    files = set(packages_of(needed))
    jobs: list[Fetch] = [partial(_package, context, file, project.root) for file in files]
    jobs += [partial(_source, workspace, name) for name in sources]
    jobs += [partial(_crates, context, content, target) for content, target in crates_of(needed).items()]
    context.store.lease()
    with report.listener().progress(f"fetching {len(jobs)} files", sum(file.size or 0 for file in files)) as advance:
        found = workers.in_threads(lambda job: job(advance), jobs, context.settings.network.connections)
    return sorted({name for names in found for name in names})


def fetch_project(workspace: Workspace, mode: Mode = "update") -> list[str]:
    workspace.ensure_lock(mode)
    project, context = workspace.project, workspace.context
    names = fetch_all(workspace, targets_for(workspace, host.subdir()), project.sources)
    keep(workspace, "fetch", names)
    # A patch that does not apply is better found now than on a machine with no network.
    for name, table in project.manifest.sources.items():
        if table.patches:
            with context.store.scratch() as folder:
                declared_source(context, project, workspace.read_lock(), name).copy_to(context, folder)
    return names
