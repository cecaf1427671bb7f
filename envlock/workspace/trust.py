"""All that a manifest asks of the user's trust, for `envlock trust` to show."""

import os
from collections.abc import Iterator
from pathlib import Path

from envlock import inputs
from envlock.base.trust import Ask, ProjectTrust
from envlock.build.plans.of_steps import toolchain_path
from envlock.cache import backends
from envlock.context import Context
from envlock.inputs.discovery import MANIFEST_NAMES, find_manifest
from envlock.inputs.view import top_of
from envlock.net import credentials
from envlock.project.model import Project
from envlock.project.requirements.pypi_parsing import direct, requirement
from envlock.sources.declared import local_files, own_path
from envlock.workspace.workspace import Workspace


def trust_here() -> tuple[ProjectTrust, set[Ask]]:
    """That of the project in or above the current folder, with all that it asks for."""
    if not find_manifest(os.getcwd()):
        # An import that was refused has left no manifest.
        with Context(offline=True, manifest=Path.cwd() / MANIFEST_NAMES[0]) as context:
            assert isinstance(context.trust, ProjectTrust)
            if refused := context.trust.refused():
                return context.trust, refused
    with Workspace(offline=True) as workspace:
        return workspace.trust, asks_of(workspace.project, workspace.trust) | workspace.trust.refused()


def asks_of(project: Project, trust: ProjectTrust) -> set[Ask]:
    """Each is required again where it is used, so one that is missed here is refused, and not let through."""
    asks: list[Ask | None] = []
    for text in project.secret_urls:
        asks += map(credentials.use_of_variables, credentials.addresses_in(text))
    for table in project.manifest.caches.values():
        asks += [backends.use_of_variables(table), backends.push_to(table) if table.push else None]
    asks += map(trust.ask_for_path, _shown_paths(project))
    asks += [trust.ask_for_path(path, writes=True) for path in (project.lock_path, project.root / "dist")]
    return {ask for ask in asks if ask}


def _shown_paths(project: Project) -> Iterator[str | Path]:
    manifest = project.manifest
    for name, table in manifest.sources.items():
        overlays = [table.overlay] if isinstance(table.overlay, str) else table.overlay.values()
        yield from (own_path(project, path).path for path in (table.path, *overlays) if path)
        yield from (project.root / (patch if isinstance(patch, str) else patch.file) for patch in table.patches)
        yield from local_files(project, name)
    for output in manifest.outputs.values():
        yield from (project.root / path for path in (*output.license_files, output.readme) if path)
    folders = (toolchain_path(project, toolchain.path) for toolchain in manifest.toolchains.values())
    yield from filter(inputs.is_folder, folders)
    texts: set[str] = set()
    for request in project.requests().values():
        texts.update(request.pypi, request.pypi_rules.overrides)
    for text in texts:
        url = requirement(text).url
        if url and direct(url).kind in ("path", "editable"):
            path = own_path(project, direct(url).location).path
            yield path
            if inputs.is_folder(path):  # A build sees the repository around it.
                yield top_of(inputs.real_path(path), str(project.root))[0]
