"""A wheel's tags, and which Pythons its files suit."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging import tags

from envlock.base.versions import version_key
from envlock.build.outputs.headers import Headers
from envlock.build.outputs.pack_inputs import Packing
from envlock.lockfile.model import CondaFile
from envlock.lockfile.pypi_graph import machine
from envlock.lockfile.wheel_tags import abi_of
from envlock.project.model import Request
from envlock.store.listing import walk

ANY_PLATFORM = ["any"]
_EXTENSION = re.compile(r"\.(?:cpython-(\d+[mt]?)-[\w-]+|abi3)\.so$")
# What stands for "any Python 3" where each has to be named.
_EVERY_PYTHON = [*(f"3.{minor}" for minor in range(7, 21)), *(f"3.{minor}t" for minor in range(13, 21))]


class Tags(NamedTuple):
    interpreters: list[str]
    abis: list[str]
    platforms: list[str]

    def compressed(self) -> str:
        return "-".join(".".join(part) for part in self)

    def expanded(self) -> Iterator[str]:
        for interpreter in self.interpreters:
            for abi in self.abis:
                is_for_another_python = abi.startswith("cp") and abi.rstrip("dmut") != interpreter
                if not is_for_another_python:
                    yield from (f"{interpreter}-{abi}-{platform}" for platform in self.platforms)

    def site_packages(self) -> list[str]:
        """Each folder of an environment that the wheel may be installed to."""
        versions = [f"{abi[2]}.{abi[3:].rstrip('dmu')}" for abi in self.abis if abi.startswith("cp")]
        return [f"lib/python{version}/site-packages" for version in versions or _EVERY_PYTHON]


def stated_tags(wheel_file: Headers) -> Tags:
    stated = [tag for text in wheel_file.get_all("Tag") for tag in tags.parse_tag(text)]
    return Tags(
        sorted({tag.interpreter for tag in stated}) or ["py3"],
        sorted({tag.abi for tag in stated}) or ["none"],
        sorted({tag.platform for tag in stated}) or ANY_PLATFORM,
    )


def step_tags(packing: Packing, folder: Path, stated: Tags, is_compiled: bool) -> Tags:
    """For any platform, until its binaries are judged. `stated` are those of a wheel that a step installed."""
    pythons = _pythons_of(packing, for_each=True)
    if not is_compiled:
        return Tags(
            list(dict.fromkeys(f"py{_number(python)}" for python in pythons)) or ["py3"], ["none"], ANY_PLATFORM
        )
    if not pythons and stated.abis != ["none"]:
        return stated
    suffixes = filter(None, (_EXTENSION.search(path) for path, _ in walk(str(folder))))
    named = {f"cp{suffix[1]}" if suffix[1] else "abi3" for suffix in suffixes}
    with_gil = [python for python in pythons or _pythons_of(packing, for_each=False) if not python.is_free_threaded]
    if named == {"abi3"} and with_gil and len(with_gil) >= len(pythons):
        return Tags([f"cp{_number(with_gil[0])}"], ["abi3"], ANY_PLATFORM)
    abis = list(dict.fromkeys(map(abi_of, pythons))) or sorted(named - {"abi3"})
    interpreters = list(dict.fromkeys(abi.rstrip("mut") for abi in abis))
    return Tags(interpreters or ["py3"], abis or ["none"], ANY_PLATFORM)


def mac_platforms(request: Request) -> list[str]:
    major, minor = (*version_key(request.system.get("osx", "11")), 0)[:2]
    return [next(tags.mac_platforms((major, minor), machine(request.subdir)))]


def _number(python: CondaFile) -> str:
    return python.minor_version.replace(".", "")


def _pythons_of(packing: Packing, for_each: bool) -> list[CondaFile]:
    """Those of its steps, oldest first. With `for_each`, only of the steps that run for each Python."""
    pythons = set()
    for part in packing.parts:
        python = part.environment.pins.find("python")
        if python and ("python" in part.environment.pins.request.axes or not for_each):
            pythons.add(python)
    return sorted(pythons, key=lambda python: (version_key(python.version)[:2], python.is_free_threaded))
