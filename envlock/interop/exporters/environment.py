"""environment.yml."""

import re

import yaml

from envlock.interop.exporters import Export, Exported
from envlock.interop.exporters.pip_lines import pip_lines
from envlock.lockfile.model import Pins
from envlock.net.urls import channel_url, is_folder


def recognises(start: str) -> bool:
    return bool(re.search(r"(?m)^dependencies:", start))


def write(export: Export) -> Exported:
    project, target, pins = export.project, export.target, export.pins
    pip = pip_lines(export)
    channels = {name: channel_url(name, export.root) if is_folder(name) else name for name in pins.request.channels}
    dependencies: list[object] = [*_conda_specs(pins, channels)]
    if pip.requirements:
        if not pins.find("pip"):
            dependencies.append("pip")
        dependencies.append({"pip": [*pip.options, *pip.requirements.values()]})
    document: dict[str, object] = {
        "name": f"{project.name}-{target.environment}".removesuffix("-default"),
        "channels": [*channels.values(), "nodefaults"],
        "dependencies": dependencies,
    }
    if variables := project.environments[target.environment].activations[target.platform].env:
        document["variables"] = variables
    return Exported(yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False))


def _conda_specs(pins: Pins, channels: dict[str, str]) -> list[str]:
    """Only a file from a later channel has to name it."""
    first_channel = next(iter(channels), "")
    specs = []
    for file in pins.conda:
        spec = f"{file.name}={file.version}={file.build}"
        if file.channel != first_channel:
            spec = f"{channels[file.channel]}::{spec}"
        specs.append(spec)
    return specs
