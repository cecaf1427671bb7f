"""Lock targets that are solved as one, so that they agree on every version."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import msgspec

from envlock.base.versions import version_key
from envlock.lockfile.model import Lock, Pins
from envlock.lockfile.soundness import trimmed
from envlock.project.model import LockTarget, Request
from envlock.project.requirements.build_options import BuildOptions
from envlock.project.requirements.pypi import DEFAULT_INDEX, PypiRules
from envlock.resolve.resolver import Resolver

Group = dict[LockTarget, Request]


def solve_groups(requests: dict[LockTarget, Request]) -> list[Group]:
    """A lock target with no solve-group is a group by itself."""
    groups: dict[LockTarget | tuple[str, str], Group] = defaultdict(dict)
    for target, request in sorted(requests.items()):
        key = (request.solve_group, target.platform) if request.solve_group else target
        groups[key][target] = request
    return list(groups.values())


def solve_group(resolver: Resolver, group: Group, old: Lock, changed: Collection[LockTarget]) -> dict[LockTarget, Pins]:
    previous = [old.targets[target] for target in group if target in old.targets]
    reuse = not any(target in changed for target in group)
    whole = resolver.pins(next(iter(group)), _united(list(group.values())), previous, reuse)
    answers = {target: msgspec.structs.replace(whole, request=request) for target, request in group.items()}
    if len(group) == 1:
        return answers
    return {target: _share_of(resolver, target, pins) for target, pins in answers.items()}


def _share_of(resolver: Resolver, target: LockTarget, pins: Pins) -> Pins:
    """One member's part of its group's answer. What conda supplies only to others, PyPI must supply here."""
    own = trimmed(pins)
    absent = [file for file in own.pypi if file.kind == "conda" and not own.find(file.location)]
    if not absent:
        return own
    same = tuple(f"{file.name}=={file.version}" for file in absent)
    request = msgspec.structs.replace(own.request, pypi=(*own.request.pypi, *same))
    return msgspec.structs.replace(resolver.pins(target, request, [own]), request=own.request)


def _united(requests: Sequence[Request]) -> Request:
    rules = [request.pypi_rules for request in requests if request.pypi] or [requests[0].pypi_rules]
    return msgspec.structs.replace(
        requests[0],
        channels=_joined(request.channels for request in requests),
        requires=_sorted_union(request.requires for request in requests),
        constraints=_sorted_union(request.constraints for request in requests),
        pypi=_sorted_union(request.pypi for request in requests),
        pypi_rules=_united_rules(rules),
        system=_highest_system(requests),
    )


def _united_rules(rules: list[PypiRules]) -> PypiRules:
    index_of: dict[str, str] = {}
    builds: dict[str, BuildOptions] = {}
    for each in rules:
        index_of |= each.index_of
        builds |= each.builds
    return msgspec.structs.replace(
        rules[0],
        indexes=_united_indexes([each.indexes for each in rules]),
        find_links=_joined(each.find_links for each in rules),
        index_of=index_of,
        builds=builds,
    )


def _united_indexes(lists: list[tuple[str, ...]]) -> tuple[str, ...]:
    """Each member's extra indexes come before any main one, and the public index, if it is a main one, comes last."""
    extras = _joined(indexes[:-1] for indexes in lists)
    mains = _joined(indexes[-1:] for indexes in lists)
    united = _joined([extras, mains])
    if DEFAULT_INDEX not in mains:
        return united
    return *(index for index in united if index != DEFAULT_INDEX), DEFAULT_INDEX


def _highest_system(requests: Sequence[Request]) -> dict[str, str]:
    system: dict[str, str] = {}
    for request in requests:
        for name, version in request.system.items():
            system[name] = max(version, system.get(name, version), key=version_key)
    return system


def _joined(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """In order, without repeats."""
    return tuple(dict.fromkeys(chain.from_iterable(lists)))


def _sorted_union(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted(_joined(lists)))
