"""Whether a lock still answers its manifest, and if not, why."""

from collections.abc import Iterator
from typing import Any

import msgspec

from envlock.base.errors import some
from envlock.lockfile.model import Lock, Pins, build_target
from envlock.lockfile.soundness import faults
from envlock.project.builds.source_pins import SourcePin, source_label
from envlock.project.model import LockTarget, Request

_MANIFEST_KEYS = {"requires": "dependencies", "pypi": "pypi-dependencies"}


def stale_targets(requests: dict[LockTarget, Request], lock: Lock) -> dict[LockTarget, str]:
    reasons = {}
    for target, request in requests.items():
        if reason := _why_stale(lock, target, request):
            reasons[target] = reason
    for target in lock.targets.keys() - lock.only(requests).targets.keys():
        reasons[target] = "it is no longer in the manifest"
    return dict(sorted(reasons.items()))


def stale_sources(asked: dict[str, SourcePin], lock: Lock) -> dict[str, str]:
    pinned = {name for name, pin in lock.sources.items() if name in asked and pin.answers(asked[name])}
    stale = {*asked, *lock.sources} - pinned
    return {source_label(name): "it differs from the manifest" for name in sorted(stale)}


def _why_stale(lock: Lock, target: LockTarget, request: Request) -> str:
    pins = lock.targets.get(target)
    if pins is None:
        return "it is not in the lock"
    if changes := "; ".join(_changes(pins.request, request)):
        return changes
    return next(_faults(lock, target), "")


def _faults(lock: Lock, target: LockTarget) -> Iterator[str]:
    """The faults of its own pins, then of the environments that build its source packages."""
    pins = lock.targets[target]
    yield from faults(pins)
    for file in pins.to_build():
        builder = build_target(target, file.name)
        if builder not in lock.targets or not _has_same_libraries(lock.targets[builder], pins):
            yield f"{file.name} has no build environment that matches"
            continue
        for fault in _faults(lock, builder):
            yield f"to build {file.name}, {fault}"


def _has_same_libraries(build: Pins, cell: Pins) -> bool:
    libraries = {file for file in cell.conda if not file.is_python_library}
    return libraries <= set(build.conda)


def _changes(locked: Request, asked: Request) -> Iterator[str]:
    if locked == asked:
        return
    for field in msgspec.structs.fields(Request):
        old = getattr(locked, field.name)
        new = getattr(asked, field.name)
        if old == new:
            continue
        if isinstance(old, msgspec.Struct | dict | tuple):
            key = _MANIFEST_KEYS.get(field.name, field.encode_name)
            yield f"`{key}` {_list_change(_entries(old), _entries(new))}"
        else:
            yield f"{field.encode_name} changed from {old or 'nothing'} to {new or 'nothing'}"


def _entries(field: Any) -> tuple[str, ...]:
    """A list's items, or a line for each of a table's keys."""
    if isinstance(field, msgspec.Struct):
        field = msgspec.to_builtins(field)
    if isinstance(field, dict):
        return tuple(f"{key} {value}" for key, value in field.items())
    return tuple(field)


def _list_change(old: tuple[str, ...], new: tuple[str, ...]) -> str:
    added = [item for item in new if item not in old]
    removed = [item for item in old if item not in new]
    if added and removed:
        return f"now has {some(added)} in place of {some(removed)}"
    if added:
        return f"now has {some(added)}"
    if removed:
        return f"no longer has {some(removed)}"
    return "changed order"
