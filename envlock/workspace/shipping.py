"""Sending a project's packages, sources and outputs to a cache or into a pack."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from envlock import inputs
from envlock.base import host, report
from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.files import check_replaceable, replacing
from envlock.base.settings import CacheTable
from envlock.base.trust import Untrusted
from envlock.build.backend import toolbox_of
from envlock.build.builder import Builder
from envlock.build.plan import Plan
from envlock.build.results import result_name, store_result
from envlock.build.sharing import reasons_to_withhold, with_builds
from envlock.build.step import Step
from envlock.cache import packs
from envlock.cache.backends import open_backend
from envlock.cache.signing import Signer
from envlock.cache.writing import Sent, Shipment, send
from envlock.lockfile.model import CondaFile, Lock
from envlock.store import records
from envlock.store.downloads import keep_for_good
from envlock.store.site import Site
from envlock.workspace.choose import choose_name
from envlock.workspace.fetching import fetch_all, packages_of
from envlock.workspace.workspace import Mode, Workspace

WITHHELD = ("manual", "private", "unconfined")


def cache_named(site: Site, name: str, tables: Mapping[str, CacheTable], root: Path) -> tuple[CacheTable, Path]:
    """A configured cache by its name or address, or else whatever is at that address."""
    if name in tables:
        return tables[name], root
    known = site.settings.caches.get(name)
    for table, base in site.cache_tables:
        if table is known or ("://" in name and table.url.rstrip("/") == name.rstrip("/")):
            return table, base
    if not ("/" in name or name.startswith(".") or os.path.isdir(name)):
        hint = did_you_mean(
            name, [*tables, *site.settings.caches], f"write a new folder as ./{name}, and a server with http://"
        )
        raise EnvlockError(f"there is no cache named {name}", hint)
    return CacheTable(name, token=inputs.passed_on().get("ENVLOCK_CACHE_TOKEN", "")), Path.cwd()


def _shareable_sources(workspace: Workspace, also: Collection[str]) -> list[str]:
    tables = workspace.project.manifest.sources
    if kept := [name for name in workspace.project.sources if tables[name].manual and "manual" not in also]:
        report.note(f"left out, as downloaded by hand: {some(kept)}; --also manual takes them")
    return [name for name in workspace.project.sources if name not in kept]


def _add_results(workspace: Workspace, shipment: Shipment, lock: Lock, key: Path | None, also: Collection[str]) -> None:
    """Only what this store has. A result from elsewhere keeps its own signature."""
    site, project = workspace.site, workspace.project
    here = [place for place, pins in lock.places.items() if pins.request.subdir == host.subdir()]
    steps: list[Step] = []
    for place in (place for place in here if ":" not in place.environment):
        steps += toolbox_of(site, lock, place, project.root).builds.values()
    private: set[Step] = set()
    if any(place.environment in project.tooling for place in here):
        plan = Plan(site, project, workspace.read_lock())
        private = plan.private_steps()
        steps += [*plan.steps(), *(step for packing, checks in plan.outputs() for step in (packing, *checks))]
    builder = Builder(site)
    builder.look_up(with_builds(steps), however_confined=True)
    results = {step: outcome.result for step, outcome in builder.outcomes.items()}
    signer = Signer(path) if (path := key or site.signing_key) else None
    kept: dict[str, list[str]] = {}
    for step, reasons in reasons_to_withhold(site, results, private, signer.file_digest if signer else None).items():
        result = results[step]
        for reason in sorted(reasons - set(also), key=lambda reason: (reason != "key", reason)) or ["unsigned"] * (
            not result.signer and not signer
        ):
            kept.setdefault(reason, []).append(str(step))
            break
        else:
            shipment.trees.add(result.content)
            shipment.claims.append(signer.signed(result) if signer and not result.signer else result)
    advice = {
        "key": "the signing key is among their sources; keep it outside the project",
        "host": "they saw the host's own files",
        "unsigned": "they need a signature: give --key, or set signing-key",
    }
    for reason, names in kept.items():
        report.note(f"left out: {some(names, 4)}; {advice.get(reason, f'--also {reason} takes them')}")


def push(
    workspace: Workspace, cache: str, key: Path | None = None, also: Collection[str] = (), force: bool = False
) -> Sent:
    """Send what this store has of the project, and the cache lacks."""
    site, project, lock = workspace.site, workspace.project, workspace.read_lock()
    backend = open_backend(site, *cache_named(site, cache, project.manifest.caches, project.root))
    shipment = Shipment()
    for file in packages_of(lock):
        if file.sha256 or isinstance(file, CondaFile):
            shipment.downloads.add(f"sha256-{file.sha256}" if file.sha256 else f"md5-{getattr(file, 'md5', '')}")
        elif file.content:
            shipment.trees.add(file.content)
    for name in _shareable_sources(workspace, also):
        if pin := lock.sources.get(name):
            shipment.trees.update(filter(None, [pin.content]))
            shipment.downloads.update(f"{algorithm}-{digest}" for algorithm, digest in list(pin.hashes.items())[:1])
    _add_results(workspace, shipment, lock, key, also)
    return send(site.store, backend, shipment, force)


def push_after_build(workspace: Workspace) -> None:
    """A cache that fails here must not fail the build."""
    tables = {**workspace.site.settings.caches, **workspace.project.manifest.caches}
    for name in (name for name, table in tables.items() if table.push):
        try:
            report.note(f"pushed {push(workspace, name).sent} entries to {name}")
        except Untrusted:
            raise
        except (EnvlockError, OSError) as error:
            report.warn(f"nothing more was pushed to {name}: {getattr(error, 'message', error)}")


class PackRequest(msgspec.Struct, frozen=True):
    environments: Sequence[str] = ()
    platforms: Sequence[str] = ()
    sources: bool | None = None  # With the steps' environments. By default, unless environments are named.
    outputs: bool = False
    without: Sequence[Path] = ()
    key: Path | None = None
    also: Collection[str] = ()


def pack(workspace: Workspace, target: Path, request: PackRequest, mode: Mode = "update") -> Sent:
    if target.resolve() in [path.resolve() for path in request.without]:
        raise EnvlockError(f"{target} would replace the pack that it builds on", "name another file")
    check_replaceable(target, "a pack", packs.starts_a_pack)
    workspace.ensure_lock(mode)
    site, project = workspace.site, workspace.project
    every = project.requests()
    for platform in request.platforms:
        if all(place.platform != platform for place in every):
            raise EnvlockError(f"no environment is for {platform}", f"there are {some({p.platform for p in every})}")
    names = {choose_name(project, name) for name in request.environments} or set(project.environments)
    sources = not request.environments if request.sources is None else request.sources
    sources = sources or any(project.environments[name].outputs for name in names)
    default = [p.platform for p, r in every.items() if r.subdir == host.subdir()] or [p.platform for p in every]
    wanted = (place for place in every if place.environment in names or (sources and ":" in place.environment))
    places = [place for place in wanted if place.platform in (request.platforms or default)]
    earlier = {name for path in request.without for name in packs.entries_of(path)}
    shipment = Shipment()
    shipment.add_objects(fetch_all(workspace, places, _shareable_sources(workspace, request.also) if sources else []))
    if request.outputs or request.key:
        _add_results(workspace, shipment, workspace.read_lock(), request.key, request.also)
    with replacing(target) as sink:
        writer = packs.PackWriter(sink, earlier)
        sent = send(site.store, writer, shipment, connections=1)
        writer.finish()
    return sent


def unpack(site: Site, path: Path) -> int:
    """gc keeps what a pack brought, since a machine with no network could not get it again."""
    objects, claims, lacking = packs.read_pack(site.store, path)
    for claim in claims:
        if not records.is_whole(site.store.path(result_name(claim.key))):
            store_result(site.store, claim)
    keep_for_good(site.store, [*objects, *(result_name(claim.key) for claim in claims)])
    if lacking:
        report.warn(f"{path} leaves out {len(lacking)} entries that an earlier pack held; unpack that one too")
    return len(objects) + len(claims)
