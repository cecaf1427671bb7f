"""Whether a lock still answers its manifest, and if not, why."""

from collections.abc import Iterator

import msgspec

from envlock.base.errors import some
from envlock.lockfile.model import Lock, Pins, build_place
from envlock.lockfile.soundness import faults
from envlock.project.model import Place, Request
from envlock.project.source_requests import SourcePin


def stale_places(requests: dict[Place, Request], lock: Lock) -> dict[Place, str]:
    reasons = {}
    for place, request in requests.items():
        pins = lock.places.get(place)
        if pins is None:
            reasons[place] = "it is not in the lock"
        elif reason := "; ".join(_changes(pins, request)) or next(_faults(lock, place), ""):
            reasons[place] = reason
    for place in lock.places.keys() - lock.only(requests).places.keys():
        reasons[place] = "it is no longer in the manifest"
    return dict(sorted(reasons.items()))


def stale_sources(asked: dict[str, SourcePin], lock: Lock) -> dict[Place, str]:
    pinned = {name for name, pin in lock.sources.items() if name in asked and pin.answers(asked[name])}
    return {Place(name, "source"): "it differs from the manifest" for name in sorted({*asked, *lock.sources} - pinned)}


def _faults(lock: Lock, place: Place) -> Iterator[str]:
    pins = lock.places[place]
    yield from faults(pins)
    for file in pins.pypi:
        if file.is_source:
            build = lock.places.get(build_place(place, file.name))
            if build is None or not {f for f in pins.conda if not f.is_python_library} <= set(build.conda):
                yield f"{file.name} has no build environment that matches"
            else:
                yield from (f"to build {file.name}, {fault}" for fault in _faults(lock, build_place(place, file.name)))


def _changes(pins: Pins, request: Request) -> Iterator[str]:
    for field in msgspec.structs.fields(Request) if pins.request != request else ():
        old, new = getattr(pins.request, field.name), getattr(request, field.name)
        if old == new:
            continue
        if isinstance(old, msgspec.Struct):
            old, new = msgspec.to_builtins(old), msgspec.to_builtins(new)
        if isinstance(old, dict):
            old, new = (tuple(f"{key} {value}" for key, value in table.items()) for table in (old, new))
        if not isinstance(old, tuple):
            yield f"{field.encode_name} changed from {old or 'nothing'} to {new or 'nothing'}"
            continue
        added, removed = [item for item in new if item not in old], [item for item in old if item not in new]
        change = f"now has {some(added)}" if added else f"no longer has {some(removed)}" if removed else "changed order"
        key = {"requires": "dependencies", "pypi": "pypi-dependencies"}.get(field.name, field.encode_name)
        yield f"`{key}` {change}" + f" in place of {some(removed)}" * bool(added and removed)


def describe(reasons: dict[Place, str]) -> str:
    """One line for each cause."""
    causes: dict[str, list[str]] = {}
    for place, reason in reasons.items():
        causes.setdefault(reason, []).append(str(place))
    return "\n".join(f"  {some(places, 3)}: {reason}" for reason, places in causes.items())
