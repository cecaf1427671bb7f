"""`pack` and `unpack`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from envlock.base import host, report
from envlock.base.errors import EnvlockError, some
from envlock.base.files import check_replaceable, replacing
from envlock.build.stored_results import result_name, store_result
from envlock.cache import packs
from envlock.cache.writing import Sent, Upload, send
from envlock.context import Context
from envlock.project.model import LockTarget, Project
from envlock.project.roles import Role
from envlock.store import records
from envlock.store.downloads import keep_for_good
from envlock.workspace.fetch import fetch_all
from envlock.workspace.push import add_results, shareable_sources
from envlock.workspace.select_environment import select_name
from envlock.workspace.workspace import Mode, Workspace


class PackRequest(msgspec.Struct, frozen=True):
    environments: Sequence[str] = ()
    platforms: Sequence[str] = ()
    sources: bool | None = None  # With the steps' environments. By default, unless environments are named.
    outputs: bool = False
    without: Sequence[Path] = ()
    key: Path | None = None
    also: Collection[str] = ()


def write_pack(workspace: Workspace, pack_file: Path, request: PackRequest, mode: Mode = "update") -> Sent:
    if pack_file.resolve() in [path.resolve() for path in request.without]:
        raise EnvlockError(f"{pack_file} would replace the pack that it builds on", "name another file")
    check_replaceable(pack_file, "a pack", packs.starts_a_pack)
    workspace.ensure_lock(mode)
    targets, with_sources = _selection(workspace.project, request)
    earlier = {name for path in request.without for name in packs.entries_of(path)}
    upload = Upload()
    sources = shareable_sources(workspace, request.also) if with_sources else []
    upload.add_objects(fetch_all(workspace, targets, sources))
    if request.outputs or request.key:
        add_results(workspace, upload, workspace.read_lock(), request.key, request.also)
    with replacing(pack_file) as sink:
        writer = packs.PackWriter(sink, earlier)
        sent = send(workspace.context.store, writer, upload, connections=1)
        writer.finish()
    return sent


def _selection(project: Project, request: PackRequest) -> tuple[list[LockTarget], bool]:
    """The targets to pack, and whether sources go with them."""
    platforms = _platforms(project, request.platforms)
    names = {select_name(project, name) for name in request.environments} or set(project.environments)
    with_sources = not request.environments if request.sources is None else request.sources
    chosen = [project.environments[name] for name in names]
    options = [
        each for one in chosen for request in one.requests.values() for each in request.pypi_rules.builds.values()
    ]
    if any(one.outputs for one in chosen) or any(each.sources for each in options):
        with_sources = True
    targets = []
    for target in project.requests():
        is_wanted = target.environment in names or (with_sources and target.role is not Role.USER)
        if is_wanted and target.platform in platforms:
            targets.append(target)
    return targets, with_sources


def _platforms(project: Project, asked: Sequence[str]) -> set[str]:
    """By default, those that this machine is, or else all."""
    requests = project.requests()
    every = {target.platform for target in requests}
    for platform in asked:
        if platform not in every:
            raise EnvlockError(f"no environment is for {platform}", f"there are {some(every)}")
    here = {target.platform for target, request in requests.items() if request.subdir == host.subdir()}
    return set(asked) or here or every


def unpack_into_store(context: Context, path: Path) -> int:
    """gc keeps what a pack brought, since a machine with no network could not get it again."""
    objects, results, lacking = packs.read_pack(context.store, path)
    for result in results:
        if not records.is_whole(context.store.path(result_name(result.key))):
            store_result(context.store, result)
    keep_for_good(context.store, [*objects, *(result_name(result.key) for result in results)])
    if lacking:
        report.warn(f"{path} leaves out {len(lacking)} entries that an earlier pack held; unpack that one too")
    return len(objects) + len(results)
