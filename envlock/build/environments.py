"""Environments that hold things which must be built first."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import host, workers
from envlock.build.builder import Builder
from envlock.build.packing import CONDA_RECORD
from envlock.build.results import Result
from envlock.build.step import Step, Toolbox
from envlock.env.spec import EnvSpec, Wheel, env_spec
from envlock.index.conda_records import Record
from envlock.index.pypi_pages import split_filename
from envlock.lockfile.model import PypiFile
from envlock.store.contents import files_of
from envlock.store.downloads import Artifact, fetch, hashes_of
from envlock.store.site import Site


def backend_results(site: Site, steps: list[Step], again: bool = False) -> list[Result]:
    """Each with its files in the store. `again` runs them whatever is remembered."""
    builder = Builder(site)
    plain = [step for step in steps if not step.traced]
    for step in plain if again else []:
        builder.run_again(step)
    builder.build(plain)
    results = {step: builder.result(step) for step in plain}
    if traced := [step for step in steps if step.traced]:
        from envlock.build.traced import traced_result

        jobs = site.settings.build.jobs or host.cores()
        results |= zip(traced, workers.in_threads(partial(traced_result, site, again=again), traced, jobs), strict=True)
    return [results[step] for step in steps]


def spec_of(site: Site, toolbox: Toolbox, outputs: Iterable[Result] = (), seen_at: str = "") -> EnvSpec:
    built = dict(zip(toolbox.builds, backend_results(site, list(toolbox.builds.values())), strict=True))
    spec = env_spec(toolbox.pins, toolbox.root, {name: (r.key, r.content) for name, r in built.items()})
    conda, wheels = list(spec.conda), list(spec.wheels)
    for result in outputs:
        folder = files_of(site.store, result.content)
        for path in folder.glob("*.whl"):
            name, version = split_filename(path.name) or ("", "")
            wheels = [wheel for wheel in wheels if wheel.file.name != name]
            wheels.append(Wheel(PypiFile(name, version, "links", str(folder), path.name, sha256=_added(site, path))))
        for path in folder.glob("*/*.conda"):
            _added(site, path)
            record = msgspec.json.decode((folder / CONDA_RECORD).read_bytes(), type=Record)
            conda = [file for file in conda if file.name != record.name]
            conda.append(record.file(str(folder), path.parent.name, path.name))
    scripts = site.settings.build.link_scripts
    return msgspec.structs.replace(
        spec, conda=tuple(conda), wheels=tuple(wheels), seen_at=seen_at, link_scripts=scripts
    )


def _added(site: Site, path: Path) -> str:
    artifact = Artifact(path.name, hashes_of(path), (path.as_uri(),))
    fetch(site, artifact)
    return artifact.hashes["sha256"]
