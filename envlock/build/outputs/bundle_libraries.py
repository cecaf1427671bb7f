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
_VERSIONED_RUNTIME = {"libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"}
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
        reachable = [policy for policy in self._known if version_key(policy.name)[:2] <= version_key(glibc)]
        self._target = reachable[-1] if reachable else self._known[0]
        self._system_libraries = self._known[-1].whitelist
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
                waiting.append(self._carry(library, _find(library, search, path)))
        for path, old in self._files.items():
            self._relink(path, old)
        return self._tags()

    def _carry(self, library: str, origin: Path) -> str:
        """Under a name that no other wheel's copy can have. Gives its path in the wheel."""
        stem, _, rest = library.partition(".")
        name = f"{stem}-{file_digest(origin).hex()[:8]}.{rest}"
        path = f"{self._libs}/{name}"
        (self._wheel / self._libs).mkdir(exist_ok=True)
        shutil.copyfile(origin, self._wheel / path)
        patchelf("--set-soname", name, self._wheel / path)
        self._carried[library] = path
        self._files[path] = []
        return path

    def _to_carry(self, path: str) -> list[str]:
        needed = [library for library in elf_read_dt_needed(self._wheel / path) if library not in self._inside]
        self.left_out.update(filter(self._is_left_out, needed))
        too_new = self._too_new_runtime(path)
        wanted = []
        for library in needed:
            if library in self._carried or library in self.left_out:
                continue
            if _LOADER.match(library) or library.startswith("libpython"):
                continue
            # Policies list libexpat, but many systems lack it.
            if library not in self._system_libraries or library in too_new or library == "libexpat.so.1":
                wanted.append(library)
        return wanted

    def _too_new_runtime(self, path: str) -> set[str]:
        """The system's libraries of which a file needs a newer version than the target has."""
        if "libc10.so" in self.left_out:  # torch passes C++ objects across, so both sides must use one C++ library.
            return set()
        allowed = {version for versions in self._target.symbol_versions.values() for version in versions}
        too_new = {library for library, version in _symbols(self._wheel / path) if version not in allowed}
        return too_new & _VERSIONED_RUNTIME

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
            system.update(each for each in elf_read_dt_needed(self._wheel / path) if each in self._system_libraries)
            for library, version in _symbols(self._wheel / path):
                if library in self._system_libraries or _LOADER.match(library):
                    symbols[library].add(version)
        lowest = self._policies.versioned_symbols_policy(symbols)
        if lowest not in self._known:
            return [lowest.name]
        policy = next(p for p in self._known[self._known.index(lowest) :] if system <= set(p.whitelist))
        return sorted([policy.name, *policy.aliases])


def _find(library: str, search: Iterable[Path], needed_by: str) -> Path:
    for folder in search:
        if (folder / library).exists():
            return folder / library
    hint = "add its package to the step's dependencies, or name it in no-bundle"
    raise EnvlockError(f"{needed_by} needs {library}, which is in no step's output or environment", hint)


def _wheel_homes(library: str) -> list[str]:
    """Where PyPI's wheels keep a library that is left out."""
    name = re.sub(r"^lib|(Lt|_\w+)?\.so.*", "", library)
    if name.startswith(("torch", "c10")):
        return ["torch/lib"]
    folder = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc"}.get(name, name.lower())
    return [f"nvidia/{folder}/lib", "nvidia/cu13/lib"] if name.startswith(("cu", "nv", "nccl")) else []
