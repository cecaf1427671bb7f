"""Environments that hold things which must be built first."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import host, workers
from envlock.build.builder import Builder
from envlock.build.outputs.packing import CONDA_RECORD
from envlock.build.step import BuildEnvironment, Step
from envlock.context import Context
from envlock.fetch.downloads import fetch
from envlock.index.conda_records import Record
from envlock.index.pypi_pages import split_filename
from envlock.install.spec import EnvSpec, Wheel, env_spec
from envlock.lockfile.model import PypiFile
from envlock.store.contents import files_of
from envlock.store.downloads import Artifact, hashes_of
from envlock.store.substitutes import StepResult


def backend_results(context: Context, steps: list[Step], again: bool = False) -> list[StepResult]:
    """Each with its files in the store. `again` runs them whatever is remembered."""
    builder = Builder(context)
    plain = [step for step in steps if not step.traced]
    for step in plain if again else []:
        builder.run_again(step)
    builder.build(plain)
    results = {step: builder.result(step) for step in plain}
    if traced := [step for step in steps if step.traced]:
        from envlock.build.python.traced import traced_result

        jobs = context.settings.build.jobs or host.cores()
        results |= zip(
            traced, workers.in_threads(partial(traced_result, context, again=again), traced, jobs), strict=True
        )
    return [results[step] for step in steps]


def spec_of(
    context: Context, toolbox: BuildEnvironment, outputs: Iterable[StepResult] = (), seen_at: str = ""
) -> EnvSpec:
    built = dict(zip(toolbox.builds, backend_results(context, list(toolbox.builds.values())), strict=True))
    spec = env_spec(toolbox.pins, toolbox.root, {name: (r.key, r.content) for name, r in built.items()})
    conda, wheels = list(spec.conda), list(spec.wheels)
    for result in outputs:
        folder = files_of(context.store, result.content)
        for path in folder.glob("*.whl"):
            name, version = split_filename(path.name) or ("", "")
            wheels = [wheel for wheel in wheels if wheel.file.name != name]
            wheels.append(Wheel(PypiFile(name, version, "links", str(folder), path.name, sha256=_added(context, path))))
        for path in folder.glob("*/*.conda"):
            _added(context, path)
            record = msgspec.json.decode((folder / CONDA_RECORD).read_bytes(), type=Record)
            conda = [file for file in conda if file.name != record.name]
            conda.append(record.file(str(folder), path.parent.name, path.name))
    scripts = context.settings.build.link_scripts
    return msgspec.structs.replace(
        spec, conda=tuple(conda), wheels=tuple(wheels), seen_at=seen_at, link_scripts=scripts
    )


def _added(context: Context, path: Path) -> str:
    artifact = Artifact(path.name, hashes_of(path), (path.as_uri(),))
    fetch(context, artifact)
    return artifact.hashes["sha256"]
