"""conda's explicit list: the address of one package on each line."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError
from envlock.index.conda_channels import Channels
from envlock.interop.foreign_pins import conda_at, spelled_channel
from envlock.interop.from_lock import from_lock, without_unmet_dependencies
from envlock.interop.imported import Imported, Scope
from envlock.interop.importers import ForeignFile
from envlock.lockfile.lines import checked
from envlock.lockfile.model import CondaFile
from envlock.project.manifest.validation import located


def read(file: ForeignFile) -> Imported:
    packages: dict[int, CondaFile] = {}  # By line.
    channels: list[str] = []
    for number, line in enumerate(map(str.strip, file.text.splitlines()), 1):
        if not line or line.startswith(("#", "@")):
            continue
        address, _, fragment = line.split()[0].partition("#")
        if "://" not in address:
            address = os.path.abspath(inputs.expand_user(inputs.expand_variables(address)))
        with located(f"{file.path}:{number}"):
            packages[number] = _package_at(address, fragment)
            channel = spelled_channel(address.rsplit("/", 2)[0])
        if channel not in channels:
            channels.append(channel)

    subdir = _subdir(file.text, packages.values())
    for channel in channels:
        file.context.client.credentials.learn(channel)
    repodata = Channels(file.context, file.root)
    described = []
    for number, package in packages.items():
        with located(f"{file.path}:{number}"):
            described.append(checked(_described(repodata, package, subdir)))
    return from_lock(channels, conda={Scope(platform=subdir): without_unmet_dependencies(described)}, pypi={})


def _package_at(address: str, fragment: str) -> CondaFile:
    digest = fragment.removeprefix("sha256:").lower()
    if digest and not re.fullmatch("[0-9a-f]{32}|[0-9a-f]{64}", digest):
        raise EnvlockError(f"{digest} is not an md5 or a sha256 hash")
    sha256 = digest if len(digest) == 64 else None
    md5 = digest if len(digest) == 32 else None
    package = conda_at(address, sha256, md5)
    checked(replace(package, md5="0" * 32))  # All but the hash, which the channel may yet give.
    return package


def _subdir(text: str, packages: Iterable[CondaFile]) -> str:
    if stated := re.search(r"(?mi)^#\s*platform:\s*(\S+)", text):
        return stated[1]
    for package in packages:
        if package.subdir != "noarch":
            return package.subdir
    return host.subdir()


def _described(repodata: Channels, package: CondaFile, subdir: str) -> CondaFile:
    """The list has no dependencies, so they are read from the channel where that can be done."""
    with suppress(EnvlockError):
        for listing in repodata.subdirs([package.channel], subdir):
            if listing.name != package.subdir:
                continue
            if record := listing.record(package.name, package.filename):
                known = record.file(package.channel, package.subdir, package.filename)
                if package.sha256 in (None, known.sha256) and package.md5 in (None, known.md5):
                    return known
    return package
