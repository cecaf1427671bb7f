"""Whether PyPI pins meet their request, each other, and the conda pins beside them."""

from collections.abc import Iterator

from envlock.lockfile.gpu_agreement import gpu_stack
from envlock.lockfile.model import Pins, PypiFile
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
    names = [file.name for file in pins.pypi]
    yield from (f"{name} is locked twice" for name in sorted(set(names)) if names.count(name) > 1)
    stack = gpu_stack(pins.request.axes, pins.request.subdir, pins.conda)
    accepted = accepted_tags(pins.request, python)
    for file in pins.pypi:
        if file.kind == "conda":
            if not (supplier := pins.find(file.location)) or supplier.version != file.version:
                yield f"{file.name} {file.version} should come from the conda package {file.location}"
        elif disagreement := stack.disagreement(file):
            yield disagreement
        elif file.is_wheel and wheel_rank(file.filename, accepted) is None:
            yield f"{file.filename} is not for this Python and platform"
        elif not allows(requirement(f"python{file.requires_python or ''}"), python.version):
            yield f"{file.name} {file.version} needs Python {file.requires_python}"
        elif (twin := pins.find(file.name)) and twin.is_python_library and not file.apart:
            yield f"{file.name} comes from both conda and PyPI"
    needed, named = set(), set()
    for asker, wanted, found in edges(pins):
        name, who = project_name(wanted.name), asker.name if asker else "the manifest"
        needed.add(name)
        if found is None:
            yield f"{who} needs {wanted}, which is not locked"
        elif not allows(wanted, found.version):
            yield f"{who} needs {wanted}, and {name} is {found.version}"
        elif wanted.url:
            named.add(name)
            if not comes_from(found, direct(wanted.url)) and asker is None:
                yield f"{who} needs {wanted}, and {name} is from {found.location}"
    for file in pins.pypi:
        if file.name not in needed or (file.kind in ("url", "git", "path", "editable") and file.name not in named):
            yield f"nothing needs {file.name}" + (f" from {file.location}" if file.name in needed else "")


def comes_from(file: PypiFile, place: Direct) -> bool:
    asked = (place.kind, without_secrets(place.location), place.ref, place.subdirectory)
    return (file.kind, file.location, file.ref, file.subdirectory) == asked and place.sha256 in ("", file.sha256)


def needed_pypi(pins: Pins) -> tuple[PypiFile, ...]:
    return tuple(sorted({file for _, _, file in edges(pins) if file}, key=lambda file: file.name))
