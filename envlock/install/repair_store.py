"""Mending what `store verify` finds."""

from pathlib import Path

import msgspec

from envlock.base import report
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.install.create_or_mend import make
from envlock.install.realise import realise
from envlock.install.spec import EnvSpec, read_built
from envlock.store import records
from envlock.store.store import ObjectKind
from envlock.store.verify import find_damage


def repair(context: Context, damaged: list[str]) -> dict[str, list[str]]:
    """Remake damaged environments and drop other damaged objects. Gives what is still wrong."""
    store = context.store
    specs = {}
    for name in damaged:
        spec = _recorded_spec(store.path(name)) if ObjectKind.ENVIRONMENT.includes(name) else None
        if spec:
            specs[name] = spec
        else:
            store.discard(name)  # It is fetched or made again when it is next needed.
    for name, spec in specs.items():
        try:
            make(context, spec, realise, replace=True)
        except EnvlockError as error:
            report.warn(f"cannot repair {name}: {error.message}")
    return find_damage(store, damaged)


def _recorded_spec(prefix: Path) -> EnvSpec | None:
    try:
        return msgspec.json.decode(read_built(prefix).spec, type=EnvSpec)
    except (records.Unreadable, msgspec.DecodeError):
        return None
