"""Finding the strongest sandbox that works on this machine, and installing bubblewrap if need be."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envlock import inputs, sandbox
from envlock.base import host, report
from envlock.base.errors import EnvlockError
from envlock.base.settings import settings_path
from envlock.context import Context
from envlock.inputs import machine
from envlock.install.spec import EnvSpec, Realise
from envlock.lockfile.read import parse_lock
from envlock.sandbox.bubblewrap import Bubblewrap
from envlock.sandbox.jail import Sandbox, Unconfined
from envlock.sandbox.landlock import Landlock
from envlock.store import records


class _Search(NamedTuple):
    context_id: int
    store: Path
    wanted: str
    may_fetch: bool


_searching = threading.RLock()
_found: dict[_Search, Sandbox] = {}


def own_bubblewrap(subdir: str) -> EnvSpec | None:
    """The environment that holds envlock's pinned bubblewrap, if there is one for this platform."""
    path = Path(sandbox.__file__).with_name("bubblewrap.lock")
    lock = parse_lock(path.read_text("utf-8"), path)
    for pins in lock.targets.values():
        if pins.request.subdir == subdir:
            return EnvSpec(pins.conda, "/")
    return None


def strongest_sandbox(context: Context, may_fetch: bool, realise: Realise) -> Sandbox:
    """Without `may_fetch`, bubblewrap is downloaded only if nothing else would do."""
    wanted = context.settings.build.sandbox
    if wanted == "none":
        return Unconfined()
    search = _Search(id(context), context.store.top, wanted, may_fetch)
    # Which sandbox works is no part of any key, so that unlike machines can share.
    with _searching, inputs.Recording(apart=True):
        if search not in _found:
            _found[search] = _first_that_works(context, search, realise)
        return _found[search]


def _first_that_works(context: Context, search: _Search, realise: Realise) -> Sandbox:
    if search.wanted in ("auto", "bubblewrap"):
        for bubblewrap in _bubblewraps(context, search, realise):
            if bubblewrap.works():
                return bubblewrap
    if search.wanted in ("auto", "landlock") and Landlock().works():
        return Landlock()
    lacking = "neither bubblewrap nor Landlock works" if search.wanted == "auto" else f"{search.wanted} does not work"
    hint = f'to go unconfined, set ENVLOCK_SANDBOX=none, or [build] sandbox = "none" in {settings_path()}'
    raise EnvlockError(f"cannot confine builds and link scripts: {lacking} here", hint)


def _bubblewraps(context: Context, search: _Search, realise: Realise) -> Iterator[Bubblewrap]:
    """The host's, and then envlock's own."""
    if program := machine.program("bwrap"):
        yield Bubblewrap(program)
    spec = own_bubblewrap(host.subdir())
    if spec is None or not _is_worth_installing(context, search, spec):
        return
    context.build_environments.add(spec.name)
    try:
        prefix = realise(context, spec)
    except EnvlockError as error:
        report.warn(f"cannot get bubblewrap: {error.message}")
        return
    yield Bubblewrap(str(prefix / "bin/bwrap"))


def _is_worth_installing(context: Context, search: _Search, spec: EnvSpec) -> bool:
    is_present = records.is_whole(context.store.path(spec.name), look_for_edits=False)
    if is_present or search.may_fetch:
        return True
    landlock_would_do = search.wanted == "auto" and Landlock().works()
    return not landlock_would_do
