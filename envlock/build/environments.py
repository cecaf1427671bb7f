"""Environments that hold things which must be built first.

To run a step takes an environment, and to make an environment can take steps. This is where the two are joined.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import host, workers
from envlock.build.builder import Builder, jobs
from envlock.build.left_out import warn_of_ignored_files
from envlock.build.outputs.pack_inputs import CONDA_RECORD
from envlock.build.python.traced_build import traced_result
from envlock.build.runner import Runner
from envlock.build.steps.backend import TracedStep
from envlock.build.steps.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.fetch.downloads import fetch
from envlock.index.conda_records import Record
from envlock.index.pypi_pages import split_filename
from envlock.install.spec import EnvSpec, Wheel, env_spec
from envlock.lockfile.model import CondaFile, PypiFile
from envlock.store.contents import files_of
from envlock.store.downloads import Artifact, hashes_of
from envlock.store.substitutes import StepResult


def runner_for(context: Context, uses_compiler_cache: bool = True) -> Runner:
    return Runner(context, partial(spec_of, context), uses_compiler_cache)


def backend_results(context: Context, steps: list[Step], again: bool = False) -> list[StepResult]:
    """Each with its files in the store. `again` runs them whatever is remembered."""
    runner = runner_for(context)
    builder = Builder(context, runner.run)
    traced = [step for step in steps if isinstance(step, TracedStep)]
    plain = [step for step in steps if not isinstance(step, TracedStep)]
    if again:
        for step in plain:
            builder.run_again(step)
    builder.build(plain)
    results = {step: builder.result(step) for step in plain}
    for step, result in results.items():
        warn_of_ignored_files(context, step, result)
    if traced:
        found = workers.in_threads(partial(traced_result, runner, again=again), traced, jobs(context))
        results.update(zip(traced, found, strict=True))
    return [results[step] for step in steps]


def spec_of(context: Context, environment: BuildEnvironment, outputs: Iterable[StepResult] = ()) -> EnvSpec:
    """The packages in `outputs` take the place of any locked ones of their names."""
    results = backend_results(context, list(environment.builds.values()))
    built = {name: (result.key, result.content) for name, result in zip(environment.builds, results, strict=True)}
    spec = env_spec(environment.pins, environment.root, built)
    conda, wheels = list(spec.conda), list(spec.wheels)
    for result in outputs:
        folder = files_of(context.store, result.content)
        for path in folder.glob("*.whl"):
            wheel = _built_wheel(context, path)
            wheels = [*(other for other in wheels if other.file.name != wheel.file.name), wheel]
        for path in folder.glob("*/*.conda"):
            package = _built_package(context, folder, path)
            conda = [*(other for other in conda if other.name != package.name), package]
    link_scripts = context.settings.build.link_scripts and environment.pins.request.subdir == host.subdir()
    return msgspec.structs.replace(spec, conda=tuple(conda), wheels=tuple(wheels), link_scripts=link_scripts)


def _built_wheel(context: Context, path: Path) -> Wheel:
    name, version = split_filename(path.name) or ("", "")
    sha256 = _add_to_downloads(context, path)
    return Wheel(PypiFile(name, version, "links", str(path.parent), path.name, sha256=sha256))


def _built_package(context: Context, channel: Path, path: Path) -> CondaFile:
    _add_to_downloads(context, path)
    record = msgspec.json.decode((channel / CONDA_RECORD).read_bytes(), type=Record)
    return record.file(str(channel), path.parent.name, path.name)


def _add_to_downloads(context: Context, path: Path) -> str:
    """Gives its SHA-256."""
    artifact = Artifact(path.name, hashes_of(path), (path.as_uri(),))
    fetch(context, artifact)
    return artifact.hashes["sha256"]
