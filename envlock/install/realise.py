"""Having an environment in the store, as its lock says."""

from pathlib import Path

from envlock.context import Context
from envlock.install.check import State, check
from envlock.install.seal import seal_top
from envlock.install.spec import EnvSpec


def realise(context: Context, spec: EnvSpec) -> Path:
    """The environment, checked file by file, and made or mended if need be."""
    context.store.hold([spec.name])
    prefix = context.store.path(spec.name)
    if check(context, prefix).state is not State.READY:
        from envlock.install.create_or_mend import make  # A second checkout needs none of its imports.

        make(context, spec, realise)
    seal_top(prefix)
    return prefix
