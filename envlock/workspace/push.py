"""Sending a project's packages, sources and outputs to a cache."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from envlock import inputs
from envlock.base import host, report
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.settings import CacheTable
from envlock.base.trust import Untrusted
from envlock.build.one_wheel import as_last_built
from envlock.build.outcomes import Outcomes
from envlock.build.plan import Plan
from envlock.build.sharing import Reason, reasons_to_withhold, with_builds
from envlock.build.steps.step import Step
from envlock.cache.backends import open_backend, push_to
from envlock.cache.signing import Signer
from envlock.cache.writing import Sent, Upload, send
from envlock.context import Context
from envlock.lockfile.model import CondaFile, Lock, PypiFile
from envlock.project.builds.source_pins import SourcePin
from envlock.project.roles import Role
from envlock.workspace.fetch import crates_of, packages_of
from envlock.workspace.workspace import Workspace

_ADVICE = {
    Reason.KEY: "the signing key is among their sources; keep it outside the project",
    Reason.HOST: "they saw the host's own files",
    Reason.UNSIGNED: "they need a signature: give --key, or set signing-key",
}


def cache_named(context: Context, name: str, tables: Mapping[str, CacheTable], root: Path) -> tuple[CacheTable, Path]:
    """A configured cache by its name or address, or else whatever is at that address."""
    if name in tables:
        return tables[name], root
    known = context.settings.caches.get(name)
    for table, base in context.cache_tables:
        if table is known or ("://" in name and table.url.rstrip("/") == name.rstrip("/")):
            return table, base
    if not ("/" in name or name.startswith(".") or os.path.isdir(name)):
        hint = did_you_mean(
            name, [*tables, *context.settings.caches], f"write a new folder as ./{name}, and a server with http://"
        )
        raise EnvlockError(f"there is no cache named {name}", hint)
    return CacheTable(name, token=inputs.passed_on().get("ENVLOCK_CACHE_TOKEN", "")), Path.cwd()


def shareable_sources(workspace: Workspace, also: Collection[str]) -> list[str]:
    tables = workspace.project.manifest.sources
    if kept := [name for name in workspace.project.sources if tables[name].manual and "manual" not in also]:
        report.note(f"left out, as downloaded by hand: {some(kept)}; --also manual takes them")
    return [name for name in workspace.project.sources if name not in kept]


def add_results(workspace: Workspace, upload: Upload, lock: Lock, key: Path | None, also: Collection[str]) -> None:
    """Only what this store has. A result from elsewhere keeps its own signature."""
    context = workspace.context
    outcomes = Outcomes(context)
    steps, private = _steps_here(workspace, lock, outcomes)
    outcomes.look_up(with_builds(steps), however_confined=True)
    results = outcomes.results()
    key = key or context.signing_key
    signer = Signer(key) if key else None
    withheld: dict[Reason, list[str]] = {}
    for step, reasons in reasons_to_withhold(context, results, private, signer.file_digest if signer else None).items():
        result = results[step]
        if not result.signer and not signer:
            reasons = reasons | {Reason.UNSIGNED}
        standing = [reason for reason in Reason if reason in reasons and reason not in also]
        if standing:
            withheld.setdefault(standing[0], []).append(str(step))
            continue
        for each in (result, *step.companions(context)):
            upload.trees.add(each.content)
            upload.results.append(signer.signed(each) if signer and not each.signer else each)
    for reason, names in withheld.items():
        advice = _ADVICE.get(reason, f"--also {reason} takes them")
        report.note(f"left out: {some(names, 4)}; {advice}")


def _steps_here(workspace: Workspace, lock: Lock, outcomes: Outcomes) -> tuple[list[Step], set[Step]]:
    """All that this platform can have run, and the private ones among them."""
    context, project = workspace.context, workspace.project
    here = [target for target, pins in lock.targets.items() if pins.request.subdir == host.subdir()]
    plan = Plan(context, project, workspace.read_lock())
    steps: list[Step] = []
    for target in here:
        if target.role is Role.USER:
            steps += plan.scope.environment(target).builds.values()
    if not any(target.environment in project.tooling for target in here):
        return steps, set()
    steps += plan.steps()
    for output in as_last_built(context.store, outcomes, plan.outputs()):
        steps += [output.packing, *output.checks]
    return steps, plan.private_steps()


def push_project(
    workspace: Workspace, cache: str, key: Path | None = None, also: Collection[str] = (), force: bool = False
) -> Sent:
    """Send what this store has of the project, and the cache lacks."""
    context, project, lock = workspace.context, workspace.project, workspace.read_lock()
    backend = open_backend(context, *cache_named(context, cache, project.manifest.caches, project.root))
    upload = Upload()
    for file in packages_of(lock):
        _add_package(upload, file)
    upload.trees.update(crates_of(lock))
    for name in shareable_sources(workspace, also):
        if name in lock.sources:
            _add_source(upload, lock.sources[name])
    add_results(workspace, upload, lock, key, also)
    return send(context.store, backend, upload, force)


def _add_package(upload: Upload, file: CondaFile | PypiFile) -> None:
    if file.sha256:
        upload.downloads.add(f"sha256-{file.sha256}")
    elif isinstance(file, CondaFile):
        upload.downloads.add(f"md5-{file.md5}")
    elif file.content:
        upload.trees.update(filter(None, (file.content, file.history)))


def _add_source(upload: Upload, pin: SourcePin) -> None:
    upload.trees.update(filter(None, (pin.content, pin.history)))
    if pin.hashes:
        algorithm, digest = next(iter(pin.hashes.items()))
        upload.downloads.add(f"{algorithm}-{digest}")


@contextmanager
def pushing_afterwards(workspace: Workspace) -> Iterator[None]:
    """Push to the caches that ask for it, once a build has passed. Trust is asked for before the work."""
    for projects_own in workspace.project.manifest.caches.values():
        if projects_own.push:
            workspace.trust.require(push_to(projects_own))
    yield
    tables = {**workspace.context.settings.caches, **workspace.project.manifest.caches}
    for name, table in tables.items():
        if table.push:
            _push_or_warn(workspace, name)


def _push_or_warn(workspace: Workspace, name: str) -> None:
    """A cache that fails here must not fail the build."""
    try:
        report.note(f"pushed {push_project(workspace, name).sent} entries to {name}")
    except Untrusted:
        raise
    except (EnvlockError, OSError) as error:
        report.warn(f"nothing more was pushed to {name}: {getattr(error, 'message', error)}")
