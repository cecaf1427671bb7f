"""environment.yml and requirements.txt, written from a lock."""

import os
from collections.abc import Callable
from pathlib import Path

import yaml

from envlock.lockfile.model import Pins, PypiFile
from envlock.net.urls import channel_url, is_folder, location_url
from envlock.project.requirements.pypi import DEFAULT_INDEX

Address = Callable[[PypiFile], str]


def _pip_lines(pins: Pins, root: Path, folder: Path, address: Address) -> tuple[list[str], dict[PypiFile, str]]:
    """Options, and a line for each package. pip picks among indexes as it likes, so only one is named."""
    files = [file for file in pins.pypi if file.kind != "conda"]
    indexes = [file.location for file in files if file.kind == "index"]
    main = max(sorted(set(indexes)), key=indexes.count, default=DEFAULT_INDEX)
    lines = {}
    for file in files:
        if file.is_local:
            lines[file] = f"{'-e ' * (file.kind == 'editable')}./{os.path.relpath(root / file.location, folder)}"
        elif file.kind == "index" and file.location == main:
            lines[file] = f"{file.name}=={file.version}"
        else:
            lines[file] = f"{file.name} @ {address(file)}" + f"#subdirectory={file.subdirectory}" * bool(
                file.subdirectory
            )
    return [f"--index-url {location_url(main, root)}"] * (main != DEFAULT_INDEX), lines


def write_requirements(pins: Pins, root: Path, folder: Path, address: Address) -> tuple[str, list[str]]:
    """pip takes hashes for all lines or for none, so what has no hash is left out."""
    options, lines = _pip_lines(pins, root, folder, address)
    hashed = [f"{line} --hash=sha256:{file.sha256}" for file, line in lines.items() if file.sha256]
    head = f"# For {pins.request.subdir}. Install it with: pip install --no-deps -r FILE"
    return "\n".join([head, *options, *hashed, ""]), [file.name for file in lines if not file.sha256]


def write_environment(
    name: str, pins: Pins, variables: dict[str, str], root: Path, folder: Path, address: Address
) -> str:
    options, lines = _pip_lines(pins, root, folder, address)
    channels = {c: channel_url(c, root) if is_folder(c) else c for c in pins.request.channels}
    # Only a file from a later channel has to name it.
    first = next(iter(channels), "")
    dependencies: list[object] = [
        f"{channels[file.channel]}::" * (file.channel != first) + f"{file.name}={file.version}={file.build}"
        for file in pins.conda
    ]
    if lines:
        dependencies += [*["pip"] * (not pins.find("pip")), {"pip": [*options, *lines.values()]}]
    document = {"name": name, "channels": [*channels.values(), "nodefaults"], "dependencies": dependencies}
    return yaml.dump(
        document | ({"variables": variables} if variables else {}), Dumper=yaml.CSafeDumper, sort_keys=False
    )
