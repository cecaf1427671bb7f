"""Saying why PyPI requirements have no answer: a chain from the manifest to the clash."""

from collections.abc import Sequence
from typing import NamedTuple

from envlock.base.errors import did_you_mean, some
from envlock.lockfile.model import CondaFile
from envlock.lockfile.pypi_graph import without_marker
from envlock.project.requirements.pypi import DEFAULT_INDEX
from envlock.resolve.conda.conflicts import explain as explain_conda
from envlock.resolve.conda.solver import NoSolution
from envlock.resolve.conflict import Conflict
from envlock.resolve.pypi.catalog import Offer
from envlock.resolve.pypi.choices import Choice, accepts
from envlock.resolve.pypi.conda_side import Assumption
from envlock.resolve.pypi.needs import Cause, Need, Pick, ProjectId, needs_of
from envlock.resolve.pypi.provider import Provider

_HINT = "loosen one of the manifest's lines above, or set dependency-overrides under [pypi-options]"
_MOST_STEPS = 12


class _Clash(NamedTuple):
    project: str
    causes: list[Cause]
    best: Choice | None  # The release that would have been taken.


class _Diagnosis(NamedTuple):
    headline: str
    details: Sequence[str] = ()
    hint: str = _HINT


def explain(provider: Provider, causes: Sequence[Cause]) -> Conflict:
    if not causes:
        return Conflict("the PyPI requirements have no answer", _HINT)
    clash = _deepest_clash(provider, causes)
    chains = list(dict.fromkeys(_chain(provider, cause) for cause in _distinct(clash.causes)))
    diagnosis = _diagnose(provider, clash)
    lines = [*chains[:5], *(line.strip() for line in diagnosis.details)]
    return Conflict("\n  ".join([diagnosis.headline, *lines]), diagnosis.hint)


def _deepest_clash(provider: Provider, reported: Sequence[Cause]) -> _Clash:
    """The trouble may lie further on than resolvelib says: with what the project's best release needs."""
    project = reported[0].need.project
    causes = [cause for cause in reported if cause.need.project == project and cause.need.is_written]
    if not causes:
        causes = [provider.askers[ProjectId(project)]]
    for _ in range(_MOST_STEPS):
        best = _best_release(provider, project, causes)
        if best is None or best.blocked_by is None:
            break
        provider.askers.setdefault(ProjectId(project), causes[0])
        blocking = needs_of([best.blocked_by])[0]
        project = blocking.project
        causes = [Cause(blocking, Pick(ProjectId(best.file.name), best))]
        causes += [Cause(need, provider.parents.get(need)) for need in provider.certain.get(project, [])]
    return _Clash(project, causes, best)


def _best_release(provider: Provider, project: str, causes: list[Cause]) -> Choice | None:
    if project in provider.candidates.direct:
        return provider.candidates.direct[project]
    if provider.conda.supplier(project):
        return None
    return next(provider.choices.from_indexes(project, [cause.need.wanted for cause in causes]), None)


def _distinct(causes: list[Cause]) -> list[Cause]:
    """One release of each asker is enough, and those that ask for any version add nothing."""
    # Walking backward leaves each asker's first cause, at the position of its last.
    by_asker = {}
    for cause in reversed(causes):
        asker = cause.parent.choice.file.name if cause.parent else str(cause.need.wanted)
        by_asker[asker] = cause
    every = list(reversed(by_asker.values()))
    narrowing = [cause for cause in every if cause.need.wanted.specifier or cause.need.wanted.url]
    return narrowing or every[:1]


def _chain(provider: Provider, cause: Cause) -> str:
    links = []
    seen = set()
    need, parent = cause
    while parent and parent.identifier not in seen:
        seen.add(parent.identifier)
        links.append(f"{parent.choice} needs {without_marker(need.wanted)}")
        need, parent = provider.askers[parent.identifier]
    return " -> ".join([f"the manifest asks for {without_marker(need.wanted)}", *reversed(links)])


