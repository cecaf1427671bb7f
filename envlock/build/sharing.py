"""Which of a build's outputs must stay on this machine."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from envlock.build.builder import in_order
from envlock.build.step import Step
from envlock.context import Context
from envlock.inputs.files import file_digest
from envlock.sources.archives import unpacked
from envlock.sources.downloaded import Download
from envlock.sources.model import Source
from envlock.sources.patched import Patched
from envlock.sources.paths import ProjectPath
from envlock.store import records
from envlock.store.contents import has_content, tree_name
from envlock.store.substitutes import StepResult


def manual_sources(source: Source) -> Iterator[Download]:
    if isinstance(source, Patched):
        for inner in (source.base, *source.grafts.values()):
            yield from manual_sources(inner)
    elif isinstance(source, Download) and source.manual_hint is not None:
        yield source


def with_builds(steps: Iterable[Step]) -> list[Step]:
    """In order, with the steps that build packages for their environments."""
    found = in_order(step for step in steps if not step.traced)
    for step in found:
        found += [build for build in step.toolbox.builds.values() if build not in found and not build.traced]
    return found


def _own_paths(source: Source) -> Iterator[ProjectPath]:
    if isinstance(source, Patched):
        for inner in (source.base, *source.grafts.values(), *source.overlays.values()):
            yield from _own_paths(inner)
    elif isinstance(source, ProjectPath):
        yield source


def _saw_file(context: Context, step: Step, digest: bytes) -> bool:
    paths = [path for source in (*step.sources.values(), *step.toolchains.values()) for path in _own_paths(source)]
    return any(entry.content == digest for path in paths for entry in path.entries(context))


def reasons_to_withhold(
    context: Context, results: Mapping[Step, StepResult], private: set[Step], key: bytes | None
) -> dict[Step, set[str]]:
    """Any of "private", "manual", "unconfined", "host" and "key", for each step. They pass on to what needs it.

    `key` is the digest of the signing key's file.
    """

    @cache
    def vendors_files(download_id: str) -> frozenset[bytes] | None:
        source = sources[download_id]
        path = context.store.path(source.artifact.download)
        if not path.exists():
            return None
        digests = {file_digest(path)}
        if source.is_archive(context):
            tree, _ = unpacked(context, source.artifact, lambda advance: path)
            digests.update(entry.content for entry in records.read_listing(tree) if entry.size)
        return frozenset(digests)

    def holds_vendors_files(step: Step) -> bool:
        for source in (manual for each in step.sources.values() for manual in manual_sources(each)):
            sources[source.artifact.id] = source
            theirs, content = vendors_files(source.artifact.id), results[step].content
            if theirs is None or not has_content(context.store, content):
                return not results[step].signer  # There is no telling, unless it came from a cache.
            if any(entry.content in theirs for entry in records.read_listing(context.store.path(tree_name(content)))):
                return True
        return False

    sources: dict[str, Download] = {}
    reasons: dict[Step, set[str]] = {}
    for step in in_order(results):
        result = results[step]
        tests = {
            "private": step in private,
            "manual": holds_vendors_files(step),
            "unconfined": result.sandbox == "none",
            "host": result.host,
            "key": key is not None and _saw_file(context, step, key),
        }
        reasons[step] = {name for name, holds in tests.items() if holds}.union(
            *(reasons[n] for n in step.needs.values())
        )
    return reasons
