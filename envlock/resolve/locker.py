"""Bringing a whole lock up to date."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from envlock.base import host, workers
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.index.conda_channels import Channels
from envlock.lockfile.freshness import stale_places
from envlock.lockfile.model import CondaFile, Lock, Pins, needed_by
from envlock.lockfile.soundness import faults
from envlock.project.model import Place, Project, Request
from envlock.project.specs import version_key
from envlock.resolve.conda_conflicts import Conflict, explain
from envlock.resolve.conda_pins import solve_near, update_bounds
from envlock.resolve.conda_solver import CondaSolver, NoSolution
from envlock.store.site import Site

Group = dict[Place, Request]  # Places that are solved as one.


def relock(site: Site, project: Project, old: Lock, update: Collection[str] | None = None) -> Lock:
    """`update` names the packages to move to their newest; empty, it moves them all."""
    requests = project.requests()
    names = {file.name for pins in old.places.values() for file in pins.conda}
    for name in update or ():
        if name not in names and old.places:
            raise EnvlockError(f"{name} is not in the lock", did_you_mean(name, names))
    if update is not None and not update:
        old = Lock()
    channels = Channels(site, project.root)
    lock = Lock({place: pins for place, pins in old.places.items() if place in requests})
    stale = set(stale_places(requests, lock))
    stale.update(place for place, pins in lock.places.items() if any(map(pins.find, update or ())))
    # A file has one line, so a channel's patch to its metadata can unsettle other places once.
    while stale:
        groups = [group for group in _groups(requests) if stale & group.keys()]
        answers = workers.in_threads(
            lambda group, moved=update: _attempt(channels, group, lock, moved or ()),  # type: ignore[misc]
            groups,
            min(host.cores(), 8),
        )
        _raise_conflicts(groups, answers)
        solved = {place: pins for answer in answers if isinstance(answer, dict) for place, pins in answer.items()}
        stale, update = _merge(lock, solved), None
    return lock


def _groups(requests: dict[Place, Request]) -> list[Group]:
    groups: dict[object, Group] = defaultdict(dict)
    for place, request in sorted(requests.items()):
        groups[(request.solve_group, place.platform) if request.solve_group else place][place] = request
    return list(groups.values())


def _united(requests: Sequence[Request]) -> Request:
    system: dict[str, str] = {}
    for request in requests:
        system |= {k: max(v, system.get(k, v), key=version_key) for k, v in request.system.items()}
    return msgspec.structs.replace(
        requests[0],
        channels=tuple(dict.fromkeys(channel for request in requests for channel in request.channels)),
        requires=tuple(sorted({spec for request in requests for spec in request.requires})),
        constraints=tuple(sorted({spec for request in requests for spec in request.constraints})),
        system=system,
    )


def _attempt(channels: Channels, group: Group, old: Lock, update: Collection[str]) -> dict[Place, Pins] | Conflict:
    request = _united(list(group.values()))
    previous = [old.places[place] for place in group if place in old.places]
    pins = list(dict.fromkeys(file for each in previous for file in each.conda if file.name not in update))
    if update or not _pins_suffice(request, previous, pins):
        solver = CondaSolver(channels, request)
        try:
            bounds = update_bounds(solver, request.requires, update) if update else []
            pins = list(solve_near(solver, request.requires, filter(None, map(solver.refreshed, pins)), bounds))
        except NoSolution as failure:
            return explain(solver, request.requires, failure)
    return {place: Pins(own, needed_by(own.requires, pins)) for place, own in group.items()}


def _pins_suffice(request: Request, previous: list[Pins], pins: list[CondaFile]) -> bool:
    """Whether the old pins answer the new request, so that no channel need be asked."""
    rules = ("channels", "channel_priority", "exclude_newer")
    return (
        len({file.name for file in pins}) == len(pins)
        and all(getattr(each.request, rule) == getattr(request, rule) for each in previous for rule in rules)
        and not any(faults(Pins(request, needed_by(request.requires, pins))))
    )


def _merge(lock: Lock, solved: dict[Place, Pins]) -> set[Place]:
    """Put new answers in the lock, and give the places that new metadata leaves unsound."""
    known = {file for pins in lock.places.values() for file in pins.conda}
    newer = {file.key: file for pins in solved.values() for file in pins.conda if file not in known}
    lock.places.update(solved)
    unsettled = set()
    for place, pins in lock.places.items():
        files = tuple(newer.get(file.key, file) for file in pins.conda)
        if files != pins.conda:
            lock.places[place] = pins = msgspec.structs.replace(pins, conda=files)
            if any(faults(pins)):
                unsettled.add(place)
    return unsettled


def _raise_conflicts(groups: list[Group], answers: Sequence[object]) -> None:
    causes: dict[tuple[str, str], list[Place]] = defaultdict(list)
    for group, answer in zip(groups, answers, strict=True):
        if isinstance(answer, Conflict):
            causes[answer.message, answer.hint] += group
    if causes:
        lines = [f"cannot lock {some(map(str, places), 3)}: {message}" for (message, _), places in causes.items()]
        raise EnvlockError("\n".join(lines[:3]), next(iter(causes))[1])
