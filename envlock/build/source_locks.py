"""Locking source packages: what building one needs, and what it will depend on."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.base.settings import Build
from envlock.build.backend import backend_step, toolbox_of
from envlock.build.environments import backend_results
from envlock.build.python_project import PythonProject
from envlock.index.pypi_metadata import Metadata, read_metadata
from envlock.lockfile.model import Lock, Pins, PypiFile, build_place
from envlock.lockfile.pypi_graph import version_of
from envlock.net.urls import local_path
from envlock.project.model import Place, Request
from envlock.project.other_tools import check_dependencys_sources
from envlock.project.platforms import system_for
from envlock.project.pypi import applies, path_text, project_name
from envlock.project.requirements import requirement
from envlock.project.toolchain import build_tools, compiler_bounds
from envlock.resolve.resolver import Resolver
from envlock.store.contents import files_of
from envlock.store.memos import remembered

MAX_BUILD_DEPTH = 6


class SourceLocks:
    """What the resolver asks when it meets source code."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._site, self._root = resolver.site, resolver.root

    def metadata(self, file: PypiFile, place: Place, cell: Pins, locked: Lock | None = None) -> Metadata:
        project = PythonProject(self._site, file, self._root)
        metadata = project.static_metadata() or self._dynamic_metadata(project, place, cell, locked)
        if file.is_local or file.kind == "git":
            check_dependencys_sources(project.folder, metadata.requires, cell.request)
        return metadata

    def _dynamic_metadata(self, project: PythonProject, place: Place, cell: Pins, locked: Lock | None) -> Metadata:
        file = project.file
        builders = locked.only([build_place(place, file.name)]) if locked else Lock()
        if cell.request.subdir != host.subdir():
            builders = Lock()
        # Only the search fills these in, and the backend never sees them.
        bare = replace(
            file, requires=(), requires_python=None, license=None, version="" if file.is_local else file.version
        )
        metadata = remembered(
            self._site.store,
            Metadata,
            partial(self._built_metadata, place),
            bare,
            Pins(cell.request, tuple(sorted(cell.conda, key=lambda each: each.name))),
            list(builders.places.items()),
            bytes(self._root) if file.is_local else b"",
            self._site.settings.build,
        )
        if not file.is_local:
            return metadata
        requires = tuple(self._with_relative_path(text) for text in metadata.requires)
        return replace(metadata, version=project.static_version(), requires=requires)

    def _with_relative_path(self, text: str) -> str:
        """A backend spells a path dependency from this checkout's place, and a lock serves every checkout."""
        url = requirement(text).url
        path = local_path(url) if url else None
        if not (url and path and path.is_relative_to(self._root)):
            return text
        fragment = "".join(url.partition("#")[1:])
        return text.replace(url, path_text(str(path.relative_to(self._root))) + fragment)

    def _built_metadata(
        self, place: Place, file: PypiFile, cell: Pins, builders: list[tuple[Place, Pins]], root: bytes, rules: Build
    ) -> Metadata:
        """`builders` are the locked environments that build it, if there are any yet."""
        project = PythonProject(self._site, file, self._root)
        if file.kind == "git":
            file = replace(file, version=project.version_from_tags())
            project = PythonProject(self._site, file, self._root)
        lock = Lock(dict(builders)) if builders else self._runnable(project, place, cell, self._resolver.previous)
        found = list(self._ask(file, place, lock, "metadata").glob("*.dist-info/METADATA"))
        return read_metadata(found[0]) if found else Metadata(fault="its backend wrote no metadata")

    def build_places(self, file: PypiFile, place: Place, cell: Pins, old: Lock) -> Lock:
        """The environment that builds `file` for `cell`, with those that its own sources need."""
        project = PythonProject(self._site, file, self._root)
        if cell.request.subdir == host.subdir():
            return self._runnable(project, place, cell, old)
        asked = self._runnable(project, place, cell).pins(build_place(place, file.name)).request.backend_asked
        return self._solve(project, place, cell, asked, old)

    def _runnable(self, project: PythonProject, place: Place, cell: Pins, old: Lock | None = None) -> Lock:
        """A build environment for this machine, holding what the backend asks for as well."""
        if cell.request.subdir != host.subdir():
            cell, old = self._twin_here(cell, place), None
        previous = old.places.get(build_place(place, project.file.name)) if old else None
        is_updated = project.file.name in map(project_name, self._resolver.update)
        if previous and previous.request.built_from == built_from(project) and not is_updated:
            return self._solve(project, place, cell, previous.request.backend_asked, old)
        lock = self._solve(project, place, cell, (), old)
        output = self._ask(project.file, place, lock, "requires")
        asked = tuple(sorted(msgspec.json.decode((output / "requires.json").read_bytes(), type=list[str])))
        return self._solve(project, place, cell, asked, lock) if asked else lock

    def _twin_here(self, cell: Pins, place: Place) -> Pins:
        python = cell.find("python")
        assert python is not None
        request = Request(
            host.subdir(),
            channels=cell.request.channels,
            requires=(f"python {'.'.join(python.version.split('.')[:2])}.*",),
            system=system_for(host.subdir(), [], {}),
            exclude_newer=cell.request.exclude_newer,
            pypi_rules=cell.request.pypi_rules,
        )
        return self._resolver.pins(place, request, [])

    def _solve(
        self, project: PythonProject, place: Place, cell: Pins, asked: tuple[str, ...], old: Lock | None
    ) -> Lock:
        name, system = project.file.name, project.build_system
        depth = place.environment.count("build:")
        if depth >= MAX_BUILD_DEPTH or (depth and name in place.environment.split(":")[-depth:]):
            raise EnvlockError(f"building {name} needs {name} itself", "allow a wheel of it, or of what it needs")
        wheels = [file.name for file in cell.pypi if file.is_wheel and file.kind != "url"]
        rules = cell.request.pypi_rules
        shared = wheels if applies(rules.no_build_isolation, name) else []
        request = msgspec.structs.replace(
            cell.request,
            requires=(),
            optional=build_tools(cell.request.subdir, cell.request.axes, project.is_native, project.has_cuda),
            constraints=tuple(compiler_bounds(cell.request.subdir, cell.request.axes, cell.request.system)),
            pypi=tuple(sorted({*system.requires, *asked, *shared})),
            pypi_rules=msgspec.structs.replace(rules, no_binary=(), no_build_isolation=()),
            solve_group=None,
            beside=None,
            backend=(system.build_backend, *system.backend_path),
            backend_asked=asked,
            built_from=built_from(project),
        )
        return self._resolver.build_lock(build_place(place, name), request, cell, old or Lock())

    def _ask(self, file: PypiFile, place: Place, lock: Lock, action: str) -> Path:
        toolbox = toolbox_of(self._site, lock, build_place(place, file.name), self._root)
        [result] = backend_results(self._site, [backend_step(self._site, file, toolbox, action)])
        return files_of(self._site.store, result.content)


