"""Whether PyPI pins meet their request, each other, and the conda pins beside them."""

from collections import Counter
from collections.abc import Iterator

from envlock.lockfile.gpu_agreement import gpu_stack
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import allows, edges
from envlock.lockfile.wheel_tags import accepted_tags, wheel_rank
from envlock.net.urls import without_secrets
from envlock.project.requirements.pypi import project_name
from envlock.project.requirements.pypi_parsing import Direct, direct, requirement


def pypi_faults(pins: Pins) -> Iterator[str]:
    python = pins.find("python")
    if python is None:
        yield "its PyPI packages have no Python"
        return
    counts = Counter(file.name for file in pins.pypi)
    for name in sorted(counts):
        if counts[name] > 1:
            yield f"{name} is locked twice"
    yield from _file_faults(pins, python)
    yield from _requirement_faults(pins)


def _file_faults(pins: Pins, python: CondaFile) -> Iterator[str]:
    """Files that do not suit the environment."""
    stack = gpu_stack(pins.request.axes, pins.request.subdir, pins.conda)
    accepted = accepted_tags(pins.request, python)
    for file in pins.pypi:
        if file.kind == "conda":
            supplier = pins.find(file.location)
            if supplier is None or supplier.version != file.version:
                yield f"{file.name} {file.version} should come from the conda package {file.location}"
        elif disagreement := stack.disagreement(file):
            yield disagreement
        elif file.is_wheel and wheel_rank(file.filename, accepted) is None:
            yield f"{file.filename} is not for this Python and platform"
        elif not allows(requirement(f"python{file.requires_python or ''}"), python.version):
            yield f"{file.name} {file.version} needs Python {file.requires_python}"
        elif _is_in_conda_too(pins, file):
            yield f"{file.name} comes from both conda and PyPI"


def _is_in_conda_too(pins: Pins, file: PypiFile) -> bool:
    namesake = pins.find(file.name)
    return namesake is not None and namesake.is_python_library and not file.apart


def _requirement_faults(pins: Pins) -> Iterator[str]:
    """Requirements that no file meets, then files that no requirement leads to."""
    needed = set()
    needed_by_address = set()
    for asker, wanted, found in edges(pins):
        name = project_name(wanted.name)
        who = asker.name if asker else "the manifest"
        needed.add(name)
        if found is None:
            yield f"{who} needs {wanted}, which is not locked"
        elif not allows(wanted, found.version):
            yield f"{who} needs {wanted}, and {name} is {found.version}"
        elif wanted.url:
            needed_by_address.add(name)
            if not comes_from(found, direct(wanted.url)) and asker is None:
                yield f"{who} needs {wanted}, and {name} is from {found.location}"
    for file in pins.pypi:
        if file.name not in needed:
            yield f"nothing needs {file.name}"
        elif file.kind in ("url", "git", "path", "editable") and file.name not in needed_by_address:
            yield f"nothing needs {file.name} from {file.location}"


def comes_from(file: PypiFile, address: Direct) -> bool:
    return (
        file.kind == address.kind
        and file.location == without_secrets(address.location)
        and file.ref == address.ref
        and file.subdirectory == address.subdirectory
        and address.sha256 in ("", file.sha256)
    )
