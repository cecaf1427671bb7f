"""Saying why PyPI requirements have no answer: a chain from the manifest to the clash."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from packaging.requirements import Requirement

from envlock.base.errors import did_you_mean, some
from envlock.project.requirements.pypi import DEFAULT_INDEX
from envlock.resolve.conda.conflicts import explain as explain_conda
from envlock.resolve.conda.conflicts import newest
from envlock.resolve.conda.solver import NoSolution
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.choices import accepts
from envlock.resolve.pypi.conda_side import Assumption
from envlock.resolve.pypi.provider import Need, Pick, Provider, needs_of

_HINT = "loosen one of the manifest's lines above, or set dependency-overrides under [pypi-options]"
Asked = tuple[Need, Pick | None]


def explain(provider: Provider, causes: Sequence[Any]) -> Conflict:
    asked: list[Asked] = [(cause.requirement, cause.parent) for cause in causes]
    if not asked:
        return Conflict("the PyPI requirements have no answer", _HINT)
    project = asked[0][0].project
    own = [(need, pick) for need, pick in asked if need.project == project and _is_written(need)]
    for _ in range(12):
        own = own or [provider.askers[project]]
        # The trouble may lie further on: with what the project's best release needs.
        best = (
            next(provider.choices.from_indexes(project, [n.wanted for n, _ in own]), None)
            if _is_pypis(provider, project)
            else provider.direct.get(project)
        )
        if not (best and best.blocked_by):
            break
        need = needs_of([best.blocked_by])[0]
        provider.askers.setdefault(project, own[0])
        project = need.project
        own = [
            (need, Pick(best.file.name, best)),
            *((n, provider.parents.get(n)) for n in provider.certain.get(project, [])),
        ]
    chains = list(dict.fromkeys(f"  {_chain(provider, each)}" for each in _distinct(own)))
    cause, details, hint = _clash(provider, project, [need for need, _ in own], best.fault if best else "")
    return Conflict("\n".join([cause, *chains[:5], *(f"  {line.strip()}" for line in details)]), hint)


def _is_written(need: Need) -> bool:
    return need.identifier[0] != "#" and need.exact is None


def _is_pypis(provider: Provider, project: str) -> bool:
    return project not in provider.direct and not provider.conda.supplier(project)


def _distinct(asked: list[Asked]) -> list[Asked]:
    """One release of each asker is enough, and those that ask for any version add nothing."""
    first = {pick.choice.file.name if pick else str(need.wanted): (need, pick) for need, pick in reversed(asked)}
    every = list(first.values())[::-1]
    return [(need, pick) for need, pick in every if need.wanted.specifier or need.wanted.url] or every[:1]


def _chain(provider: Provider, asked: Asked) -> str:
    links, seen = [], set()
    need, pick = asked
    while pick and pick.identifier not in seen:
        seen.add(pick.identifier)
        links.append(f"{pick.choice} needs {_text(need.wanted)}")
        need, pick = provider.askers[pick.identifier]
    return " -> ".join([f"the manifest asks for {_text(need.wanted)}", *reversed(links)])


def _text(wanted: Requirement) -> str:
    return str(wanted).partition(";")[0].strip()


def _clash(provider: Provider, project: str, needs: list[Need], fault: str) -> tuple[str, list[str], str]:
    """The cause, lines of detail, and a hint."""
    clash = f"no version of {project} meets every requirement"
    if any(need.wanted.url for need in needs) and project not in provider.direct:
        return (
            f"{project} is asked for by address",
            [],
            "a package from an index cannot do that; put it in the manifest",
        )
    if supplier := provider.conda.supplier(project):
        refused = [
            assumptions
            for assumptions in provider.refused
            if any(assumption.project == project for assumption in assumptions)
        ]
        details = [line for assumptions in refused[:1] for line in _conda_reasons(provider, assumptions)]
        specs = [spec for spec in provider.conda.solver.request.requires if spec.split()[0] == supplier.name]
        span = _span(provider.conda.files(supplier.name))
        offered = f"conda supplies it as {supplier.name}, and for this Python has {span}"
        return clash, [offered + "".join(f"; the manifest asks for {spec}" for spec in specs), *details[:6]], _HINT
    if fault or project in provider.direct:
        if "this cell is for" in fault:
            hint = "pick a release that suits the cell, or an index that has one: an address can hold {gpu}"
            return f"{project} does not agree with the cell's GPU stack", [fault], hint
        return (f"{project} cannot be used", [fault], _HINT) if fault else (clash, [], _HINT)
    offers = provider.choices.offers(project)
    if not offers:
        rules = provider.choices.rules
        places = [rules.index_of[project]] if project in rules.index_of else [*rules.indexes, *rules.find_links]
        known = (name for subdir in provider.conda.solver.subdirs for name in subdir.names)
        known = (name for name in known if name != project and DEFAULT_INDEX in places)
        return (
            f"there is no project named {project} in {some(places)}",
            [],
            did_you_mean(project, known, "check its name and the indexes"),
        )
    matching = [offer for offer in offers if all(accepts(need.range, offer.release.version) for need in needs)]
    if not matching:
        versions = some((offer.release.version for offer in islice(offers, 5)), 5)
        return clash, [f"its newest versions are {versions}"], _HINT
    if provider.choices.chooser.best(project, matching[0], yanked=False):
        if any(provider.matches(project, needs)):
            return f"{project} cannot be had beside the other requirements", [], _HINT
        return clash, ["only pre-releases match"], "name one, or set prerelease-mode under [pypi-options]"
    reason = provider.choices.chooser.why_not(project, matching[0])
    hint = "pick another version or Python, or take it from conda"
    if "manylinux_2" in reason.partition("wanted")[0]:
        hint += "; a later manylinux needs a higher libc under [system-requirements]"
    return f"{project} has no file for this environment", [reason], hint


def _conda_reasons(provider: Provider, assumptions: list[Assumption]) -> list[str]:
    solver = provider.conda.solver
    if not any(assumption.versions for assumption in assumptions):
        return [f"conda's packages cannot do without {some(assumption.name for assumption in assumptions)}"]
    ranges = [
        f"{c.name} >={newest(_files(provider, c)[-1:])},<={newest(_files(provider, c)[:1])}"
        for c in assumptions
        if c.versions
    ]
    specs = [*solver.specs, *ranges]
    try:
        solver.solve(specs)
    except NoSolution as failure:
        return f"in conda, {explain_conda(solver, specs, failure).message}".splitlines()
    return [f"conda cannot supply {' and '.join(ranges)} here"]


def _span(files: list[Any]) -> str:
    return " to ".join(dict.fromkeys(file.version for file in (files[-1:] + files[:1])))


def _files(provider: Provider, assumption: Assumption) -> list[Any]:
    return [file for file in provider.conda.files(assumption.name) if file.version in assumption.versions]
