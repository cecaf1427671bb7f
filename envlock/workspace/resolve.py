"""Joining the resolver to the builds that it may need."""

from collections.abc import Collection
from contextlib import closing

from msgspec.structs import replace

from envlock.context import Context
from envlock.lockfile.model import Lock
from envlock.project.model import LockTarget, Project
from envlock.resolve.conflict_report import Impossible
from envlock.resolve.relock import relock
from envlock.resolve.resolver import Resolver, Sources


def _sources(resolver: Resolver) -> Sources:
    from envlock.build.python.source_locks import SourceLocks  # Most locks hold no source package.

    return SourceLocks(resolver)


def resolver_for(context: Context, project: Project, update: Collection[str] = ()) -> closing[Resolver]:
    for url in project.secret_urls:
        context.client.credentials.learn_in(url)
    return closing(Resolver(context, project.root, _sources, update))


def changed_projects(context: Context, project: Project, lock: Lock, entering: bool = False) -> dict[LockTarget, str]:
    if not lock.has_local_projects():
        return {}
    from envlock.build.python import source_locks

    with resolver_for(context, project) as resolver:
        return dict(source_locks.changed_projects(resolver, lock, project.requests(), entering))


def resolve(context: Context, project: Project, old: Lock, update: Collection[str] | None) -> Lock:
    if update is not None and not update:
        old = Lock()
    names = {name.lower() for name in update or ()}
    packages = names - ({name.lower() for name in project.sources} - old.names())
    with resolver_for(context, project, packages) as resolver:
        try:
            lock = relock(resolver, project.requests(), old, changed_projects(context, project, old))
        except Impossible as impossible:
            raise impossible.explained(project) from None
    if not project.sources:
        return Lock(lock.targets)
    from envlock.sources.declared import pin_sources

    return Lock(lock.targets, pin_sources(context, project, old, names))


def with_git_contents(context: Context, project: Project, lock: Lock) -> Lock:
    """Other tools pin a git dependency by commit alone. envlock also pins its content."""
    for target, pins in lock.targets.items():
        if any(file.kind == "git" and not file.content for file in pins.pypi):
            from envlock.sources.git import remote_url, snapshot

            files = [
                replace(file, content=snapshot(context, remote_url(file.location, project.root), file.commit)[1])
                if file.kind == "git" and not file.content
                else file
                for file in pins.pypi
            ]
            lock.targets[target] = replace(pins, pypi=tuple(files))
    return lock
