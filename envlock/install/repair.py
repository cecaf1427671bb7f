"""Mending what `store verify` finds."""

from contextlib import suppress

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.install.make import make
from envlock.install.spec import Built, EnvSpec
from envlock.store import records
from envlock.store.verify import find_damage


def repair(context: Context, damaged: list[str]) -> dict[str, list[str]]:
    """Remake damaged environments and drop other damaged objects. Gives what is still wrong."""
    store = context.store
    specs = {}
    for name in damaged:
        if name.startswith("envs/"):
            with suppress(records.Unreadable, msgspec.DecodeError):
                built = msgspec.json.decode(records.read_record(store.path(name)).details, type=Built)
                specs[name] = msgspec.json.decode(built.spec, type=EnvSpec)
        if name not in specs:
            store.discard(name)  # It is fetched or made again when it is next needed.
    for name, spec in specs.items():
        try:
            make(context, spec, replace=True)
        except EnvlockError as error:
            report.warn(f"cannot repair {name}: {error.message}")
    return find_damage(store, damaged)
