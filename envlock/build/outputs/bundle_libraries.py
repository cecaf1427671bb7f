"""The shared libraries that built files need, and which of them a wheel has to carry."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from auditwheel.architecture import Architecture
from auditwheel.elfutils import elf_file_filter, elf_find_versioned_symbols, elf_read_dt_needed
from auditwheel.libc import Libc
from auditwheel.policy import WheelPolicies

from envlock.base.errors import EnvlockError
from envlock.base.versions import version_key
from envlock.build.elf import from_origin, linked_files, patchelf, set_run_path
from envlock.gpu.facts import UNBUNDLED
from envlock.inputs.files import file_digest

_LOADER = re.compile(r"ld-linux|ld64\.so")
_ENVIRONMENT_LIB = "../.."  # From site-packages.


def _symbols(path: Path) -> Iterable[tuple[str, str]]:
    for _, elf in elf_file_filter([path]):
        yield from elf_find_versioned_symbols(elf)


class Bundler:
    """auditwheel's policies decide the tag. Unlike its `repair`, this also bundles a C++ library that is
    newer than the target's, where `repair` would raise the tag out of the target's reach.
    """

    def __init__(self, wheel: Path, name: str, machine: str, glibc: str, no_bundle: Sequence[str]) -> None:
        self._wheel, self._libs, self._no_bundle = wheel, f"{name}.libs", no_bundle
        self._policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(machine))
        self._known = sorted((p for p in self._policies if p.name.startswith("manylinux")), key=lambda p: p.priority)
        self._target = [p for p in self._known if version_key(p.name)[:2] <= version_key(glibc)] or self._known[:1]
        self._files = dict(linked_files(wheel))
        self._inside = {os.path.basename(path): path for path in self._files}
        self._carried: dict[str, str] = {}
        self.left_out: set[str] = set()

    def _is_left_out(self, library: str) -> bool:
        named = any(fnmatch(library, f"{each}*") or fnmatch(library, f"lib{each}*") for each in self._no_bundle)
        return named or bool(re.match(UNBUNDLED, library))

    def repair(self, search: Iterable[Path]) -> list[str]:
        """Bundle, set run paths, and give the platform tags. There are none for a wheel with no compiled file."""
        if not self._files:
            return []
        waiting = list(self._files)
        for path in waiting:
            for library in self._to_carry(path):
                origin = next((folder / library for folder in search if (folder / library).exists()), None)
                if origin is None:
                    hint = "add its package to the step's dependencies, or name it in no-bundle"
                    raise EnvlockError(f"{path} needs {library}, which is in no step's output or environment", hint)
                stem, _, rest = library.partition(".")
                inner = self._carried[library] = f"{self._libs}/{stem}-{file_digest(origin).hex()[:8]}.{rest}"
                (self._wheel / self._libs).mkdir(exist_ok=True)
                shutil.copyfile(origin, self._wheel / inner)
                patchelf("--set-soname", os.path.basename(inner), self._wheel / inner)
                self._files[inner] = []
                waiting.append(inner)
        for path, old in self._files.items():
            self._relink(path, old)
        return self._tags()

    def _to_carry(self, path: str) -> list[str]:
        policy = self._target[-1]
        needed = elf_read_dt_needed(self._wheel / path)
        self.left_out.update(each for each in needed if self._is_left_out(each) and each not in self._inside)
        allowed = {version for versions in policy.symbol_versions.values() for version in versions}
        too_new = {library for library, version in _symbols(self._wheel / path) if version not in allowed}
        # torch passes C++ objects across, so both sides must use one C++ library.
        runtime = (
            too_new & {"libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"} if "libc10.so" not in self.left_out else set()
        )
        return [
            library
            for library in needed
            if (library not in self._known[-1].whitelist or library in runtime or library == "libexpat.so.1")
            and not (library in self._inside or library in self._carried or library in self.left_out)
            and not (_LOADER.match(library) or library.startswith("libpython"))
        ]

    def _relink(self, path: str, old: list[str]) -> None:
        file = self._wheel / path
        parts = [part for part in old if part.startswith("$ORIGIN")]
        for library in elf_read_dt_needed(file):
            if library.startswith("libpython"):
                patchelf("--remove-needed", library, file)
            elif library in self._carried:
                patchelf("--replace-needed", library, os.path.basename(self._carried[library]), file)
            if home := self._carried.get(library) or self._inside.get(library):
                parts.append(from_origin(path, os.path.dirname(home)))
            elif library in self.left_out:
                up = from_origin(path, "")
                parts += [f"{up}/{folder}" for folder in (_ENVIRONMENT_LIB, *_wheel_homes(library))]
        set_run_path(file, parts)

    def _tags(self) -> list[str]:
        symbols: dict[str, set[str]] = defaultdict(set)
        system: set[str] = set()
        for path in self._files:
            system.update(each for each in elf_read_dt_needed(self._wheel / path) if each in self._known[-1].whitelist)
            for library, version in _symbols(self._wheel / path):
                if library in self._known[-1].whitelist or _LOADER.match(library):
                    symbols[library].add(version)
        lowest = self._policies.versioned_symbols_policy(symbols)
        if lowest not in self._known:
            return [lowest.name]
        policy = next(p for p in self._known[self._known.index(lowest) :] if system <= set(p.whitelist))
        return sorted([policy.name, *policy.aliases])


def _wheel_homes(library: str) -> list[str]:
    """Where PyPI's wheels keep a library that is left out."""
    name = re.sub(r"^lib|(Lt|_\w+)?\.so.*", "", library)
    if name.startswith(("torch", "c10")):
        return ["torch/lib"]
    folder = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc"}.get(name, name.lower())
    return [f"nvidia/{folder}/lib", "nvidia/cu13/lib"] if name.startswith(("cu", "nv", "nccl")) else []