def _diagnose(provider: Provider, clash: _Clash) -> _Diagnosis:
    project = clash.project
    needs = [cause.need for cause in clash.causes]
    is_direct = project in provider.candidates.direct
    if not is_direct and any(need.wanted.url for need in needs):
        hint = "a package from an index cannot do that; put it in the manifest"
        return _Diagnosis(f"{project} is asked for by address", hint=hint)
    if supplier := provider.conda.supplier(project):
        return _held_by_conda(provider, project, supplier)
    if clash.best and clash.best.fault:
        return _faulty(provider, project, clash.best)
    if is_direct:
        return _no_version(project)
    offers = provider.choices.offers(project)
    if not offers:
        return _unknown_project(provider, project)
    return _no_usable_offer(provider, project, needs, offers)


def _no_version(project: str, details: Sequence[str] = (), hint: str = _HINT) -> _Diagnosis:
    return _Diagnosis(f"no version of {project} meets every requirement", details, hint)


def _faulty(provider: Provider, project: str, choice: Choice) -> _Diagnosis:
    if choice.fault == provider.choices.stack.disagreement(choice.file):
        hint = "pick a release that suits the cell, or an index that has one: an address can hold {gpu}"
        return _Diagnosis(f"{project} does not agree with the cell's GPU stack", [choice.fault], hint)
    return _Diagnosis(f"{project} cannot be used", [choice.fault])


def _unknown_project(provider: Provider, project: str) -> _Diagnosis:
    rules = provider.choices.rules
    indexes = [rules.index_of[project]] if project in rules.index_of else [*rules.indexes, *rules.find_links]
    # PyPI's names are not at hand, and conda's are a fair stand-in for them.
    known = provider.conda.solver.known_names() if DEFAULT_INDEX in indexes else ()
    hint = did_you_mean(project, (name for name in known if name != project), "check its name and the indexes")
    return _Diagnosis(f"there is no project named {project} in {some(indexes)}", hint=hint)


def _no_usable_offer(provider: Provider, project: str, needs: list[Need], offers: list[Offer]) -> _Diagnosis:
    matching = [offer for offer in offers if all(accepts(need.range, offer.release.version) for need in needs)]
    if not matching:
        versions = some((offer.release.version for offer in offers[:5]), 5)
        return _no_version(project, [f"its newest versions are {versions}"])
    chooser = provider.choices.chooser
    if not chooser.best(project, matching[0], yanked=False):
        no_file = chooser.why_not(project, matching[0])
        hint = "pick another version or Python, or take it from conda"
        if no_file.names_manylinux:
            hint += "; a later manylinux needs a higher libc under [system-requirements]"
        return _Diagnosis(f"{project} has no file for this environment", [no_file.reason], hint)
    if any(provider.candidates.matches(project, needs)):
        return _Diagnosis(f"{project} cannot be had beside the other requirements")
    return _no_version(project, ["only pre-releases match"], "name one, or set prerelease-mode under [pypi-options]")


def _held_by_conda(provider: Provider, project: str, supplier: CondaFile) -> _Diagnosis:
    refusal = next(provider.refusals_of(project), None)
    reasons = _conda_reasons(provider, refusal) if refusal else []
    span = _span(provider.conda.files(supplier.name))
    offered = f"conda supplies it as {supplier.name}, and for this Python has {span}"
    for spec in provider.conda.solver.request.requires:
        if spec.split()[0] == supplier.name:
            offered += f"; the manifest asks for {spec}"
    return _no_version(project, [offered, *reasons[:6]])


def _conda_reasons(provider: Provider, assumptions: list[Assumption]) -> list[str]:
    solver = provider.conda.solver
    ranges = [_range_spec(provider, assumption) for assumption in assumptions if assumption.versions]
    if not ranges:
        return [f"conda's packages cannot do without {some(assumption.name for assumption in assumptions)}"]
    specs = [*solver.specs, *ranges]
    try:
        solver.solve(specs)
    except NoSolution as failure:
        return f"in conda, {explain_conda(solver, specs, failure).message}".splitlines()
    return [f"conda cannot supply {' and '.join(ranges)} here"]


def _range_spec(provider: Provider, assumption: Assumption) -> str:
    newest_first = [file for file in provider.conda.files(assumption.name) if file.version in assumption.versions]
    return f"{assumption.name} >={newest_first[-1].version},<={newest_first[0].version}"


def _span(newest_first: list[CondaFile]) -> str:
    ends = newest_first[-1:] + newest_first[:1]
    return " to ".join(dict.fromkeys(file.version for file in ends))
