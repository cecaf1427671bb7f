"""Joining the resolver to the builds that it may need."""

from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from envlock import inputs
from envlock.context import Context
from envlock.lockfile.merge import both_sides
from envlock.lockfile.model import Lock
from envlock.project.builds.source_pins import SourcePin
from envlock.project.model import LockTarget, Project
from envlock.resolve.conflict_report import Impossible
from envlock.resolve.relock import relock
from envlock.resolve.resolver import Resolver

if TYPE_CHECKING:
    from envlock.build.python.source_locks import SourceLocks


def _source_locks(project: Project, sources: dict[str, SourcePin], resolver: Resolver) -> "SourceLocks":
    from envlock.build.python.source_locks import SourceLocks  # Most locks hold no source package.

    return SourceLocks(resolver, project, sources)


def resolver_for(
    context: Context, project: Project, update: Collection[str] = (), sources: dict[str, SourcePin] | None = None
) -> closing[Resolver]:
    """`sources` are the pins of the manifest's [sources], which a backend may need."""
    for url in project.secret_urls:
        context.client.credentials.learn_in(url)
    return closing(Resolver(context, project.root, partial(_source_locks, project, sources or {}), update))


def changed_projects(context: Context, project: Project, lock: Lock, entering: bool = False) -> dict[LockTarget, str]:
    """The targets that hold a project of the user's whose needs are no longer those that were locked, and why."""
    if not lock.has_local_projects():
        return {}
    requests = project.requests()
    reasons = {}
    with resolver_for(context, project, sources=lock.sources) as resolver:
        sources = _source_locks(project, lock.sources, resolver)
        for target, pins in lock.targets.items():
            projects = [file for file in pins.pypi if file.is_local]
            if not projects or target not in requests:
                continue
            if requests[target] != pins.request:  # Its projects may be gone, so they are not read.
                reasons[target] = "its request changed"
                continue
            for file in projects:
                if reason := sources.why_changed(file, target, lock, entering):
                    reasons[target] = reason
    return reasons


def resolve(context: Context, project: Project, old: Lock, update: Collection[str] | None) -> Lock:
    if update is not None and not update:
        old = Lock()
    names = {name.lower() for name in update or ()}
    packages = names - ({name.lower() for name in project.sources} - old.names())
    sources = {}
    if project.sources:
        from envlock.sources.declared import pin_sources  # For git and downloads.

        sources = pin_sources(context, project, old, names)
    with resolver_for(context, project, packages, sources) as resolver:
        try:
            changed = changed_projects(context, project, Lock(old.targets, sources))
            return Lock(relock(resolver, project.requests(), old, changed).targets, sources)
        except Impossible as impossible:
            raise impossible.explained(project) from None


def starting_lock(context: Context, project: Project, conflicted_text: str | None) -> Lock:
    """The pins to keep, where there is no lock that can be read."""
    if conflicted_text is not None:
        return both_sides(conflicted_text, project.lock_path)
    if project.is_pixis and inputs.exists(project.root / "pixi.lock"):
        from envlock.workspace.foreign_locks import pins_of_pixi_lock  # For PyYAML.

        return pins_of_pixi_lock(context, project)
    return Lock()
