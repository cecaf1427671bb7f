"""From a project and its lock to the environments that builds run in, and the steps that build source packages."""

import os
import re
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.build.other_environments import OtherEnvironment
from envlock.build.python.crates import Crates
from envlock.build.python.hook_request import Hook, HookRequest
from envlock.build.python.project import PythonProject
from envlock.build.steps.backend import BackendStep, TracedStep
from envlock.build.steps.folder import FolderStep
from envlock.build.steps.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.install.spec import EnvSpec, python_of
from envlock.lockfile.model import Lock, Pins, PypiFile, build_target, compiler_cache_target, needed_by
from envlock.project.model import LockTarget, Project
from envlock.project.requirements.build_options import BuildOptions
from envlock.sources.declared import declared_source
from envlock.sources.paths import ProjectPath
from envlock.sources.project_view import ProjectView

_NAMES = {
    Hook.REQUIRES: "the build requirements of {}",
    Hook.METADATA: "the metadata of {}",
    Hook.BUILD: "{} from source",
}
_VERSION_VARIABLES = ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS")
_TOOLCHAIN = re.compile(r"(gcc|gxx|gfortran|binutils|sysroot|kernel-headers|lib\w+-devel)(_impl)?_linux-")


class BuildScope:
    """Steps are equal only if they are the same object, so each thing here is made once."""

    def __init__(self, context: Context, project: Project, lock: Lock) -> None:
        self.context, self.project, self.lock = context, project, lock
        self.source = cache(partial(declared_source, context, project, lock))
        self.environment = cache(self._environment)
        self._view = cache(lambda path, patterns: ProjectView(context, path, str(project.root), patterns))

    def python_project(self, file: PypiFile) -> PythonProject:
        return PythonProject(self.context, file, self.project.root, self.source)

    def view(self, folder: str | Path, patterns: tuple[str, ...] = ()) -> ProjectView:
        return self._view(os.path.normpath(folder), patterns)

    def _environment(self, target: LockTarget) -> BuildEnvironment:
        pins = self.lock.pins(target)
        builds: dict[str, Step] = {}
        for file in pins.to_build():
            step = self.backend_step(file, self.environment(build_target(target, file.name)), Hook.BUILD)
            # Without conda's C++ library beside it, a module loads the host's, which may be older.
            has_cxx_library = pins.find("libstdcxx") or pins.find("libstdcxx-ng")
            builds[file.name] = replace(
                step, system_cxx=pins.request.subdir.startswith("linux") and not has_cxx_library
            )
        pins = replace(pins, pypi=tuple(file for file in pins.pypi if file.name != pins.request.under_test))
        ccache = self.lock.targets.get(compiler_cache_target(target))
        root = str(self.project.root)
        return BuildEnvironment(pins, root, builds, compiler_cache=ccache if ccache and ccache.conda else None)

    def foreign_environment(self, target: LockTarget) -> BuildEnvironment:
        """Another platform's packages, to compile against or to emulate. Its own compilers could not run here."""
        pins = self.lock.pins(target)
        conda = tuple(file for file in pins.conda if not _TOOLCHAIN.match(file.name))
        pypi = tuple(file for file in pins.pypi if not file.is_source)
        return BuildEnvironment(Pins(pins.request, conda, pypi), str(self.project.root))

    def target_here(self, environment: str) -> LockTarget | None:
        return self.target_for(environment, host.subdir())

    def target_for(self, environment: str, subdir: str) -> LockTarget | None:
        found = self.project.environments.get(environment) or self.project.tooling.get(environment)
        for platform, request in found.requests.items() if found else ():
            if request.subdir == subdir:
                return LockTarget(environment, platform)
        return None

    def others(self, names: Iterable[str]) -> dict[str, OtherEnvironment]:
        """Without the project's own packages, which may be what is being built."""
        others = {}
        for name in names:
            target = self.target_here(name)
            if target is None:
                raise EnvlockError(f"a build asks for the environment {name}, which is not for {host.subdir()}")
            pins = self.lock.pins(target)
            pins = replace(pins, pypi=tuple(file for file in pins.pypi if not file.is_local))
            without_own = BuildScope(self.context, self.project, Lock(self.lock.targets | {target: pins}))
            variables = self.project.environments[name].activations[target.platform].env
            others[name] = OtherEnvironment(without_own.environment(target), variables)
        return others

    def backend_step(self, file: PypiFile, environment: BuildEnvironment, hook: Hook) -> BackendStep:
        request = environment.pins.request
        python = python_of(environment.pins.conda)
        if python is None or not request.backend:
            raise EnvlockError(f"the lock has no way to build {file.name}", f"run `envlock lock --update {file.name}`")
        project = self.python_project(file)
        options = _with_cross_file(request.pypi_rules.options_for(file.name), environment)
        editable = file.kind == "editable"
        call = HookRequest(hook, editable, request.backend[0], request.backend[1:], "", options)
        step = BackendStep(
            name=_NAMES[hook].format(f"{file.name} {file.version}".strip()),
            cell=f"python {python.minor}",
            environment=environment,
            variables=_locked_version(file),
            others=self.others(options.environments) if hook is Hook.BUILD else {},
            host=file.name in request.pypi_rules.host,
            package=file.name,
            call=call,
            downloads={name: self.source(name) for name in options.sources},
            crates=Crates(request.crates, partial(self.vendor, project, environment.pins)) if request.crates else None,
            installs_to=python.site_packages,
        )
        if not project.is_users_folder:
            call = replace(call, folder=f"source/{project.subdirectory}")
            return replace(step, sources={"source": project.source}, call=call)
        assert isinstance(project.source, ProjectPath)
        view = self.view(project.source.path, options.files)
        fields = {name: getattr(step, name) for name in step.__struct_fields__}
        if editable or hook is not Hook.BUILD:
            fields |= {"call": replace(call, folder=view.inner or "."), "installs_to": ""}
            return TracedStep(**fields, project=view)
        fields["call"] = replace(call, folder=f"source/{view.inner}")
        return FolderStep(**fields, project=view)

    def vendor(self, project: PythonProject, build: Pins) -> str:
        """Have the locked cargo fetch the crates of a project's Cargo.lock, and give their content."""
        from envlock.install.realise import realise  # Only a Rust project with no crates in the store gets here.
        from envlock.sources.crates import vendor_crates

        assert project.cargo_lock is not None
        rust = realise(self.context, EnvSpec(needed_by(["rust"], build.conda), str(self.project.root)))
        return vendor_crates(self.context, rust / "bin/cargo", project.cargo_lock.with_name("Cargo.toml"))


def _locked_version(file: PypiFile) -> dict[str, str]:
    """A lock of 0.1.0 pins no history for a git dependency, so its backend is told the version."""
    if file.kind == "git" and file.version and not file.history:
        return dict.fromkeys(_VERSION_VARIABLES, file.version)
    return {}


def _with_cross_file(options: BuildOptions, environment: BuildEnvironment) -> BuildOptions:
    """meson takes one by no variable."""
    if not environment.target or environment.pins.request.backend[0] != "mesonpy":
        return options
    given = options.config_settings.get("setup-args", ())
    arguments = (*([given] if isinstance(given, str) else given), "--cross-file=$ENVLOCK_MESON_CROSS_FILE")
    return replace(options, config_settings=options.config_settings | {"setup-args": arguments})
