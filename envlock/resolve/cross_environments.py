"""Locking what compiles on linux-64 for the other Linux platforms. Without it a lock is whole, for native builds."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from envlock.base import report
from envlock.lockfile.model import Lock, Pins, build_target, cross_target, has_compiler
from envlock.project.builds.base_tools import CROSS_BUILDER, compiler_bounds, for_cross_build
from envlock.project.model import LockTarget, Request
from envlock.project.platforms import family
from envlock.project.roles import Role
from envlock.resolve.conflict import Conflict
from envlock.resolve.old_pins import over
from envlock.resolve.resolver import Resolver


def cross_environments(resolver: Resolver, lock: Lock, solved: Collection[LockTarget]) -> dict[LockTarget, Pins]:
    """Those that are missing, or whose native ones were just `solved`. The ones that they replace leave the lock."""
    found: dict[LockTarget, Pins] = {}
    wanted = set()
    for native, cell in list(_compiling(lock)):
        for foreign in _on_other_platforms(lock, native):
            cross = cross_target(native, foreign.platform)
            if cross in lock.targets and native not in solved and foreign not in solved:
                wanted.add(cross)
                continue
            request = _request(lock.targets[native].request, lock.targets[foreign].request)
            try:
                found |= _solve(resolver, lock, cross, request, native, cell).targets
            except Conflict as conflict:
                report.warn(f"{foreign} can be built only on such a machine: {conflict.message}")
    for target in [target for target in lock.targets if target.role is Role.CROSS and target not in wanted]:
        del lock.targets[target]
    return found


def _compiling(lock: Lock) -> Iterator[tuple[LockTarget, Pins | None]]:
    """Steps, and the builds of projects with the cell that each is for. Rust is not cross-compiled."""
    for target, pins in lock.targets.items():
        candidates: list[tuple[LockTarget, Pins | None]] = []
        if target.role is Role.STEP:
            candidates.append((target, None))
        elif target.role is Role.WHEEL:
            candidates += [(build_target(target, file.name), pins) for file in pins.pypi if file.is_local]
        for native, cell in candidates:
            build = lock.targets[native]
            if build.request.subdir == CROSS_BUILDER and has_compiler(build) and not build.find("rust"):
                yield native, cell


def _on_other_platforms(lock: Lock, native: LockTarget) -> list[LockTarget]:
    subdirs = {target: pins.request.subdir for target, pins in lock.targets.items()}
    return [
        target
        for target, subdir in subdirs.items()
        if target.environment == native.environment and family(subdir) == "linux" and subdir != CROSS_BUILDER
    ]


def _request(native: Request, foreign: Request) -> Request:
    """A compiler that the native build could do without is required here."""
    subdir = foreign.subdir
    compilers = [spec for spec in native.optional if for_cross_build(spec, subdir) != spec]
    requires = {for_cross_build(spec, subdir) for spec in (*native.requires, *compilers)}
    constraints = {*native.constraints, *compiler_bounds(subdir, foreign.axes, foreign.system)}
    optional = tuple(spec for spec in native.optional if spec not in compilers)
    return replace(native, requires=tuple(sorted(requires)), optional=optional, constraints=tuple(sorted(constraints)))


def _solve(
    resolver: Resolver, lock: Lock, cross: LockTarget, request: Request, native: LockTarget, cell: Pins | None
) -> Lock:
    if cell is None:
        previous = over(lock.targets[native], lock.targets.get(cross))
        return resolver.with_builds(cross, resolver.pins(cross, request, previous, reuse=False), lock)
    own = lock.targets.get(cross)
    near = [pins.pypi for pins in over(lock.targets[native], own)]
    start = Pins(request, (own or lock.targets[native]).conda, tuple(file for files in near for file in files))
    return resolver.build_lock(cross, request, cell, Lock(lock.targets | {cross: start}))
