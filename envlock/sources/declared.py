"""The manifest's `[sources]`: pinning them, and making them ready to use."""

import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from envlock import inputs
from envlock.base import workers
from envlock.base.errors import EnvlockError
from envlock.context import Context
from envlock.fetch.downloads import fetch_unknown
from envlock.lockfile.model import Lock
from envlock.net.urls import local_path, location_url, with_variable_mirrors
from envlock.project.builds.matrix import grafted
from envlock.project.builds.source_pins import SourcePin
from envlock.project.manifest.build_schema import Patch, SourceTable
from envlock.project.manifest.validation import located
from envlock.project.model import Project
from envlock.sources.archives import Sdist
from envlock.sources.downloaded import Download
from envlock.sources.git import Checkout, Submodules, remote_url, snapshot
from envlock.sources.model import Source
from envlock.sources.patched import Patched, PatchFile
from envlock.sources.paths import ProjectPath, check_for_build, read_for_build
from envlock.sources.sdists import DeclaredSdist, pin_sdist, sdist_file
from envlock.store.downloads import Artifact


def pin_sources(context: Context, project: Project, old: Lock, update: Collection[str]) -> dict[str, SourcePin]:
    """A pin is kept while it answers the manifest, unless its name is in `update`."""

    def pinned(name: str) -> SourcePin:
        known = None if name.lower() in update else old.sources.get(name)
        if known and known.answers(project.sources[name]):
            return known
        with located(f"source {name}"):
            return _new_pin(context, project, name, known)

    pins = workers.in_threads(pinned, project.sources, 8)
    return dict(zip(project.sources, pins, strict=True))


def _new_pin(context: Context, project: Project, name: str, known: SourcePin | None) -> SourcePin:
    asked = project.sources[name]
    if asked.git:
        url = remote_url(asked.git, project.root)
        ref = asked.ref
        if known and known.answers(replace(asked, lfs=known.lfs, with_history=known.with_history)):
            ref = known.commit  # Only what is taken of the commit changes, so a branch does not move.
        found = snapshot(context, url, ref, _submodules(asked, project.root), asked.lfs, asked.with_history)
        return replace(asked, commit=found.commit, content=found.content, history=found.history)
    if asked.pypi:
        return pin_sdist(context, asked, project.root)
    if asked.hashes:
        return asked
    for path in local_files(project, name):
        check_for_build(context, path)
    urls = with_variable_mirrors(_urls(project.manifest.sources[name], project.root))
    artifact = fetch_unknown(context, name, [context.client.credentials.learn(url) for url in urls])
    return replace(asked, sha256=artifact.hashes["sha256"])


def _submodules(pin: SourcePin, root: Path) -> Submodules:
    if not pin.submodules:
        return None
    if not isinstance(pin.submodules, dict):
        return {}
    return {path: remote_url(url, root) if url else "" for path, url in pin.submodules.items()}


def _urls(table: SourceTable, root: Path) -> list[str]:
    return [location_url(url, root) for url in table.urls]


def local_files(project: Project, name: str) -> list[Path]:
    """The files on this machine that a source names with no hash, so that it could learn what they hold."""
    table = project.manifest.sources[name]
    if table.hashes:
        return []
    paths = [local_path(url) for url in _urls(table, project.root)]
    return [path for path in paths if path]


def own_path(project: Project, path: str) -> ProjectPath:
    return ProjectPath(os.path.normpath(project.root / inputs.expand_user(path)), str(project.root))


def declared_source(context: Context, project: Project, lock: Lock, name: str) -> Source:
    table = project.manifest.sources[name]
    for path in local_files(project, name):
        check_for_build(context, path)
    base = own_path(project, table.path) if table.path else _from_elsewhere(project, lock, name)
    grafts = {
        path: declared_source(context, project, lock, other)
        for path, other in grafted(table, project.manifest.sources).items()
    }
    patches = [_read_patch(context, project, patch) for patch in table.patches]
    overlays = _overlays(project, table)
    if grafts or overlays or patches:
        return Patched(name, base, grafts, overlays, patches)
    return base


def _overlays(project: Project, table: SourceTable) -> dict[str, ProjectPath]:
    if isinstance(table.overlay, str):
        return {"": own_path(project, table.overlay)}
    return {inner: own_path(project, path) for inner, path in table.overlay.items()}


def _read_patch(context: Context, project: Project, patch: Patch | str) -> PatchFile:
    if isinstance(patch, str):
        patch = Patch(patch)
    return PatchFile(patch.file, read_for_build(context, project.root / patch.file), patch.strip)


def _from_elsewhere(project: Project, lock: Lock, name: str) -> Source:
    """A source that is not a path, as the lock has it."""
    pin = lock.sources.get(name)
    if pin is None:
        if name in project.sources:
            hint = "run `envlock lock`"
        else:
            hint = "give it a tag, branch or rev; without one it only lends its address to a submodule"
        raise EnvlockError(f"source {name} is not in the lock", hint)
    if pin.git:
        url = remote_url(pin.git, project.root)
        submodules = _submodules(pin, project.root)
        return Checkout(url, pin.commit, pin.content, pin.ref, submodules, pin.history, name, may_lack_lfs_data=pin.lfs)
    if pin.pypi:
        return DeclaredSdist(name, Sdist(sdist_file(pin), str(project.root)))
    return _download(project, name, pin)


def _download(project: Project, name: str, pin: SourcePin) -> Download:
    table = project.manifest.sources[name]
    urls = _urls(table, project.root)
    if isinstance(table.manual, str):
        given_path = table.manual
    elif urls:
        given_path = unquote(urlsplit(urls[0]).path)
    else:
        given_path = name
    filename = table.rename or os.path.basename(given_path) or name
    if not table.manual:
        return Download(name, Artifact(filename, pin.hashes, tuple(urls)), table.extract)
    beside_manifest = project.root / given_path  # Like makepkg, it takes the file from there too.
    urls = [beside_manifest.as_uri()] if inputs.is_file(beside_manifest) else []
    return Download(name, Artifact(filename, pin.hashes, tuple(urls)), table.extract, manual_hint=table.hint)
