"""Joining the resolver to the builds that it may need."""

from collections.abc import Collection
from contextlib import closing

from msgspec.structs import replace

from envlock.lockfile.model import Lock
from envlock.project.model import Place, Project
from envlock.resolve.impossible import Impossible
from envlock.resolve.locker import relock
from envlock.resolve.resolver import Resolver, Sources
from envlock.store.site import Site


def _sources(resolver: Resolver) -> Sources:
    from envlock.build.source_locks import SourceLocks  # Most locks hold no source package.

    return SourceLocks(resolver)


def resolver_for(site: Site, project: Project, update: Collection[str] = ()) -> closing[Resolver]:
    for url in project.secret_urls:
        site.client.credentials.learn_in(url)
    return closing(Resolver(site, project.root, _sources, update))


def changed_projects(site: Site, project: Project, lock: Lock, entering: bool = False) -> dict[Place, str]:
    if not lock.has_local_projects():
        return {}
    from envlock.build import source_locks

    with resolver_for(site, project) as resolver:
        return dict(source_locks.changed_projects(resolver, lock, project.requests(), entering))


def resolve(site: Site, project: Project, old: Lock, update: Collection[str] | None) -> Lock:
    if update is not None and not update:
        old = Lock()
    names = {name.lower() for name in update or ()}
    packages = names - ({name.lower() for name in project.sources} - old.names())
    with resolver_for(site, project, packages) as resolver:
        try:
            lock = relock(resolver, project.requests(), old, changed_projects(site, project, old))
        except Impossible as impossible:
            raise impossible.explained(project) from None
    if not project.sources:
        return Lock(lock.places)
    from envlock.sources.declared import pin_sources

    return Lock(lock.places, pin_sources(site, project, old, names))


def with_git_contents(site: Site, project: Project, lock: Lock) -> Lock:
    """Other tools pin a git dependency by commit alone. envlock also pins its content."""
    for place, pins in lock.places.items():
        if any(file.kind == "git" and not file.content for file in pins.pypi):
            from envlock.sources.git import remote_url, snapshot

            files = [
                replace(file, content=snapshot(site, remote_url(file.location, project.root), file.commit)[1])
                if file.kind == "git" and not file.content
                else file
                for file in pins.pypi
            ]
            lock.places[place] = replace(pins, pypi=tuple(files))
    return lock
