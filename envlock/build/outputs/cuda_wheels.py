"""The requirements that bring a wheel the CUDA libraries that it leaves out."""

import re

from envlock.base.versions import version_key
from envlock.build.outputs.bundle_libraries import is_named_in, runtime_wheel
from envlock.build.outputs.headers import Headers
from envlock.build.outputs.pack_inputs import Packing, Part
from envlock.build.outputs.suppliers import libraries_in, package_trees
from envlock.context import Context
from envlock.gpu.facts import OLDEST_CUDA_WITH_WHEELS, TORCH_LIBRARIES, UNSUFFIXED_WHEELS
from envlock.project.requirements.pypi import project_name

_FIRST_UNSUFFIXED = 13


def declare_cuda_wheels(context: Context, packing: Packing, left_out: set[str], metadata: Headers) -> list[str]:
    """Gives notes on the libraries for which it can name none."""
    if any(re.match(TORCH_LIBRARIES, library) for library in left_out):
        return []  # torch pins its own, and a second bound could only conflict.
    parts = [*packing.parts, *packing.indirect]
    cuda = _cuda_major(packing, parts, left_out)
    notes = []
    for library in sorted(left_out):
        wheel = runtime_wheel(library)
        if wheel is None or is_named_in(packing.output.table.no_bundle, library):
            continue
        declared = {re.sub(r"-cu\d+$", "", project_name(text)) for text in metadata.get_all("Requires-Dist")}
        if wheel.project in declared:
            continue
        if cuda < OLDEST_CUDA_WITH_WHEELS:
            notes.append(
                f"it needs {library}, and no wheel of NVIDIA's is known to match; "
                "users must supply it, and naming it in no-bundle says so"
            )
            continue
        is_unsuffixed = cuda >= _FIRST_UNSUFFIXED and re.fullmatch(UNSUFFIXED_WHEELS, wheel.project)
        project = wheel.project if is_unsuffixed else f"{wheel.project}-cu{cuda}"
        metadata.add("Requires-Dist", project + _bound(_linked_version(context, parts, library, project)))
    return notes


def _cuda_major(packing: Packing, parts: list[Part], left_out: set[str]) -> int:
    """0 where nothing says."""
    versions = [packing.output.axes.get("cuda", "")]
    for part in parts:
        versions += [
            file.version for file in part.environment.pins.conda if file.name in ("cuda-version", "cudatoolkit")
        ]
    versions += [library.partition(".so")[2] for library in sorted(left_out) if library.startswith("libcudart.")]
    return next((numbers[0] for numbers in map(version_key, versions) if numbers), 0)


def _linked_version(context: Context, parts: list[Part], library: str, project: str) -> tuple[int, ...]:
    stem, _, major = library.partition(".so")
    versions = []
    for part in parts:
        versions += [file.version for file in part.environment.pins.pypi if file.name == project]
        for file, tree in package_trees(context, part.environment).items():
            names = libraries_in(tree)
            if library in names and file.name == "cudatoolkit":  # It holds them all, and each has its own version.
                versions += [name.partition(".so")[2] for name in names if name.startswith(f"{stem}.so")]
            elif library in names:
                versions.append(file.version)
    if versions:
        return max(map(version_key, versions))
    # A toolchain supplied it. Its name has the major version, but for those that stay at 0.
    return tuple(filter(None, version_key(major)[:1]))


def _bound(version: tuple[int, ...]) -> str:
    return f">={'.'.join(map(str, version[:2]))},<{version[0] + 1}" if version else ""
