"""Bringing a whole lock up to date."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import msgspec

from envlock.base import host, workers
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.versions import version_key
from envlock.lockfile.freshness import stale_targets
from envlock.lockfile.model import Lock, Pins
from envlock.lockfile.soundness import trimmed
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.pypi import DEFAULT_INDEX, project_name
from envlock.project.roles import Role
from envlock.resolve.align_versions import align_versions
from envlock.resolve.conflict import Conflict
from envlock.resolve.conflict_report import Impossible
from envlock.resolve.resolver import Resolver, over

Group = dict[LockTarget, Request]  # Places that are solved as one.
_MAX_PASSES = 5


def relock(
    resolver: Resolver, requests: dict[LockTarget, Request], old: Lock, changed: Collection[LockTarget] = ()
) -> Lock:
    """`changed` are places to solve again though their requests are the same."""
    _check_names(resolver.update, old)
    resolver.previous = old
    lock = old.only(requests)
    moving = {*resolver.update, *map(project_name, resolver.update)}
    stale = {*stale_targets(requests, lock), *changed}
    stale.update(target for target in requests if moving and moving & lock.only([target]).names())
    # A file has one line, so a channel's patch to its metadata can unsettle other places.
    for _ in range(_MAX_PASSES):
        followers = {p: r for p, r in requests.items() if r.beside and {p, LockTarget(r.beside, p.platform)} & stale}
        groups = [group for group in _groups(requests) if stale & group.keys() - followers.keys()]
        solved = _for_each(partial(_solve, resolver, old=lock, changed=changed), groups)
        cells = {
            target: pins
            for target, pins in (lock.targets | solved).items()
            if target in requests and pins.request.axes and target.role is Role.USER
        }
        fresh = {target: _unpinned(solved[target], lock.targets.get(target)) for target in solved if target in cells}
        if len(cells) > 1:
            solved |= align_versions(resolver, cells, {target: names for target, names in fresh.items() if names})
        leaders = lock.targets | solved
        solved |= _for_each(partial(_follow, resolver, known=leaders), [{p: r} for p, r in followers.items()])
        singles = [{target: requests[target]} for target in solved]
        unsettled = _merge(lock, _for_each(partial(_with_builds, resolver, solved=solved, old=lock), singles))
        lock.targets = lock.only(requests).targets
        resolver.update = changed = ()
        if not (stale := set(stale_targets(requests, lock)) if unsettled else set()):
            return lock
    raise EnvlockError("the channels' metadata keeps changing", "try again")


def _check_names(update: Collection[str], old: Lock) -> None:
    names = old.names()
    for name in update:
        if old.targets and not {name, project_name(name)} & names:
            raise EnvlockError(f"{name} is not in the lock", did_you_mean(name, names))


def _groups(requests: dict[LockTarget, Request]) -> list[Group]:
    groups: dict[object, Group] = defaultdict(dict)
    for target, request in sorted(requests.items()):
        groups[(request.solve_group, target.platform) if request.solve_group else target][target] = request
    return list(groups.values())


def _united(requests: Sequence[Request]) -> Request:
    system: dict[str, str] = {}
    for request in requests:
        system |= {k: max(v, system.get(k, v), key=version_key) for k, v in request.system.items()}
    rules = [request.pypi_rules for request in requests if request.pypi] or [requests[0].pypi_rules]
    return msgspec.structs.replace(
        requests[0],
        channels=tuple(dict.fromkeys(channel for request in requests for channel in request.channels)),
        requires=tuple(sorted({spec for request in requests for spec in request.requires})),
        constraints=tuple(sorted({spec for request in requests for spec in request.constraints})),
        pypi=tuple(sorted({text for request in requests for text in request.pypi})),
        pypi_rules=msgspec.structs.replace(
            rules[0],
            indexes=_united_indexes([each.indexes for each in rules]),
            find_links=tuple(dict.fromkeys(link for each in rules for link in each.find_links)),
            index_of={name: index for each in rules for name, index in each.index_of.items()},
        ),
        system=system,
    )


def _united_indexes(lists: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Each member's extra indexes come before any main one, and the public index comes last."""
    ordered = [*(index for each in lists for index in each[:-1]), *(index for each in lists for index in each[-1:])]
    mains = {index for each in lists for index in each[-1:]}
    return tuple(sorted(dict.fromkeys(ordered), key=lambda index: index == DEFAULT_INDEX and index in mains))


def _for_each(work: Callable[[Group], dict[LockTarget, Pins]], groups: list[Group]) -> dict[LockTarget, Pins]:
    """Every group is tried, so that one run finds all that are impossible."""

    def attempt(group: Group) -> dict[LockTarget, Pins] | Conflict:
        try:
            return work(group)
        except Conflict as conflict:
            return conflict

    answers = list(zip(groups, workers.in_threads(attempt, groups, min(host.cores(), 8)), strict=True))
    if conflicts := {target: answer for group, answer in answers if isinstance(answer, Conflict) for target in group}:
        raise Impossible(conflicts)
    return {target: pins for _, answer in answers if isinstance(answer, dict) for target, pins in answer.items()}


def _solve(resolver: Resolver, group: Group, old: Lock, changed: Collection[LockTarget]) -> dict[LockTarget, Pins]:
    previous = [old.targets[target] for target in group if target in old.targets]
    reuse = not any(target in changed for target in group)
    pins = resolver.pins(next(iter(group)), _united(list(group.values())), previous, reuse)
    shares = {target: msgspec.structs.replace(pins, request=request) for target, request in group.items()}
    return {target: _share_of(resolver, target, own) if len(group) > 1 else own for target, own in shares.items()}


def _follow(resolver: Resolver, group: Group, known: dict[LockTarget, Pins]) -> dict[LockTarget, Pins]:
    """Start from the cell's pins, and from a place's own only for what the cell lacks."""
    [(target, request)] = group.items()
    cell = known[LockTarget(request.beside or "", target.platform)]
    return {target: resolver.pins(target, request, over(cell, known.get(target)), reuse=False)}


def _with_builds(resolver: Resolver, group: Group, solved: dict[LockTarget, Pins], old: Lock) -> dict[LockTarget, Pins]:
    [target] = group
    return resolver.with_builds(target, solved[target], old).targets


def _unpinned(pins: Pins, previous: Pins | None) -> set[str]:
    before = {file.name for file in previous.files()} if previous else set()
    return {file.name for file in pins.files()} - before


def _share_of(resolver: Resolver, target: LockTarget, pins: Pins) -> Pins:
    """One member's part of its group's answer. What conda supplies only to others, PyPI must supply here."""
    own = trimmed(pins)
    absent = [file for file in own.pypi if file.kind == "conda" and not own.find(file.location)]
    if not absent:
        return own
    same = tuple(f"{file.name}=={file.version}" for file in absent)
    request = msgspec.structs.replace(own.request, pypi=(*own.request.pypi, *same))
    return msgspec.structs.replace(resolver.pins(target, request, [own]), request=own.request)


def _merge(lock: Lock, solved: dict[LockTarget, Pins]) -> bool:
    """Put new answers in the lock, and say whether their metadata changed any other place."""
    known = {file for pins in lock.targets.values() for file in pins.conda}
    newer = {file.key: file for pins in solved.values() for file in pins.conda if file not in known}
    lock.targets.update(solved)
    unsettled = False
    for target, pins in lock.targets.items():
        files = tuple(newer.get(file.key, file) for file in pins.conda)
        if files != pins.conda:
            lock.targets[target], unsettled = msgspec.structs.replace(pins, conda=files), True
    return unsettled
