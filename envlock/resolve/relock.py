"""Bringing a whole lock up to date."""

from collections.abc import Callable, Collection
from functools import partial

import msgspec

from envlock.base import host, workers
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.lockfile.freshness import stale_targets
from envlock.lockfile.model import CondaFile, Lock, Pins
from envlock.lockfile.soundness import trimmed
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.pypi import project_name
from envlock.project.roles import Role
from envlock.resolve.align_versions import align_versions
from envlock.resolve.compiler_cache import compiler_caches
from envlock.resolve.conflict import Conflict
from envlock.resolve.conflict_report import Impossible
from envlock.resolve.cross_environments import cross_environments
from envlock.resolve.old_pins import over
from envlock.resolve.resolver import Resolver
from envlock.resolve.solve_groups import Group, solve_group, solve_groups

Requests = dict[LockTarget, Request]
Solved = dict[LockTarget, Pins]
_MAX_PASSES = 5


def relock(resolver: Resolver, requests: Requests, old: Lock, changed: Collection[LockTarget] = ()) -> Lock:
    """`changed` are lock targets to solve again though their requests are the same."""
    _check_names(resolver.update, old)
    resolver.previous = old
    lock = old.only(requests)
    stale = {*stale_targets(requests, lock), *changed, *_holding(resolver.update, requests, lock)}
    # A file has one line, so a channel's patch to its metadata can unsettle other lock targets.
    for _ in range(_MAX_PASSES):
        solved = _solve_stale(resolver, requests, lock, stale, changed)
        unsettled = _merge(lock, solved)
        lock.targets = lock.only(requests).targets
        unsettled |= _merge(lock, cross_environments(resolver, lock, solved.keys()))
        unsettled |= _merge(lock, compiler_caches(resolver, lock))
        lock.targets = lock.only(requests).targets
        # What was asked to move has moved. Further passes only repair.
        resolver.update = ()
        changed = ()
        stale = set(stale_targets(requests, lock)) if unsettled else set()
        if not stale:
            return lock
    raise EnvlockError("the channels' metadata keeps changing", "try again")


def _check_names(update: Collection[str], old: Lock) -> None:
    if not old.targets:
        return
    names = old.names()
    for name in update:
        if name not in names and project_name(name) not in names:
            raise EnvlockError(f"{name} is not in the lock", did_you_mean(name, names))


def _holding(packages: Collection[str], requests: Requests, lock: Lock) -> list[LockTarget]:
    """The lock targets that hold any of the packages, themselves or in their build environments."""
    if not packages:
        return []
    names = {*packages, *map(project_name, packages)}
    return [target for target in requests if names & lock.only([target]).names()]


def _solve_stale(
    resolver: Resolver, requests: Requests, lock: Lock, stale: set[LockTarget], changed: Collection[LockTarget]
) -> Solved:
    """Solve the groups, align their versions, solve what follows them, and add the build environments."""
    followers = _stale_followers(requests, stale)
    leaders = stale - followers.keys()
    groups = [group for group in solve_groups(requests) if not leaders.isdisjoint(group)]
    solved = _for_each(partial(solve_group, resolver, old=lock, changed=changed), groups)
    solved |= _aligned(resolver, requests, lock, solved)
    tests = [target for target in followers if target.role is Role.TEST]  # These follow the others.
    for wave in (followers.keys() - tests, tests):
        solved |= _for_each(partial(_follow, resolver, known=lock.targets | solved), _singly(sorted(wave), requests))
    return _for_each(partial(_with_builds, resolver, solved=solved, old=lock), _singly(solved, requests))


def _stale_followers(requests: Requests, stale: set[LockTarget]) -> Requests:
    """A follower is locked beside a cell or another follower, and goes stale with it."""

    def is_stale(target: LockTarget) -> bool:
        request = requests.get(target)
        return target in stale or bool(request and request.beside and is_stale(_leader(target, request)))

    return {target: request for target, request in requests.items() if request.beside and is_stale(target)}


def _leader(follower: LockTarget, request: Request) -> LockTarget:
    return LockTarget(request.beside or "", follower.platform)


def _aligned(resolver: Resolver, requests: Requests, lock: Lock, solved: Solved) -> Solved:
    cells = {
        target: pins
        for target, pins in (lock.targets | solved).items()
        if target in requests and pins.request.axes and target.role is Role.USER
    }
    if len(cells) < 2:
        return {}
    unpinned = {}
    for target, pins in solved.items():
        names = _unpinned(pins, lock.targets.get(target))
        if names and target in cells:
            unpinned[target] = names
    return align_versions(resolver, cells, unpinned)


def _unpinned(pins: Pins, previous: Pins | None) -> set[str]:
    before = {file.name for file in previous.files()} if previous else set()
    return {file.name for file in pins.files()} - before


def _follow(resolver: Resolver, group: Group, known: Solved) -> Solved:
    """Start from the cell's pins, and from the follower's own only for what the cell lacks."""
    [(target, request)] = group.items()
    leader = known[_leader(target, request)]
    under_test = next((file for file in leader.pypi if file.name == request.under_test), None)
    previous = over(leader, known.get(target))
    # What conda gave the project in its cell, conda gives it in its tests.
    needs = trimmed(Pins(request, leader.conda, leader.pypi)).pypi if under_test else ()
    suppliers = [file.location for file in needs if file.kind == "conda"]
    asked = msgspec.structs.replace(request, requires=(*request.requires, *suppliers))
    pins = resolver.pins(target, asked, previous, reuse=False, described=under_test)
    return {target: msgspec.structs.replace(pins, request=request)}


def _with_builds(resolver: Resolver, group: Group, solved: Solved, old: Lock) -> Solved:
    [target] = group
    return resolver.with_builds(target, solved[target], old).targets


def _singly(targets: Collection[LockTarget], requests: Requests) -> list[Group]:
    return [{target: requests[target]} for target in targets]


def _for_each(work: Callable[[Group], Solved], groups: list[Group]) -> Solved:
    """Every group is tried, so that one run finds all that are impossible."""

    def attempt(group: Group) -> Solved | Conflict:
        try:
            return work(group)
        except Conflict as conflict:
            return conflict

    answers = workers.in_threads(attempt, groups, min(host.cores(), 8))
    solved: Solved = {}
    conflicts: dict[LockTarget, Conflict] = {}
    for group, answer in zip(groups, answers, strict=True):
        if isinstance(answer, Conflict):
            conflicts |= dict.fromkeys(group, answer)
        else:
            solved |= answer
    if conflicts:
        raise Impossible(conflicts)
    return solved


def _merge(lock: Lock, solved: Solved) -> bool:
    """Put new answers in the lock, and say whether their metadata changed any other lock target."""
    known = {file for pins in lock.targets.values() for file in pins.conda}
    newer: dict[str, CondaFile] = {}
    for pins in solved.values():
        newer |= {file.key: file for file in pins.conda if file not in known}
    lock.targets.update(solved)
    unsettled = False
    for target, pins in lock.targets.items():
        files = tuple(newer.get(file.key, file) for file in pins.conda)
        if files != pins.conda:
            lock.targets[target] = msgspec.structs.replace(pins, conda=files)
            unsettled = True
    return unsettled
