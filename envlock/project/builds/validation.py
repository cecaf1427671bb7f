"""Checks on the tables for steps, outputs and sources. Each error starts with its key."""

import re
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

import msgspec

from envlock.base.errors import EnvlockError, did_you_mean
from envlock.base.files import inner_path
from envlock.project.builds.matrix import grafted
from envlock.project.builds.source_pins import exact_release
from envlock.project.manifest.build_schema import OutputTable, SourceTable
from envlock.project.manifest.dependency_schema import BuildKeys
from envlock.project.manifest.schema import Manifest, Workspace
from envlock.project.manifest.validation import check_variables
from envlock.project.model import Project
from envlock.project.platforms import SUBDIRS

_METADATA_KEYS = (
    "name",
    "version",
    "dependencies",
    "description",
    "readme",
    "requires-python",
    "homepage",
    "license",
    "license-files",
)


def check_build_tables(manifest: Manifest, workspace: Workspace) -> None:
    for name, step in manifest.steps.items():
        _check_exist(f"steps.{name}.needs", step.needs, manifest, "steps")
        _check_exist(f"steps.{name}.sources", step.sources, manifest, "sources")
        _check_exist(f"steps.{name}.toolchains", step.toolchains, manifest, "toolchains")
    for name, output in manifest.outputs.items():
        _check_exist(f"outputs.{name}.steps", output.steps, manifest, "steps")
        if output.test:
            _check_exist(f"outputs.{name}.test.sources", output.test.sources, manifest, "sources")
        _check_output(name, output, workspace)
    for name, source in manifest.sources.items():
        others = [other for other in source.named_submodules.values() if "/" not in other]  # The rest are addresses.
        _check_exist(f"sources.{name}.submodules", others, manifest, "sources")
        _check_source(f"sources.{name}", source)
    _check_no_submodule_cycle(manifest.sources)


def _check_exist(key: str, names: Iterable[str], manifest: Manifest, section: str) -> None:
    known = getattr(manifest, section)
    for name in names:
        if name not in known:
            raise EnvlockError(f"{key}: there is no [{section}.{name}]", did_you_mean(name, known))


def _check_output(name: str, output: OutputTable, workspace: Workspace) -> None:
    key = f"outputs.{name}"
    version = output.version or workspace.version or ""
    if output.kind == "files" and (output.name or name) in ("simple", "noarch", *SUBDIRS):
        raise EnvlockError(f"{key}: dist/ uses a folder of this name for its index", "give it another name")
    _check_maker(key, output)
    is_backends = output.project is not None and not output.version
    if output.kind != "files" and not is_backends and not re.fullmatch(r"\d[\w.!]*", version, re.ASCII):
        raise EnvlockError(f'{key}.version: it needs one with no hyphen, such as "1.0" or "1.0rc1"')
    if output.kind != "wheel" and (output.no_bundle or output.scripts or output.imports or output.test):
        raise EnvlockError(f"{key}: no-bundle, scripts, imports and test are for wheels")
    check_variables(output.env, f"{key}.env")
    check_variables(output.test.env if output.test else {}, f"{key}.test.env")
    if inner_path(output.root) is None or _has_line_break(output):
        raise EnvlockError(f"{key}: root must be inside the steps' output, and each text must be one line")


def _check_maker(key: str, output: OutputTable) -> None:
    """Steps make it, or a project's backend does."""
    if output.project is not None:
        if output.steps or output.kind not in ("wheel", "sdist"):
            raise EnvlockError(f"{key}: a project gives a wheel or an sdist, and takes no steps")
        given = [name for name in _METADATA_KEYS if getattr(output, name.replace("-", "_"))]
        if output.kind == "sdist" and given:
            raise EnvlockError(f"{key}.{given[0]}: an sdist has its backend's metadata", "set it in the project")
        return
    if output.kind == "sdist":
        raise EnvlockError(f"{key}: an sdist is made by a project's backend", 'give it project = "."')
    if not output.steps:
        raise EnvlockError(f"{key}.steps: name the steps whose files it holds", "or give it a `project`")
    for field in msgspec.structs.fields(BuildKeys):
        if getattr(output, field.name):
            raise EnvlockError(f"{key}.{field.encode_name}: this goes with `project`", "a step has keys of its own")
    if output.test and (output.test.extras or output.test.groups):
        raise EnvlockError(f"{key}.test: extras and groups go with `project`", "use test.pypi-dependencies")


def check_build_uses(project: Project) -> None:
    """The sources and environments that builds name."""
    for name, step in project.manifest.steps.items():
        _check_environments(f"steps.{name}", step.environments, project)
    for request in project.requests().values():
        for package, options in request.pypi_rules.builds.items():
            _check_exist(f"the sources of {package}", options.sources, project.manifest, "sources")
            _check_environments(package, options.environments, project)
            check_variables(options.env, f"the env of {package}")


def _check_environments(user: str, names: Iterable[str], project: Project) -> None:
    for name in names:
        if name not in project.environments:
            hint = did_you_mean(name, project.environments)
            raise EnvlockError(f"{user} asks for the environment {name}, and there is none", hint)


def _has_line_break(output: OutputTable) -> bool:
    """These texts become lines of a package's metadata."""
    texts = [output.description, output.homepage, output.license, output.requires_python]
    texts += [*output.requirements(), *output.scripts, *output.scripts.values()]
    return any("\n" in text or "\r" in text for text in texts if text)


def _check_source(key: str, source: SourceTable) -> None:
    origins = [origin for origin in (source.url, source.pypi, source.git, source.path, source.manual) if origin]
    if len(origins) != 1:
        raise EnvlockError(f"{key}: give one of url, pypi, git, path and manual")
    if source.pypi and not exact_release(source.pypi):
        raise EnvlockError(f"{key}.pypi: {source.pypi!r} is not one exact release", 'write it as in "ujson==5.10.0"')
    if source.pypi and (source.sha3_512 or source.rename or source.extract is not None):
        raise EnvlockError(f"{key}: sha3-512, rename and extract go with url or manual", "pypi takes sha256")
    if not source.lfs and not source.git:
        raise EnvlockError(f"{key}: lfs goes with git")
    refs = [ref for ref in (source.tag, source.branch, source.rev) if ref]
    if len(refs) > 1 or (refs and not source.git):
        raise EnvlockError(f"{key}: give at most one of tag, branch and rev, and only with git")
    has_download_keys = source.hashes or source.rename or source.extract is not None
    if has_download_keys and (source.git or source.path):
        raise EnvlockError(f"{key}: hashes, rename and extract go with url or manual", "the lock pins git by itself")
    if source.manual and not source.hashes:
        raise EnvlockError(f"{key}: a manual source needs sha256 or sha3-512", "`envlock store add FILE` prints both")
    for path in _paths_within(source):
        if not inner_path(path):
            raise EnvlockError(f"{key}: {path!r} is not a path inside the source")


def _paths_within(source: SourceTable) -> list[str]:
    paths: list[str] = []
    if isinstance(source.overlay, dict):
        paths += source.overlay
    if source.rename:
        paths.append(source.rename)
    return [*paths, *source.named_submodules]


def _check_no_submodule_cycle(sources: dict[str, SourceTable]) -> None:
    graph = {name: list(grafted(source, sources).values()) for name, source in sources.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][1:]
        raise EnvlockError(f"sources: these hold each other as submodules: {', '.join(cycle)}") from None
