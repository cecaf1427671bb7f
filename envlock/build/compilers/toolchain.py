"""The compilers that an environment holds, and the names that builds call them by."""

import os
import re
from functools import cached_property
from pathlib import Path

from envlock.base.digest import key_of
from envlock.build.place import Shown
from envlock.build.steps.step import BuildEnvironment
from envlock.lockfile import pypi_graph

_DRIVERS = ("cc", "c++", "gcc", "g++", "cpp", "gfortran", "clang", "clang++")
_BINUTILS = ("ar", "ranlib", "ld", "as", "nm", "strip", "objcopy", "objdump", "readelf")
_PREFIXED_DRIVER = re.compile(rf"(\w+-conda\w*-linux-gnu)-({'|'.join(map(re.escape, _DRIVERS))})")
_COMPILER_PACKAGE = re.compile(r"(gcc|gxx|clang|clangxx|binutils|sysroot|cuda-nvcc|conda-gcc-specs)($|[-_])")
# Some compilers' packages depend on it for their scripts. It compiles nothing, and all Pythons should share a cache.
_NO_PART_OF_A_COMPILER = {"python", "python_abi"}


class Toolchain:
    def __init__(self, environment: BuildEnvironment, prefix: Shown) -> None:
        self.prefix = prefix
        self.subdir = environment.result_pins.request.subdir
        self.machine = pypi_graph.machine(self.subdir)
        self.is_cross = environment.target is not None
        self.packages = {file.name: file for file in environment.pins.conda}
        self._programs = set(os.listdir(prefix.path / "bin")) if (prefix.path / "bin").is_dir() else set()
        self._prefixed = sorted(filter(_PREFIXED_DRIVER.fullmatch, self._programs))
        triplets = (name.rpartition("-")[0] for name in self._prefixed if name.startswith(f"{self.machine}-"))
        self.triplet = next(triplets, f"{self.machine}-conda-linux-gnu")
        self.sysroot = prefix.inner(f"{self.triplet}/sysroot")

    def program(self, name: str) -> str | None:
        """Where the step sees one of the environment's programs."""
        return f"{self.prefix.seen}/bin/{name}" if name in self._programs else None

    def for_target(self, tool: str) -> str | None:
        """The name of the program that does a tool's work for the platform that is built for."""
        names = [f"{self.triplet}-{tool}"] if self.is_cross else [f"{self.triplet}-{tool}", tool]
        return next((name for name in names if name in self._programs), None)

    def default(self, generic: str, gnu: str, clang: str) -> str | None:
        """A build is given gcc without asking, so clang is there by choice."""
        is_clang_chosen = {f"clang_{self.subdir}", f"clangxx_{self.subdir}"} & self.packages.keys()
        order = (clang, generic, gnu) if is_clang_chosen else (generic, gnu, clang)
        return next(filter(None, map(self.for_target, order)), None)

    def drivers(self) -> dict[str, str]:
        """Each name that a compiler answers to, with its program's name."""
        found: dict[str, str | None] = {name: name for name in self._prefixed}
        for name in _DRIVERS:
            is_own = name in self._programs and not self.is_cross
            found[name] = name if is_own else self.for_target(name)
        found["cc"] = self.default("cc", "gcc", "clang")
        found["c++"] = self.default("c++", "g++", "clang++")
        found["nvcc"] = "nvcc" if "nvcc" in self._programs else None
        return {name: program for name, program in found.items() if program}

    def binutils(self) -> dict[str, str]:
        """The bare names that the environment lacks, with their programs' names."""
        found = {name: self.for_target(name) for name in _BINUTILS if self.is_cross or name not in self._programs}
        return {name: program for name, program in found.items() if program}

    def is_for_target(self, program: str) -> bool:
        """A cross build may also have a compiler for the tools that it runs."""
        return not self.is_cross or program.startswith((f"{self.machine}-", "nvcc"))

    def library(self, name: str) -> Path | None:
        """One of gcc's own. Its packages have moved them over the years."""
        folders = [f"lib/gcc/{self.triplet}/*", f"{self.triplet}/lib*", f"{self.triplet}/sysroot/lib*"]
        folders += [f"{self.triplet}/sysroot/usr/lib*", *([] if self.is_cross else ["lib"])]
        found = (path for folder in folders for path in sorted(self.prefix.path.glob(f"{folder}/{name}")))
        return next(filter(Path.is_file, found), None)

    @cached_property
    def identity(self) -> str:
        """A digest of the compilers' packages, and of all that they depend on."""
        names = list(filter(_COMPILER_PACKAGE.match, self.packages))
        for name in names:
            wanted = {re.split(r"[\s<>=!~\[]", text)[0] for text in self.packages[name].depends}
            names += (wanted & self.packages.keys()) - {*names, *_NO_PART_OF_A_COMPILER}
        files = [self.packages[name] for name in sorted(names)]
        return key_of([(file.filename, file.sha256 or file.md5) for file in files])
