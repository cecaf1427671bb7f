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
from envlock.sources.downloaded import Download
from envlock.sources.git import Checkout, remote_url, snapshot
from envlock.sources.model import Source
from envlock.sources.patched import Patched
from envlock.sources.paths import ProjectPath, check_for_build, read_for_build
from envlock.store.downloads import Artifact


def pin_sources(context: Context, project: Project, old: Lock, update: Collection[str]) -> dict[str, SourcePin]:
    def pinned(name: str) -> SourcePin:
        asked, known = project.sources[name], old.sources.get(name)
        if known and known.answers(asked) and name.lower() not in update:
            return known
        with located(f"source {name}"):
            if asked.git:
                commit, content = snapshot(
                    context, remote_url(asked.git, project.root), asked.ref, _submodules(asked, project.root)
                )
                return replace(asked, commit=commit, content=content)
            if asked.hashes:
                return asked
            for path in local_files(project, name):
                check_for_build(context, path)
            urls = with_variable_mirrors(_urls(project.manifest.sources[name], project.root))
            return replace(
                asked,
                sha256=fetch_unknown(context, name, [context.client.credentials.learn(url) for url in urls]).hashes[
                    "sha256"
                ],
            )

    return dict(zip(project.sources, workers.in_threads(pinned, project.sources, 8), strict=True))


def _submodules(pin: SourcePin, root: Path) -> dict[str, str] | None:
    named = pin.submodules if isinstance(pin.submodules, dict) else {}
    return {path: url and remote_url(url, root) for path, url in named.items()} if pin.submodules else None


def _urls(table: SourceTable, root: Path) -> list[str]:
    return [location_url(url, root) for url in table.urls]


def local_files(project: Project, name: str) -> list[Path]:
    """The files on this machine that a source names with no hash, so that it could learn what they hold."""
    table = project.manifest.sources[name]
    return [] if table.hashes else [path for url in _urls(table, project.root) if (path := local_path(url))]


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
    overlays = {"": table.overlay} if isinstance(table.overlay, str) else table.overlay
    patches = [Patch(patch) if isinstance(patch, str) else patch for patch in table.patches]
    if not (grafts or overlays or patches):
        return base
    read = [(patch.file, read_for_build(context, project.root / patch.file), patch.strip) for patch in patches]
    return Patched(name, base, grafts, {inner: own_path(project, path) for inner, path in overlays.items()}, read)


def _from_elsewhere(project: Project, lock: Lock, name: str) -> Source:
    table, pin = project.manifest.sources[name], lock.sources.get(name)
    if pin is None:
        lent = "give it a tag, branch or rev; without one it only lends its address to a submodule"
        raise EnvlockError(
            f"source {name} is not in the lock", "run `envlock lock`" if name in project.sources else lent
        )
    if pin.git:
        return Checkout(
            remote_url(pin.git, project.root), pin.commit, pin.content, pin.ref, _submodules(pin, project.root)
        )
    urls = _urls(table, project.root)
    given = table.manual if isinstance(table.manual, str) else unquote(urlsplit(urls[0]).path) if urls else name
    filename = table.rename or os.path.basename(given) or name
    if table.manual:  # Like makepkg, it takes the file from beside the manifest too.
        urls = [path.as_uri() for path in [project.root / given] if inputs.is_file(path)]
    return Download(
        name, Artifact(filename, pin.hashes, tuple(urls)), table.extract, table.hint if table.manual else None
    )
