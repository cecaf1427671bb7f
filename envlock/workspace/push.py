"""Sending a project's packages, sources and outputs to a cache."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from envlock import inputs
from envlock.base import host, report
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.settings import CacheTable
from envlock.base.trust import Untrusted
from envlock.build.builder import Builder
from envlock.build.plan import Plan
from envlock.build.python.backend import build_environment
from envlock.build.sharing import reasons_to_withhold, with_builds
from envlock.build.step import Step
from envlock.cache.backends import open_backend
from envlock.cache.signing import Signer
from envlock.cache.writing import Sent, Upload, send
from envlock.context import Context
from envlock.lockfile.model import CondaFile, Lock
from envlock.project.roles import Role
from envlock.workspace.fetch import packages_of
from envlock.workspace.workspace import Workspace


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
    context, project = workspace.context, workspace.project
    here = [target for target, pins in lock.targets.items() if pins.request.subdir == host.subdir()]
    steps: list[Step] = []
    for target in (target for target in here if target.role is Role.USER):
        steps += build_environment(context, lock, target, project.root).builds.values()
    private: set[Step] = set()
    if any(target.environment in project.tooling for target in here):
        plan = Plan(context, project, workspace.read_lock())
        private = plan.private_steps()
        steps += [*plan.steps(), *(step for packing, checks in plan.outputs() for step in (packing, *checks))]
    builder = Builder(context)
    builder.look_up(with_builds(steps), however_confined=True)
    results = {step: outcome.result for step, outcome in builder.outcomes.items()}
    signer = Signer(path) if (path := key or context.signing_key) else None
    kept: dict[str, list[str]] = {}
    for step, reasons in reasons_to_withhold(context, results, private, signer.file_digest if signer else None).items():
        result = results[step]
        for reason in sorted(reasons - set(also), key=lambda reason: (reason != "key", reason)) or ["unsigned"] * (
            not result.signer and not signer
        ):
            kept.setdefault(reason, []).append(str(step))
            break
        else:
            upload.trees.add(result.content)
            upload.results.append(signer.signed(result) if signer and not result.signer else result)
    advice = {
        "key": "the signing key is among their sources; keep it outside the project",
        "host": "they saw the host's own files",
        "unsigned": "they need a signature: give --key, or set signing-key",
    }
    for reason, names in kept.items():
        report.note(f"left out: {some(names, 4)}; {advice.get(reason, f'--also {reason} takes them')}")


def push_project(
    workspace: Workspace, cache: str, key: Path | None = None, also: Collection[str] = (), force: bool = False
) -> Sent:
    """Send what this store has of the project, and the cache lacks."""
    context, project, lock = workspace.context, workspace.project, workspace.read_lock()
    backend = open_backend(context, *cache_named(context, cache, project.manifest.caches, project.root))
    upload = Upload()
    for file in packages_of(lock):
        if file.sha256 or isinstance(file, CondaFile):
            upload.downloads.add(f"sha256-{file.sha256}" if file.sha256 else f"md5-{getattr(file, 'md5', '')}")
        elif file.content:
            upload.trees.add(file.content)
    for name in shareable_sources(workspace, also):
        if pin := lock.sources.get(name):
            upload.trees.update(filter(None, [pin.content]))
            upload.downloads.update(f"{algorithm}-{digest}" for algorithm, digest in list(pin.hashes.items())[:1])
    add_results(workspace, upload, lock, key, also)
    return send(context.store, backend, upload, force)


def push_after_build(workspace: Workspace) -> None:
    """A cache that fails here must not fail the build."""
    tables = {**workspace.context.settings.caches, **workspace.project.manifest.caches}
    for name in (name for name, table in tables.items() if table.push):
        try:
            report.note(f"pushed {push_project(workspace, name).sent} entries to {name}")
        except Untrusted:
            raise
        except (EnvlockError, OSError) as error:
            report.warn(f"nothing more was pushed to {name}: {getattr(error, 'message', error)}")
