"""Locking source packages: what building one needs, and what it will depend on."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.digest import key_of
from envlock.base.errors import EnvlockError
from envlock.base.settings import Build
from envlock.build.environments import backend_results
from envlock.build.python.hook_request import REQUIRES_FILE, Hook
from envlock.build.python.project import PythonProject
from envlock.build.scope import BuildScope
from envlock.index.pypi_metadata import Metadata, read_metadata
from envlock.lockfile.model import Lock, Pins, PypiFile, build_target
from envlock.lockfile.pypi_graph import version_of
from envlock.net.urls import local_path
from envlock.project.builds.base_tools import (
    UTILITIES,
    Language,
    build_tools,
    compiler_bounds,
    compiler_spec,
    for_own_platform,
)
from envlock.project.builds.source_pins import SourcePin
from envlock.project.manifest.other_tools import check_dependencys_sources
from envlock.project.matrix import python_spec
from envlock.project.model import LockTarget, Project, Request
from envlock.project.platforms import system_for
from envlock.project.requirements.pypi import applies, path_text, project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.project.roles import Role, packages_being_built
from envlock.resolve.conflict import Conflict
from envlock.resolve.resolver import Resolver
from envlock.store.contents import files_of
from envlock.store.memos import remembered

MAX_BUILD_DEPTH = 6
MaybeMetadata = TypeVar("MaybeMetadata", Metadata, Metadata | None)


class SourceLocks:
    """What the resolver asks when it meets source code."""

    def __init__(self, resolver: Resolver, project: Project, sources: dict[str, SourcePin]) -> None:
        self._resolver, self._project, self._sources = resolver, project, sources
        self._context, self._root = resolver.context, resolver.root
        self._python_project = self._scope(Lock()).python_project

    def _scope(self, lock: Lock) -> BuildScope:
        return BuildScope(self._context, self._project, Lock(lock.targets, self._sources))

    def stated_metadata(self, file: PypiFile, request: Request) -> Metadata | None:
        project = self._python_project(file)
        return _checked(project, project.static_metadata(), request)

    def built_metadata(self, file: PypiFile, target: LockTarget, cell: Pins, locked: Lock | None = None) -> Metadata:
        project = self._python_project(file)
        return _checked(project, self._dynamic_metadata(project, target, cell, locked), cell.request)

    def shared_wheels(self, file: PypiFile, cell: Pins) -> tuple[PypiFile, ...]:
        wheels = [each for each in cell.pypi if each.is_wheel and each.kind != "url"]
        if not applies(cell.request.pypi_rules.no_build_isolation, file.name):
            names = set(map(project_name, self._python_project(file).build_system.requires))
            wheels = [each for each in wheels if each.name in names]
        return tuple(sorted(wheels, key=lambda each: each.name))

    def why_changed(self, file: PypiFile, target: LockTarget, lock: Lock, entering: bool) -> str:
        """For a project of the user's: why its needs are no longer those that were locked, or "".

        For `entering`, no backend is asked about a wheel that only `build` makes: it may read every file to answer.
        """
        build = lock.targets.get(build_target(target, file.name))
        if build is None:
            return ""
        project = self._python_project(file)
        if build.request.built_from != self._built_from(project, build.request) or _lacks_tools(project, build):
            return f"the way to build {file.name} ({file.location}) changed"
        if not project.is_users_folder:
            return ""
        cell = lock.targets[target]
        metadata = self.stated_metadata(file, cell.request)
        if entering and target.role is Role.WHEEL and not metadata:
            return ""
        if _stated(metadata or self.built_metadata(file, target, cell, lock)) != _stated(file):
            return f"the version or dependencies of {file.name} ({file.location}) changed"
        return ""

    def _built_from(self, project: PythonProject, request: Request) -> tuple[str, ...]:
        """What a backend's further requirements were found for. It changes only when they might."""
        file = project.file
        if not file.is_local:
            return (file.commit or file.filename,)
        if not project.is_users_folder:
            return (key_of(project.source.identity(self._context)),)
        facts = [file.kind, project.build_system.build_backend, *project.build_system.requires]
        if _languages(project, request):
            facts.append(Language.C.value)
        if project.cargo_lock:
            facts.append(f"Cargo.lock {(inputs.digest(project.cargo_lock) or b'').hex()[:16]}")
        return tuple(facts)

    def _dynamic_metadata(
        self, project: PythonProject, target: LockTarget, cell: Pins, locked: Lock | None
    ) -> Metadata:
        file = project.file
        builders = Lock()
        if locked and cell.request.subdir == host.subdir():
            builders = locked.only([build_target(target, file.name)])
        # Only the search fills these in, and the backend never sees them.
        bare = replace(file, requires=(), requires_python=None, license=None)
        if file.is_local:
            bare = replace(bare, version="")
        conda = tuple(sorted(cell.conda, key=lambda each: each.name))
        sources = [self._scope(Lock()).source(name) for name in cell.request.pypi_rules.options_for(file.name).sources]
        if file.is_local and not project.is_users_folder:
            sources.append(project.source)
        metadata = remembered(
            self._context.store,
            Metadata,
            partial(self._built_metadata, target),
            bare,
            Pins(cell.request, conda, self.shared_wheels(file, cell)),
            list(builders.targets.items()),
            (bytes(self._root) if file.is_local else b"", [source.identity(self._context) for source in sources]),
            self._context.settings.build,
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
        self,
        target: LockTarget,
        file: PypiFile,
        cell: Pins,
        builders: list[tuple[LockTarget, Pins]],
        origins: object,
        rules: Build,
    ) -> Metadata:
        """`builders` are the locked environments that build it, if any yet. `origins` and `rules` are for the memo."""
        project = self._python_project(file)
        lock = Lock(dict(builders)) if builders else self._runnable(project, target, cell, self._resolver.previous)
        found = list(self._ask(file, target, lock, Hook.METADATA).glob("*.dist-info/METADATA"))
        return read_metadata(found[0]) if found else Metadata(fault="its backend wrote no metadata")

    def build_targets(self, file: PypiFile, target: LockTarget, cell: Pins, old: Lock) -> Lock:
        """The environment that builds `file` for `cell`, with those that its own sources need."""
        project = self._python_project(file)
        if cell.request.subdir == host.subdir():
            return self._runnable(project, target, cell, old)
        here = self._runnable(project, target, cell).pins(build_target(target, file.name)).request
        return self._with_crates(self._solve(project, target, cell, here.backend_asked, old), target, file, here.crates)

    def _runnable(self, project: PythonProject, target: LockTarget, cell: Pins, old: Lock | None = None) -> Lock:
        """A build environment for this machine, holding what the backend asks for as well."""
        file = project.file
        if cell.request.subdir != host.subdir():
            cell, old = self._twin_here(file, cell, target), None
        previous = old.targets.get(build_target(target, file.name)) if old else None
        if previous and self._was_asked_alike(project, previous.request, cell.request):
            lock = self._solve(project, target, cell, previous.request.backend_asked, old)
            return self._with_crates(lock, target, file, previous.request.crates)
        lock = self._solve(project, target, cell, (), old)
        crates = self._crates(project, lock.pins(build_target(target, file.name)))
        lock = self._with_crates(lock, target, file, crates)
        output = self._ask(file, target, lock, Hook.REQUIRES)
        asked = tuple(sorted(msgspec.json.decode((output / REQUIRES_FILE).read_bytes(), type=list[str])))
        return (
            self._with_crates(self._solve(project, target, cell, asked, lock), target, file, crates) if asked else lock
        )

    def _was_asked_alike(self, project: PythonProject, previous: Request, cell: Request) -> bool:
        name = project.file.name
        if name in map(project_name, self._resolver.update) or previous.built_from != self._built_from(project, cell):
            return False
        return previous.pypi_rules.options_for(name) == cell.pypi_rules.options_for(name)

    def _crates(self, project: PythonProject, build: Pins) -> str:
        if not (project.cargo_lock and build.find("rust")):
            return ""
        vendor = partial(self._scope(Lock()).vendor, project, build)
        # Every cell has the same crates.
        return self._resolver.catalog.once(("crates", project.cargo_lock), vendor)

    def _with_crates(self, lock: Lock, target: LockTarget, file: PypiFile, crates: str) -> Lock:
        build = build_target(target, file.name)
        pins = lock.targets[build]
        return Lock(lock.targets | {build: replace(pins, request=replace(pins.request, crates=crates))})

    def _twin_here(self, file: PypiFile, cell: Pins, target: LockTarget) -> Pins:
        python = cell.find("python")
        assert python is not None
        request = Request(
            host.subdir(),
            channels=cell.request.channels,
            requires=(python_spec(python.minor_version + ("t" if python.is_free_threaded else "")),),
            system=system_for(host.subdir(), [], {}),
            exclude_newer=cell.request.exclude_newer,
            pypi_rules=cell.request.pypi_rules,
        )
        # A setup.py may import what the cell has, so the twin has it too where this machine can.
        libraries = [f"{each.name} =={each.version}" for each in cell.conda if each.is_python_library]
        wheels = [f"{each.name}=={each.version.partition('+')[0]}" for each in self.shared_wheels(file, cell)]
        if libraries or wheels:
            with suppress(Conflict):
                full = replace(request, requires=(*request.requires, *libraries), pypi=tuple(wheels))
                return self._resolver.pins(target, full, [])
        return self._resolver.pins(target, request, [])

    def _solve(
        self, project: PythonProject, target: LockTarget, cell: Pins, asked: tuple[str, ...], old: Lock | None
    ) -> Lock:
        name, system = project.file.name, project.build_system
        waiting = packages_being_built(target.environment)
        if len(waiting) >= MAX_BUILD_DEPTH or name in waiting:
            raise EnvlockError(f"building {name} needs {name} itself", "allow a wheel of it, or of what it needs")
        subdir, rules = cell.request.subdir, cell.request.pypi_rules
        is_isolated = not applies(rules.no_build_isolation, name)
        shared = [] if is_isolated else [file.name for file in self.shared_wheels(project.file, cell)]
        options, languages = rules.options_for(name), _languages(project, cell.request)
        required, optional = list(options.dependencies), _tools(cell, languages)
        if options.compiler == "none":  # It may bring its own.
            optional += UTILITIES
        elif options.compiler:
            required.append(compiler_spec(subdir, options.compiler))
        elif languages:
            optional.append(compiler_spec(subdir, ""))
        request = msgspec.structs.replace(
            cell.request,
            requires=tuple(sorted(for_own_platform(spec, subdir) for spec in required)),
            optional=tuple(sorted(optional)),
            constraints=tuple(compiler_bounds(subdir, cell.request.axes, cell.request.system)),
            pypi=tuple(sorted({*system.requires, *asked, *shared})),
            pypi_rules=msgspec.structs.replace(rules, no_binary=(), no_build_isolation=()),
            solve_group=None,
            beside=None,
            under_test="",
            backend=(system.build_backend, *system.backend_path),
            backend_asked=asked,
            built_from=self._built_from(project, cell.request),
            crates="",
        )
        return self._resolver.build_lock(build_target(target, name), request, cell, old or Lock())

    def _ask(self, file: PypiFile, target: LockTarget, lock: Lock, hook: Hook) -> Path:
        scope = self._scope(lock)
        step = scope.backend_step(file, scope.environment(build_target(target, file.name)), hook)
        [result] = backend_results(self._context, [step])
        return files_of(self._context.store, result.content)


def _languages(project: PythonProject, request: Request) -> set[Language]:
    compiler = request.pypi_rules.options_for(project.file.name).compiler
    if compiler == "none":
        return set()
    return project.languages | {Language.C} if compiler else project.languages


def _tools(cell: Pins, languages: set[Language]) -> list[str]:
    python = cell.find("python")
    return build_tools(cell.request.subdir, cell.request.axes, python.version if python else "", languages)


def _lacks_tools(project: PythonProject, build: Pins) -> bool:
    """Such as nvcc, after the first .cu file. A CMakeLists.txt may be no part of the backend's build."""
    if not project.is_users_folder:
        return False
    needed = _tools(build, _languages(project, build.request) - {Language.CMAKE})
    return not set(needed) <= set(build.request.optional)


def _checked(project: PythonProject, metadata: MaybeMetadata, request: Request) -> MaybeMetadata:
    if metadata and (project.file.is_local or project.file.kind == "git"):
        check_dependencys_sources(project.folder, metadata.requires, request)
    return metadata


def _stated(facts: Metadata | PypiFile) -> object:
    """Two releases of a backend can spell one requirement differently."""
    return version_of(facts.version), set(map(requirement, facts.requires)), facts.requires_python