def built_from(project: PythonProject) -> tuple[str, ...]:
    """What a backend's further requirements were found for. It changes only when they might."""
    if not project.file.is_local:
        return (project.file.commit or project.file.filename,)
    system = project.build_system
    return (project.file.kind, system.build_backend, *system.requires, *["compiled"] * project.is_native)


def _stated(facts: Metadata | PypiFile) -> object:
    """Two releases of a backend can spell one requirement differently."""
    return version_of(facts.version), set(map(requirement, facts.requires)), facts.requires_python


def changed_projects(
    resolver: Resolver, lock: Lock, requests: dict[Place, Request], entering: bool
) -> Iterator[tuple[Place, str]]:
    """Places that hold a project of the user's whose needs are no longer those that were locked.

    For `entering`, no backend is asked about a wheel that only `build` makes: it may read every file to answer.
    """
    site, root = resolver.site, resolver.root
    for place, pins in lock.places.items():
        if place not in requests:
            continue
        if requests[place] != pins.request:  # Its projects may be gone, so they are not read.
            yield from ((place, "its request changed") for file in pins.pypi if file.is_local)
            continue
        for file in pins.pypi:
            build = lock.places.get(build_place(place, file.name))
            if file.is_local and build:
                project = PythonProject(site, file, root)
                if build.request.built_from != built_from(project):
                    yield place, f"the way to build {file.name} ({file.location}) changed"
                    continue
                if entering and pins.request.beside and not project.static_metadata():
                    continue
                now = SourceLocks(resolver).metadata(file, place, pins, lock)
                if _stated(now) != _stated(file):
                    yield place, f"the version or dependencies of {file.name} ({file.location}) changed"
