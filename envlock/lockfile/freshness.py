"""Whether a lock still answers its manifest, and if not, why."""

from collections.abc import Iterator

import msgspec

from envlock.base.errors import some
from envlock.lockfile.model import Lock, Pins, build_target
from envlock.lockfile.soundness import faults
from envlock.project.builds.source_pins import SourcePin, source_label
from envlock.project.model import LockTarget, Request


def stale_targets(requests: dict[LockTarget, Request], lock: Lock) -> dict[LockTarget, str]:
    reasons = {}
    for target, request in requests.items():
        pins = lock.targets.get(target)
        if pins is None:
            reasons[target] = "it is not in the lock"
        elif reason := "; ".join(_changes(pins, request)) or next(_faults(lock, target), ""):
            reasons[target] = reason
    for target in lock.targets.keys() - lock.only(requests).targets.keys():
        reasons[target] = "it is no longer in the manifest"
    return dict(sorted(reasons.items()))


def stale_sources(asked: dict[str, SourcePin], lock: Lock) -> dict[str, str]:
    pinned = {name for name, pin in lock.sources.items() if name in asked and pin.answers(asked[name])}
    return {source_label(name): "it differs from the manifest" for name in sorted({*asked, *lock.sources} - pinned)}


def _faults(lock: Lock, target: LockTarget) -> Iterator[str]:
    pins = lock.targets[target]
    yield from faults(pins)
    for file in pins.pypi:
        if file.is_source:
            build = lock.targets.get(build_target(target, file.name))
            if build is None or not {f for f in pins.conda if not f.is_python_library} <= set(build.conda):
                yield f"{file.name} has no build environment that matches"
            else:
                yield from (
                    f"to build {file.name}, {fault}" for fault in _faults(lock, build_target(target, file.name))
                )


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


def describe(reasons: dict[str, str]) -> str:
    """One line for each cause."""
    causes: dict[str, list[str]] = {}
    for label, reason in reasons.items():
        causes.setdefault(reason, []).append(label)
    return "\n".join(f"  {some(labels, 3)}: {reason}" for reason, labels in causes.items())
