"""Having an environment in the store, as its lock says."""

from pathlib import Path

from envlock.env.faults import faults_of
from envlock.env.spec import EnvSpec
from envlock.store.site import Site


def realise(site: Site, spec: EnvSpec) -> Path:
    """The environment, checked file by file, and made or mended if need be."""
    site.store.hold([spec.name])
    prefix = site.store.path(spec.name)
    if faults_of(site, prefix):
        from envlock.env.make import make  # A second checkout needs none of its imports.

        make(site, spec)
    return prefix
