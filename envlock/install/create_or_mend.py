"""Making an environment in the store, or putting right one that is there."""

import os
from pathlib import Path

from envlock.base import report, workers
from envlock.base.errors import some
from envlock.context import Context
from envlock.install.check import State, Verdict, check
from envlock.install.mend_environment import mend
from envlock.install.seal import seal_folders, seal_top
from envlock.install.spec import EnvSpec, Realise
from envlock.install.stage import Staged, stage
from envlock.store import records
from envlock.store.store import Store

_WORTH_PROCESSES = 5 << 20  # Bytes of packages.


def make(context: Context, spec: EnvSpec, realise: Realise, replace: bool = False) -> None:
    """Make or mend the environment unless another process does so first. `replace` makes it anew in any case."""
    store = context.store
    prefix = store.path(spec.name)
    if _is_large(spec):
        workers.start_processes()
    with store.lock(spec.name):
        verdict = Verdict(State.ABSENT) if replace else check(context, prefix)
        if verdict.state is State.READY:
            return
        if verdict.state is State.EDITED:
            report.warn(f"{prefix} differs from the lock, and is made again: {some(map(str, verdict.edits), 3)}")
        was_there = os.path.lexists(prefix)
        with store.scratch() as folder:
            staged = stage(context, spec, folder, realise)
            if verdict.state is State.ABSENT:
                _publish(store, staged, spec.name, discard_old=was_there)
            else:
                _mend_in_place(prefix, staged)
            seal_top(prefix)
    # An environment that is seen at another path is a build's, and not one that the user asked for.
    if verdict.state is State.ABSENT and not spec.seen_at:
        for notice in staged.built.notices:
            report.warn(notice)


def _is_large(spec: EnvSpec) -> bool:
    """A package of unknown size counts as large."""
    return sum(file.size or _WORTH_PROCESSES for file in spec.conda) >= _WORTH_PROCESSES


def _publish(store: Store, staged: Staged, name: str, discard_old: bool) -> None:
    seal_folders(staged.top, staged.folders, staged.built.python)
    if discard_old:
        store.discard(name)
    store.publish(staged.top, name)


def _mend_in_place(prefix: Path, staged: Staged) -> None:
    mend(prefix, staged.top, records.read_listing(staged.top), staged.folders)
    seal_folders(prefix, staged.folders, staged.built.python)
    records.adopt_record(prefix, staged.top)
