"""The steps that build a lock's source packages."""

from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.build.python.hook_request import Hook, HookRequest
from envlock.build.python.project import PythonProject
from envlock.build.steps.backend import BackendStep, TracedStep
from envlock.build.steps.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.install.spec import python_of
from envlock.lockfile.model import Lock, Pins, PypiFile, build_target, compiler_cache_target
from envlock.project.model import LockTarget
from envlock.sources.paths import ProjectPath

_NAMES = {
    Hook.REQUIRES: "the build requirements of {}",
    Hook.METADATA: "the metadata of {}",
    Hook.BUILD: "{} from source",
}
_VERSION_VARIABLES = ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS")


def build_environment(context: Context, lock: Lock, target: LockTarget, root: Path) -> BuildEnvironment:
    pins = lock.pins(target)
    builds: dict[str, Step] = {}
    for file in pins.pypi:
        if file.is_source:
            builds_it = build_environment(context, lock, build_target(target, file.name), root)
            builds[file.name] = backend_step(context, file, builds_it, Hook.BUILD, _link_flags(pins))
    cache = lock.targets.get(compiler_cache_target(target))
    return BuildEnvironment(pins, str(root), builds, compiler_cache=cache if cache and cache.conda else None)


def _link_flags(pins: Pins) -> str:
    """Without conda's C++ library beside it, a module would load the host's, which may be older."""
    has_cxx_library = pins.find("libstdcxx") or pins.find("libstdcxx-ng")
    if pins.request.subdir.startswith("linux") and not has_cxx_library:
        return "-static-libstdc++"
    return ""


def backend_step(
    context: Context, file: PypiFile, environment: BuildEnvironment, hook: Hook, link_flags: str = ""
) -> BackendStep:
    request = environment.pins.request
    python = python_of(environment.pins.conda)
    if python is None or not request.backend:
        raise EnvlockError(f"the lock has no way to build {file.name}", f"run `envlock lock --update {file.name}`")
    project = PythonProject(context, file, Path(environment.root))
    editable = file.kind == "editable"
    # A path dependency's wheel is keyed by all of its files, so that caches can share it.
    is_traced = editable or (file.is_local and hook is not Hook.BUILD)
    folder = "." if is_traced else f"source/{file.subdirectory}"
    call = HookRequest(hook, editable, request.backend[0], request.backend[1:], folder, link_flags)
    name = _NAMES[hook].format(f"{file.name} {file.version}".strip())
    cell = f"python {python.minor}"
    variables = _version_variables(project)
    host = file.name in request.pypi_rules.host
    if is_traced:
        assert isinstance(project.source, ProjectPath)
        return TracedStep(
            name=name,
            cell=cell,
            environment=environment,
            variables=variables,
            host=host,
            call=call,
            package=file.name,
            project=project.source,
        )
    return BackendStep(
        name=name,
        cell=cell,
        environment=environment,
        sources={"source": project.source},
        variables=variables,
        host=host,
        call=call,
        installs_to=python.site_packages,
    )


def _version_variables(project: PythonProject) -> dict[str, str]:
    """For backends that would ask git."""
    version = ""
    if project.file.kind == "git":
        version = project.file.version
    elif project.file.is_local:
        version = project.version_from_tags()
    return dict.fromkeys(_VERSION_VARIABLES, version) if version else {}
