"""A CycloneDX 1.6 bill of materials. It has no date or serial number, so one lock gives one text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from urllib.parse import quote, urlencode

import msgspec
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from envlock import __version__
from envlock.install.conda_tree import artifact_of
from envlock.interop.exporters import Export, Exported, pypi_packages
from envlock.interop.exporters.addresses import address_of, addresses_of
from envlock.lockfile.model import CondaFile, Pins, PypiFile
from envlock.lockfile.pypi_graph import edges
from envlock.project.builds.source_pins import SourcePin
from envlock.project.requirements.conda import spec_name
from envlock.sources.sdists import sdist_file

_ALGORITHMS = {"sha256": "SHA-256", "sha3_512": "SHA3-512", "md5": "MD5"}
_PROJECT = "project"  # The reference of the component that all others are part of.

Component = dict[str, object]


def recognises(start: str) -> bool:
    return bool(re.search(r'"bomFormat"\s*:', start))


def write(export: Export) -> Exported:
    purls = _PackageUrls(export.pins)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "envlock", "version": __version__}]},
            "component": {"type": "application", "bom-ref": _PROJECT, "name": export.project.name},
        },
        "components": list(_components(export, purls)),
        "dependencies": [
            {"ref": reference, "dependsOn": sorted(others - {reference})}
            for reference, others in _dependencies(export.pins, purls).items()
        ],
    }
    return Exported(msgspec.json.format(msgspec.json.encode(document)).decode() + "\n")


class _PackageUrls:
    """Each package's purl, by its name. Components refer to each other by these."""

    def __init__(self, pins: Pins) -> None:
        self.conda: dict[str, str] = {}
        for file in pins.conda:
            qualifiers = urlencode({"build": file.build, "channel": file.channel, "subdir": file.subdir})
            self.conda[file.name] = f"pkg:conda/{file.name}@{quote(file.version)}?{qualifiers}"
        self.pypi = {package.name: self.of_pypi(package) for package in pins.pypi}

    def of_pypi(self, file: PypiFile) -> str:
        if file.kind == "conda":
            return self.conda[file.location]
        if not file.version:
            return f"pkg:pypi/{file.name}"
        return f"pkg:pypi/{file.name}@{quote(file.version)}"

    def of_specs(self, specs: Iterable[str]) -> set[str]:
        return {self.conda[name] for name in map(spec_name, specs) if name in self.conda}


def _components(export: Export, purls: _PackageUrls) -> Iterator[Component]:
    packages = pypi_packages(export.pins)
    addresses = addresses_of(export, packages)
    for file in export.pins.conda:
        purl = purls.conda[file.name]
        identity = {"bom-ref": purl, "name": file.name, "version": file.version, "purl": purl}
        yield _component(identity, file, artifact_of(file, export.root).urls[0])
    for package in packages:
        purl = purls.pypi[package.name]
        identity = {"bom-ref": purl, "name": package.name, "version": package.version, "purl": purl}
        yield _component(identity, package, addresses.get(package, ""))
    for name, pin in sorted(export.lock.sources.items()):
        identity = {"bom-ref": f"source:{name}", "name": name, "version": pin.commit or pin.version}
        origin = f"git+{pin.git}" if pin.git else pin.url
        if pin.pypi:
            sdist = sdist_file(pin)
            identity["purl"] = purls.of_pypi(sdist)
            origin = address_of(export, sdist)
        yield _component(identity, pin, origin)


def _component(identity: dict[str, str], item: CondaFile | PypiFile | SourcePin, origin: str) -> Component:
    fields: Component = {
        "type": "library",
        **identity,
        "hashes": _hashes(item),
        "licenses": _licences(getattr(item, "license", None)),
    }
    if "://" in origin:
        kind = "vcs" if origin.startswith("git+") else "distribution"
        fields["externalReferences"] = [{"type": kind, "url": origin}]
    return {key: value for key, value in fields.items() if value}


def _hashes(item: CondaFile | PypiFile | SourcePin) -> list[object]:
    hashes: list[object] = []
    for field, label in _ALGORITHMS.items():
        if digest := getattr(item, field, None):
            hashes.append({"alg": label, "content": digest})
    return hashes


@cache
def _licences(text: str | None) -> list[object]:
    if not text:
        return []
    try:
        return [{"expression": canonicalize_license_expression(text)}]
    except InvalidLicenseExpression:
        return [{"license": {"name": text}}]


def _dependencies(pins: Pins, purls: _PackageUrls) -> dict[str, set[str]]:
    dependencies: dict[str, set[str]] = defaultdict(set)
    dependencies[_PROJECT] = purls.of_specs(pins.request.requires)
    for file in pins.conda:
        dependencies[purls.conda[file.name]] = purls.of_specs(file.depends)
    for dependent, _, found in edges(pins):
        needed = dependencies[purls.pypi[dependent.name] if dependent else _PROJECT]
        if found:
            needed.add(purls.pypi[found.name])
    return dependencies
