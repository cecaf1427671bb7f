"""Locking ccache, once for each platform that compiles. A lock without it is still whole: builds are only slower."""

from contextlib import suppress

from envlock.lockfile.model import Lock, Pins, compiler_cache_target, compiles
from envlock.project.model import LockTarget, Request
from envlock.resolve.conflict import Conflict
from envlock.resolve.resolver import Resolver


def compiler_caches(resolver: Resolver, lock: Lock) -> dict[LockTarget, Pins]:
    requests: dict[LockTarget, Request] = {}
    for target, pins in sorted(lock.targets.items()):
        if compiles(target, pins):
            requests.setdefault(compiler_cache_target(target), _request_beside(pins.request))
    found = {}
    for target, request in requests.items():
        previous = [lock.targets[target]] if target in lock.targets else []
        with suppress(Conflict):
            found[target] = resolver.pins(target, request, previous)
    return found


def _request_beside(build: Request) -> Request:
    return Request(
        build.subdir,
        channels=build.channels,
        optional=("ccache",),
        system={name: version for name, version in build.system.items() if name != "cuda"},
        channel_priority=build.channel_priority,
        exclude_newer=build.exclude_newer,
    )
