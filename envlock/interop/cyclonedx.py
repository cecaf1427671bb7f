"""A CycloneDX 1.6 bill of materials. It has no date or serial number, so one lock gives one text."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

import msgspec
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from envlock import __version__
from envlock.install.conda_tree import artifact_of
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import edges
from envlock.project.builds.source_pins import SourcePin
from envlock.project.requirements.conda import spec_name

_ALGORITHMS = {"sha256": "SHA-256", "sha3_512": "SHA3-512", "md5": "MD5"}


@cache
def _licences(text: str | None) -> list[object]:
    try:
        return [{"expression": canonicalize_license_expression(text)}] if text else []
    except InvalidLicenseExpression:
        return [{"license": {"name": text}}]


def _component(
    reference: str, name: str, version: str, origin: str, item: CondaFile | PypiFile | SourcePin
) -> dict[str, object]:
    fields = {
        "type": "library",
        "bom-ref": reference,
        "name": name,
        "version": version,
        "purl": reference if reference.startswith("pkg:") else "",
        "hashes": [
            {"alg": label, "content": value}
            for key, label in _ALGORITHMS.items()
            if (value := getattr(item, key, None))
        ],
        "licenses": _licences(getattr(item, "license", None)),
        "externalReferences": [{"type": "vcs" if origin.startswith("git+") else "distribution", "url": origin}]
        * ("://" in origin),
    }
    return {key: value for key, value in fields.items() if value}


def write_cyclonedx(
    name: str, pins: Pins, sources: dict[str, SourcePin], root: Path, address: Callable[[PypiFile], str]
) -> str:
    conda, pypi, components = {}, {}, []
    for file in pins.conda:
        qualifiers = urlencode({"build": file.build, "channel": file.channel, "subdir": file.subdir})
        conda[file.name] = f"pkg:conda/{file.name}@{quote(file.version)}?{qualifiers}"
        components.append(_component(conda[file.name], file.name, file.version, artifact_of(file, root).urls[0], file))
    for wheel in pins.pypi:
        if wheel.kind == "conda":
            pypi[wheel.name] = conda[wheel.location]
            continue
        pypi[wheel.name] = f"pkg:pypi/{wheel.name}@{quote(wheel.version)}".removesuffix("@")
        components.append(
            _component(pypi[wheel.name], wheel.name, wheel.version, "" if wheel.is_local else address(wheel), wheel)
        )
    for key, pin in sorted(sources.items()):
        components.append(_component(f"source:{key}", key, pin.commit, f"git+{pin.git}" if pin.git else pin.url, pin))
    needs: dict[str, set[str]] = defaultdict(set)
    for asker, specs in [
        ("project", pins.request.requires),
        *((conda[file.name], file.depends) for file in pins.conda),
    ]:
        needs[asker].update(conda[each] for each in map(spec_name, specs) if each in conda)
    for parent, _, found in edges(pins):
        needs[pypi[parent.name] if parent else "project"].update([pypi[found.name]] if found else [])
    tool = {"type": "application", "name": "envlock", "version": __version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [tool]},
            "component": {"type": "application", "bom-ref": "project", "name": name},
        },
        "components": components,
        "dependencies": [
            {"ref": reference, "dependsOn": sorted(others - {reference})} for reference, others in needs.items()
        ],
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"
