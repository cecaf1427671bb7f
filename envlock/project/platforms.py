"""Platforms, and what a machine of each is taken to provide."""

import re
from typing import NamedTuple

from envlock.base.errors import EnvlockError, did_you_mean, some
from envlock.base.versions import version_key
from envlock.project.manifest.schema import Libc, Platform, SystemRequirements

# Each subdir's processor, as `__archspec` names it.
SUBDIRS = {
    "linux-64": "x86_64",
    "linux-aarch64": "aarch64",
    "linux-ppc64le": "ppc64le",
    "linux-s390x": "s390x",
    "linux-riscv64": "riscv64",
    "linux-32": "x86",
    "linux-armv7l": "armv7l",
    "osx-64": "x86_64",
    "osx-arm64": "m1",
    "win-64": "x86_64",
    "win-arm64": "aarch64",
    "win-32": "x86",
}
FAMILIES = ("unix", "linux", "osx", "win")  # From the least to the most particular.
_DEFAULTS = {"linux": {"linux": "4.18", "glibc": "2.28"}, "osx": {"osx": "13.0"}, "win": {"win": "10.0"}}


class VirtualPackage(NamedTuple):
    name: str
    version: str
    build: str


def family(subdir: str) -> str:
    return subdir.partition("-")[0]


def selectors(name: str, subdir: str) -> list[str]:
    """The `[target.X]` names that apply, the one that wins last."""
    wide = [] if family(subdir) == "win" else ["unix"]
    return list(dict.fromkeys([*wide, family(subdir), subdir, name]))


def name_of(entry: str | Platform) -> str:
    if isinstance(entry, str):
        return entry
    return entry.name or entry.platform or ""


def subdir_of(entry: str | Platform) -> str:
    subdir = entry if isinstance(entry, str) else (entry.platform or entry.name or "")
    if subdir not in SUBDIRS:
        hint = did_you_mean(subdir, SUBDIRS, f"the platforms are {some(SUBDIRS, 20)}")
        raise EnvlockError(f"{subdir!r} is not a platform", hint)
    return subdir


def stated(table: SystemRequirements | Platform | str) -> dict[str, str]:
    """Either spelling of system requirements, by the names of conda's virtual packages."""
    if isinstance(table, str):
        return {}
    values = {"linux": table.linux, "osx": table.macos, "cuda": table.cuda}
    if isinstance(table, Platform):
        values |= {"glibc": table.glibc, "osx": table.macos or table.osx, "win": table.windows}
    else:
        values["glibc"] = table.libc.version if isinstance(table.libc, Libc) else table.libc
    for name, version in values.items():
        if version is not None and not re.fullmatch(r"\d{1,9}(\.\d{1,9})*", version):
            raise EnvlockError(f"{version!r} is not a version of {name}", 'give plain numbers, such as "2.28"')
    if table.archspec is not None and not re.fullmatch(r"\w+", table.archspec):
        raise EnvlockError(f"{table.archspec!r} is not a processor's name", 'give one such as "x86_64_v3"')
    values["archspec"] = table.archspec
    return {name: value for name, value in values.items() if value}


def system_for(subdir: str, requirements: list[dict[str, str]], platform: dict[str, str]) -> dict[str, str]:
    """The highest that any feature asks for, unless the platform's own table says otherwise."""
    asked: dict[str, str] = {}
    for table in requirements:
        for name, value in table.items():
            asked[name] = max(value, asked.get(name, value), key=version_key)
    defaults = _DEFAULTS[family(subdir)]
    known = {*defaults, "archspec"}
    if family(subdir) != "osx":
        known.add("cuda")
    merged = defaults | asked | platform
    return {name: merged[name] for name in sorted(merged) if name in known}


def virtual_packages(subdir: str, system: dict[str, str]) -> list[VirtualPackage]:
    packages = [VirtualPackage(f"__{name}", version, "0") for name, version in system.items() if name != "archspec"]
    processor = system.get("archspec", SUBDIRS.get(subdir, "0"))
    packages.append(VirtualPackage("__archspec", "1", processor))
    if family(subdir) != "win":
        packages.append(VirtualPackage("__unix", "0", "0"))
    return packages
