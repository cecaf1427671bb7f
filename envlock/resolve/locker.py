"""Bringing a whole lock up to date."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

import msgspec

from envlock.base import host, workers
from envlock.base.errors import EnvlockError, did_you_mean
from envlock.lockfile.freshness import stale_places
from envlock.lockfile.model import Lock, Pins
from envlock.lockfile.soundness import trimmed
from envlock.project.model import Place, Request
from envlock.project.pypi import DEFAULT_INDEX, project_name
from envlock.project.specs import version_key
from envlock.resolve.conda_conflicts import Conflict
from envlock.resolve.harmony import harmonise
from envlock.resolve.impossible import Impossible
from envlock.resolve.resolver import Resolver, over

Group = dict[Place, Request]  # Places that are solved as one.
_MAX_PASSES = 5


def relock(resolver: Resolver, requests: dict[Place, Request], old: Lock, changed: Collection[Place] = ()) -> Lock:
    """`changed` are places to solve again though their requests are the same."""
    _check_names(resolver.update, old)
    resolver.previous = old
    lock = old.only(requests)
    moving = {*resolver.update, *map(project_name, resolver.update)}
    stale = {*stale_places(requests, lock), *changed}
    stale.update(place for place in requests if moving and moving & lock.only([place]).names())
    # A file has one line, so a channel's patch to its metadata can unsettle other places.
    for _ in range(_MAX_PASSES):
        followers = {p: r for p, r in requests.items() if r.beside and {p, Place(r.beside, p.platform)} & stale}
        groups = [group for group in _groups(requests) if stale & group.keys() - followers.keys()]
        solved = _for_each(partial(_solve, resolver, old=lock, changed=changed), groups)
        cells = {
            place: pins
            for place, pins in (lock.places | solved).items()
            if place in requests and pins.request.axes and ":" not in place.environment
        }
        fresh = {place: _unpinned(solved[place], lock.places.get(place)) for place in solved if place in cells}
        if len(cells) > 1:
            solved |= harmonise(resolver, cells, {place: names for place, names in fresh.items() if names})
        leaders = lock.places | solved
        solved |= _for_each(partial(_follow, resolver, known=leaders), [{p: r} for p, r in followers.items()])
        singles = [{place: requests[place]} for place in solved]
        unsettled = _merge(lock, _for_each(partial(_with_builds, resolver, solved=solved, old=lock), singles))
        lock.places = lock.only(requests).places
        resolver.update = changed = ()
        if not (stale := set(stale_places(requests, lock)) if unsettled else set()):
            return lock
    raise EnvlockError("the channels' metadata keeps changing", "try again")


def _check_names(update: Collection[str], old: Lock) -> None:
    names = old.names()
    for name in update:
        if old.places and not {name, project_name(name)} & names:
            raise EnvlockError(f"{name} is not in the lock", did_you_mean(name, names))


def _groups(requests: dict[Place, Request]) -> list[Group]:
    groups: dict[object, Group] = defaultdict(dict)
    for place, request in sorted(requests.items()):
        groups[(request.solve_group, place.platform) if request.solve_group else place][place] = request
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


def _for_each(work: Callable[[Group], dict[Place, Pins]], groups: list[Group]) -> dict[Place, Pins]:
    """Every group is tried, so that one run finds all that are impossible."""

    def attempt(group: Group) -> dict[Place, Pins] | Conflict:
        try:
            return work(group)
        except Conflict as conflict:
            return conflict

    answers = list(zip(groups, workers.in_threads(attempt, groups, min(host.cores(), 8)), strict=True))
    if conflicts := {place: answer for group, answer in answers if isinstance(answer, Conflict) for place in group}:
        raise Impossible(conflicts)
    return {place: pins for _, answer in answers if isinstance(answer, dict) for place, pins in answer.items()}


def _solve(resolver: Resolver, group: Group, old: Lock, changed: Collection[Place]) -> dict[Place, Pins]:
    previous = [old.places[place] for place in group if place in old.places]
    reuse = not any(place in changed for place in group)
    pins = resolver.pins(next(iter(group)), _united(list(group.values())), previous, reuse)
    shares = {place: msgspec.structs.replace(pins, request=request) for place, request in group.items()}
    return {place: _share_of(resolver, place, own) if len(group) > 1 else own for place, own in shares.items()}


def _follow(resolver: Resolver, group: Group, known: dict[Place, Pins]) -> dict[Place, Pins]:
    """Start from the cell's pins, and from a place's own only for what the cell lacks."""
    [(place, request)] = group.items()
    cell = known[Place(request.beside or "", place.platform)]
    return {place: resolver.pins(place, request, over(cell, known.get(place)), reuse=False)}


def _with_builds(resolver: Resolver, group: Group, solved: dict[Place, Pins], old: Lock) -> dict[Place, Pins]:
    [place] = group
    return resolver.with_builds(place, solved[place], old).places


def _unpinned(pins: Pins, previous: Pins | None) -> set[str]:
    before = {file.name for file in previous.files()} if previous else set()
    return {file.name for file in pins.files()} - before


def _share_of(resolver: Resolver, place: Place, pins: Pins) -> Pins:
    """One member's part of its group's answer. What conda supplies only to others, PyPI must supply here."""
    own = trimmed(pins)
    absent = [file for file in own.pypi if file.kind == "conda" and not own.find(file.location)]
    if not absent:
        return own
    same = tuple(f"{file.name}=={file.version}" for file in absent)
    request = msgspec.structs.replace(own.request, pypi=(*own.request.pypi, *same))
    return msgspec.structs.replace(resolver.pins(place, request, [own]), request=own.request)


def _merge(lock: Lock, solved: dict[Place, Pins]) -> bool:
    """Put new answers in the lock, and say whether their metadata changed any other place."""
    known = {file for pins in lock.places.values() for file in pins.conda}
    newer = {file.key: file for pins in solved.values() for file in pins.conda if file not in known}
    lock.places.update(solved)
    unsettled = False
    for place, pins in lock.places.items():
        files = tuple(newer.get(file.key, file) for file in pins.conda)
        if files != pins.conda:
            lock.places[place], unsettled = msgspec.structs.replace(pins, conda=files), True
    return unsettled
