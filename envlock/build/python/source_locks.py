"""Locking source packages: what building one needs, and what it will depend on."""

from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.base.settings import Build
from envlock.build.environments import backend_results
from envlock.build.python.backend_steps import backend_step, build_environment
from envlock.build.python.hook_request import REQUIRES_FILE, Hook
from envlock.build.python.project import PythonProject
from envlock.index.pypi_metadata import Metadata, read_metadata
from envlock.lockfile.model import Lock, Pins, PypiFile, build_target
from envlock.lockfile.pypi_graph import version_of
from envlock.net.urls import local_path
from envlock.project.builds.base_tools import build_tools, compiler_bounds
from envlock.project.manifest.other_tools import check_dependencys_sources
from envlock.project.model import LockTarget, Request
from envlock.project.platforms import system_for
from envlock.project.requirements.pypi import applies, path_text, project_name
from envlock.project.requirements.pypi_parsing import requirement
from envlock.project.roles import Role, packages_being_built
from envlock.resolve.resolver import Resolver
from envlock.store.contents import files_of
from envlock.store.memos import remembered

MAX_BUILD_DEPTH = 6


class SourceLocks:
    """What the resolver asks when it meets source code."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._context, self._root = resolver.context, resolver.root

    def metadata(self, file: PypiFile, target: LockTarget, cell: Pins, locked: Lock | None = None) -> Metadata:
        project = PythonProject(self._context, file, self._root)
        metadata = project.static_metadata() or self._dynamic_metadata(project, target, cell, locked)
        if file.is_local or file.kind == "git":
            check_dependencys_sources(project.folder, metadata.requires, cell.request)
        return metadata

    def why_changed(self, file: PypiFile, target: LockTarget, lock: Lock, entering: bool) -> str:
        """For a project of the user's: why its needs are no longer those that were locked, or "".

        For `entering`, no backend is asked about a wheel that only `build` makes: it may read every file to answer.
        """
        build = lock.targets.get(build_target(target, file.name))
        if build is None:
            return ""
        project = PythonProject(self._context, file, self._root)
        if build.request.built_from != built_from(project):
            return f"the way to build {file.name} ({file.location}) changed"
        if entering and target.role is Role.WHEEL and not project.static_metadata():
            return ""
        if _stated(self.metadata(file, target, lock.targets[target], lock)) != _stated(file):
            return f"the version or dependencies of {file.name} ({file.location}) changed"
        return ""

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
        metadata = remembered(
            self._context.store,
            Metadata,
            partial(self._built_metadata, target),
            bare,
            Pins(cell.request, tuple(sorted(cell.conda, key=lambda each: each.name))),
            list(builders.targets.items()),
            bytes(self._root) if file.is_local else b"",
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
        root: bytes,
        rules: Build,
    ) -> Metadata:
        """`builders` are the locked environments that build it, if any yet. `root` and `rules` are for the memo."""
        project = PythonProject(self._context, file, self._root)
        if file.kind == "git":
            file = replace(file, version=project.version_from_tags())
            project = PythonProject(self._context, file, self._root)
        lock = Lock(dict(builders)) if builders else self._runnable(project, target, cell, self._resolver.previous)
        found = list(self._ask(file, target, lock, Hook.METADATA).glob("*.dist-info/METADATA"))
        return read_metadata(found[0]) if found else Metadata(fault="its backend wrote no metadata")

    def build_targets(self, file: PypiFile, target: LockTarget, cell: Pins, old: Lock) -> Lock:
        """The environment that builds `file` for `cell`, with those that its own sources need."""
        project = PythonProject(self._context, file, self._root)
        if cell.request.subdir == host.subdir():
            return self._runnable(project, target, cell, old)
        asked = self._runnable(project, target, cell).pins(build_target(target, file.name)).request.backend_asked
        return self._solve(project, target, cell, asked, old)

    def _runnable(self, project: PythonProject, target: LockTarget, cell: Pins, old: Lock | None = None) -> Lock:
        """A build environment for this machine, holding what the backend asks for as well."""
        if cell.request.subdir != host.subdir():
            cell, old = self._twin_here(cell, target), None
        previous = old.targets.get(build_target(target, project.file.name)) if old else None
        is_updated = project.file.name in map(project_name, self._resolver.update)
        if previous and previous.request.built_from == built_from(project) and not is_updated:
            return self._solve(project, target, cell, previous.request.backend_asked, old)
        lock = self._solve(project, target, cell, (), old)
        output = self._ask(project.file, target, lock, Hook.REQUIRES)
        asked = tuple(sorted(msgspec.json.decode((output / REQUIRES_FILE).read_bytes(), type=list[str])))
        return self._solve(project, target, cell, asked, lock) if asked else lock

    def _twin_here(self, cell: Pins, target: LockTarget) -> Pins:
        python = cell.find("python")
        assert python is not None
        request = Request(
            host.subdir(),
            channels=cell.request.channels,
            requires=(f"python {python.minor_version}.*",),
            system=system_for(host.subdir(), [], {}),
            exclude_newer=cell.request.exclude_newer,
            pypi_rules=cell.request.pypi_rules,
        )
        return self._resolver.pins(target, request, [])

    def _solve(
        self, project: PythonProject, target: LockTarget, cell: Pins, asked: tuple[str, ...], old: Lock | None
    ) -> Lock:
        name, system = project.file.name, project.build_system
        waiting = packages_being_built(target.environment)
        if len(waiting) >= MAX_BUILD_DEPTH or name in waiting:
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
        return self._resolver.build_lock(build_target(target, name), request, cell, old or Lock())

    def _ask(self, file: PypiFile, target: LockTarget, lock: Lock, hook: Hook) -> Path:
        environment = build_environment(self._context, lock, build_target(target, file.name), self._root)
        [result] = backend_results(self._context, [backend_step(self._context, file, environment, hook)])
        return files_of(self._context.store, result.content)


def built_from(project: PythonProject) -> tuple[str, ...]:
    """What a backend's further requirements were found for. It changes only when they might."""
    if not project.file.is_local:
        return (project.file.commit or project.file.filename,)
    system = project.build_system
    facts = (project.file.kind, system.build_backend, *system.requires)
    return (*facts, "compiled") if project.is_native else facts


def _stated(facts: Metadata | PypiFile) -> object:
    """Two releases of a backend can spell one requirement differently."""
    return version_of(facts.version), set(map(requirement, facts.requires)), facts.requires_python
