"""Picking the strongest sandbox that works on this machine."""

import threading
from collections.abc import Iterator
from pathlib import Path

from envlock import inputs, sandbox
from envlock.base import host, report
from envlock.base.errors import EnvlockError
from envlock.base.settings import settings_path
from envlock.context import Context
from envlock.inputs import machine
from envlock.install.spec import EnvSpec
from envlock.lockfile.read import parse_lock
from envlock.sandbox.bubblewrap import Bubblewrap
from envlock.sandbox.jail import Sandbox, Unconfined
from envlock.sandbox.landlock import Landlock
from envlock.store import records

_choosing = threading.RLock()
_chosen: dict[tuple[object, ...], Sandbox] = {}


def own_bubblewrap(subdir: str) -> EnvSpec | None:
    path = Path(sandbox.__file__).with_name("bubblewrap.lock")
    targets = parse_lock(path.read_text("utf-8"), path).targets.values()
    return next((EnvSpec(pins.conda, "/") for pins in targets if pins.request.subdir == subdir), None)


def choose_sandbox(context: Context, may_fetch: bool) -> Sandbox:
    wanted = context.settings.build.sandbox
    if wanted == "none":
        return Unconfined()
    key = (id(context), context.store.top, wanted, may_fetch)
    # Which sandbox works is no part of any key, so that unlike machines can share.
    with _choosing, inputs.Recording(apart=True):
        if key not in _chosen:
            found = next((each for each in _options(context, wanted, may_fetch) if each.works()), None)
            if found is None:
                lacking = "neither bubblewrap nor Landlock works" if wanted == "auto" else f"{wanted} does not work"
                hint = f'to go unconfined, set ENVLOCK_SANDBOX=none, or [build] sandbox = "none" in {settings_path()}'
                raise EnvlockError(f"cannot confine builds and link scripts: {lacking} here", hint)
            _chosen[key] = found
        return _chosen[key]


def _options(context: Context, wanted: str, may_fetch: bool) -> Iterator[Bubblewrap | Landlock]:
    from envlock.install.realise import realise

    if wanted in ("auto", "bubblewrap"):
        if program := machine.program("bwrap"):
            yield Bubblewrap(program)
        spec = own_bubblewrap(host.subdir())
        present = spec and records.is_whole(context.store.path(spec.name), look_for_edits=False)
        if spec and (present or may_fetch or wanted != "auto" or not Landlock().works()):
            try:
                context.build_environments.add(spec.name)
                yield Bubblewrap(str(realise(context, spec) / "bin/bwrap"))
            except EnvlockError as error:
                report.warn(f"cannot get bubblewrap: {error.message}")
    if wanted in ("auto", "landlock"):
        yield Landlock()
