"""conda's lists: one package on each line, by its address or as NAME=VERSION=BUILD."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.base.files import read_text
from envlock.context import Context
from envlock.index.conda_channels import Channels
from envlock.install.conda_tree import artifact_of
from envlock.interop.foreign_pins import as_a_whole, conda_at, from_lock, spelled_channel
from envlock.interop.imported import Imported
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile, Pins, dependencies_first
from envlock.project.manifest.validation import located
from envlock.project.requirements.conda_matching import match_spec


def read_explicit(context: Context, path: Path, root: Path) -> Imported:
    text, imported, files = read_text(path), Imported(), {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith(("#", "@")):
            address, _, digest = line.split()[0].partition("#")
            digest = digest.removeprefix("sha256:").lower()
            address = (
                address if "://" in address else os.path.abspath(inputs.expand_user(inputs.expand_variables(address)))
            )
            with located(f"{path}:{number}"):
                if digest and not re.fullmatch("[0-9a-f]{32}|[0-9a-f]{64}", digest):
                    raise EnvlockError(f"{digest} is not an md5 or a sha256 hash")
                file = conda_at(address, digest if len(digest) == 64 else None, digest if len(digest) == 32 else None)
                checked(replace(file, md5="0" * 32))
                files[number] = file
                imported.channels += [
                    c for c in [spelled_channel(address.rsplit("/", 2)[0])] if c not in imported.channels
                ]
    stated = re.search(r"(?mi)^#\s*platform:\s*(\S+)", text)
    subdir = stated[1] if stated else next((f.subdir for f in files.values() if f.subdir != "noarch"), host.subdir())
    for channel in imported.channels:
        context.client.credentials.learn(channel)
    channels, described = Channels(context, root), []
    for number, file in files.items():
        with located(f"{path}:{number}"):
            described.append(checked(_described(channels, file, subdir)))
    return from_lock(imported, {("", subdir): as_a_whole(described)}, {})


def read_spec_list(path: Path) -> Imported:
    """What `conda list --export` writes."""
    imported = Imported()
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (spec := line.partition("#")[0].strip()).endswith("=pypi_0"):
            imported.pypi["", ""].append(spec.removesuffix("=pypi_0").replace("=", "=="))
        elif spec:
            with located(f"{path}:{number}"):
                match_spec(spec)
            imported.conda["", ""].append(spec)
    return imported


def _described(channels: Channels, file: CondaFile, subdir: str) -> CondaFile:
    """The list has no dependencies, so they are read from the channel where that can be done."""
    with suppress(EnvlockError):
        for each in channels.subdirs([file.channel], subdir):
            if each.name == file.subdir and (record := each.record(file.name, file.filename)):
                known = record.file(file.channel, file.subdir, file.filename)
                if file.sha256 in (None, known.sha256) and file.md5 in (None, known.md5):
                    return known
    return file


def write_explicit(pins: Pins, root: Path) -> Iterator[str]:
    yield f"# platform: {pins.request.subdir}\n@EXPLICIT\n"
    for file in dependencies_first(pins.conda):
        yield f"{artifact_of(file, root).urls[0]}#{file.md5 or file.sha256}\n"
