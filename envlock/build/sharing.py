"""Which of a build's outputs must stay on this machine."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum

from envlock.build.steps.backend import BackendStep, LocalStep, TracedStep
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import Step, in_order
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.sources.archives import unpacked
from envlock.sources.downloaded import Download
from envlock.sources.model import Source
from envlock.sources.patched import Patched
from envlock.sources.paths import ProjectPath
from envlock.sources.project_view import ProjectView
from envlock.store import records
from envlock.store.contents import has_content, tree_name
from envlock.store.substitutes import StepResult


class Reason(StrEnum):
    """Why an output is withheld, the most telling first. `--also` takes some of these words."""

    KEY = "key"  # The signing key was among its sources.
    HOST = "host"
    MANUAL = "manual"  # It holds files of a source that was downloaded by hand.
    PRIVATE = "private"
    UNCONFINED = "unconfined"
    UNSIGNED = "unsigned"


def with_builds(steps: Iterable[Step]) -> list[Step]:
    """In order, with the steps that build packages for their environments."""
    found = in_order(step for step in steps if not isinstance(step, TracedStep))
    for step in found:
        for build in step.environment.builds.values():
            if build not in found and not isinstance(build, TracedStep):
                found.append(build)
    return found


def reasons_to_withhold(
    context: Context, results: Mapping[Step, StepResult], private: set[Step], key: bytes | None
) -> dict[Step, set[Reason]]:
    """A step's reasons pass on to what needs it. `key` is the digest of the signing key's file."""
    vendors = _VendorsFiles(context)
    reasons: dict[Step, set[Reason]] = {}
    for step in in_order(results):
        result = results[step]
        holds = {
            Reason.PRIVATE: step in private,
            Reason.MANUAL: vendors.are_in(step, result),
            Reason.UNCONFINED: result.sandbox == "none",
            Reason.HOST: result.host,
            Reason.KEY: key is not None and _saw_file(context, step, key),
        }
        reasons[step] = {reason for reason in holds if holds[reason]}
        for need in step.needs.values():
            reasons[step] |= reasons[need]
    return reasons


def manual_sources(step: Step) -> list[Download]:
    """Those that were downloaded by hand."""
    if not isinstance(step, SandboxedStep):
        return []
    sources = _leaves(_sources_of(step))
    return [source for source in sources if isinstance(source, Download) and source.manual_hint is not None]


def _sources_of(step: SandboxedStep) -> list[Source]:
    sources = list(step.sources.values())
    if isinstance(step, BackendStep):
        sources += step.downloads.values()
    if isinstance(step, LocalStep):
        sources.append(step.project)
    return sources


def _leaves(sources: Iterable[Source]) -> Iterator[Source]:
    for source in sources:
        if isinstance(source, Patched):
            yield from _leaves([source.base, *source.grafts.values(), *source.overlays.values()])
        else:
            yield source


def _saw_file(context: Context, step: Step, digest: bytes) -> bool:
    if not isinstance(step, SandboxedStep):
        return False
    for source in _leaves([*_sources_of(step), *step.toolchains.values()]):
        if isinstance(source, ProjectPath | ProjectView) and digest in (
            each.content for each in source.entries(context)
        ):
            return True
    return False


class _VendorsFiles:
    """The files of sources that were downloaded by hand, by their digests."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._digests: dict[str, frozenset[bytes] | None] = {}

    def are_in(self, step: Step, result: StepResult) -> bool:
        store = self._context.store
        for source in manual_sources(step):
            if source.artifact.id not in self._digests:
                self._digests[source.artifact.id] = self._digests_of(source)
            theirs = self._digests[source.artifact.id]
            if theirs is None or not has_content(store, result.content):
                return not result.signer  # There is no telling, unless it came from a cache.
            if any(entry.content in theirs for entry in records.read_listing(store.path(tree_name(result.content)))):
                return True
        return False

    def _digests_of(self, source: Download) -> frozenset[bytes] | None:
        """None if the store lacks it."""
        path = self._context.store.path(source.artifact.download)
        if not path.exists():
            return None
        digests = {file_digest(path)}
        if source.is_archive(self._context):
            tree, _ = unpacked(self._context, source.artifact, lambda advance: path)
            digests.update(entry.content for entry in records.read_listing(tree) if entry.size)
        return frozenset(digests)
