"""`pack` and `unpack`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from envlock.base import host, report
from envlock.base.errors import EnvlockError, some
from envlock.base.files import check_replaceable, replacing
from envlock.build.results import result_name, store_result
from envlock.cache import packs
from envlock.cache.writing import Sent, Upload, send
from envlock.context import Context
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
    context, project = workspace.context, workspace.project
    every = project.requests()
    for platform in request.platforms:
        if all(target.platform != platform for target in every):
            raise EnvlockError(f"no environment is for {platform}", f"there are {some({p.platform for p in every})}")
    names = {select_name(project, name) for name in request.environments} or set(project.environments)
    sources = not request.environments if request.sources is None else request.sources
    sources = sources or any(project.environments[name].outputs for name in names)
    default = [p.platform for p, r in every.items() if r.subdir == host.subdir()] or [p.platform for p in every]
    wanted = (target for target in every if target.environment in names or (sources and target.role is not Role.USER))
    targets = [target for target in wanted if target.platform in (request.platforms or default)]
    earlier = {name for path in request.without for name in packs.entries_of(path)}
    upload = Upload()
    upload.add_objects(fetch_all(workspace, targets, shareable_sources(workspace, request.also) if sources else []))
    if request.outputs or request.key:
        add_results(workspace, upload, workspace.read_lock(), request.key, request.also)
    with replacing(pack_file) as sink:
        writer = packs.PackWriter(sink, earlier)
        sent = send(context.store, writer, upload, connections=1)
        writer.finish()
    return sent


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
