"""The shared libraries that a wheel's files need: which of them it carries, and how each is found once installed."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from envlock.base.errors import EnvlockError
from envlock.build.elf import from_origin, installed_path, linked_files, patchelf, set_run_path
from envlock.build.outputs.binaries import machine_of
from envlock.build.outputs.manylinux import Manylinux
from envlock.gpu.facts import CUDA_13_FOLDER, RUNTIME_WHEELS, TORCH_LIBRARIES, UNBUNDLED, RuntimeWheel
from envlock.inputs.files import file_digest

_LOADER = re.compile(r"ld-linux|ld64\.so")
_PROGRAM = re.compile(r"[^/]+\.data/scripts/((?!.*\.so\b)[^/]+)")
_IN_PLATLIB = re.compile(r"[^/]+\.data/platlib/")
# It looks along sys.path, so that it works after `pip install --user` too.
_LAUNCHER = """\
#!python
import os
import signal
import sys

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would too.
for folder in sys.path:
    program = os.path.join(folder, {path!r})
    if os.path.isfile(program):
        os.execv(program, sys.argv)
sys.exit({path!r} + " is not installed for " + sys.executable)
"""


def is_named_in(no_bundle: Sequence[str], library: str) -> bool:
    return any(fnmatch(library, f"{each}*") or fnmatch(library, f"lib{each}*") for each in no_bundle)


def runtime_wheel(library: str) -> RuntimeWheel | None:
    return next((wheel for wheel in RUNTIME_WHEELS if re.match(rf"lib({wheel.libraries})\.so", library)), None)


class Bundler:
    """It never carries what manylinux leaves to the system. A process must have one libstdc++ and one libgcc_s."""

    def __init__(
        self, wheel: Path, name: str, binaries: list[str], manylinux: Manylinux, no_bundle: Sequence[str]
    ) -> None:
        self._wheel, self._name, self._manylinux, self._no_bundle = wheel, name, manylinux, no_bundle
        self.files = linked_files(wheel, binaries)
        self._inside: dict[str, list[str]] = {}
        for path in self.files:
            self._inside.setdefault(os.path.basename(path), []).append(path)
        self._moved: set[str] = set()  # Their old run paths lead nowhere.
        self.carried: dict[str, str] = {}
        self.left_out: set[str] = set()

    def repair(self, search: Iterable[Path], site_packages: list[str]) -> None:
        """`site_packages` has each folder of an environment that the wheel may go to."""
        waiting = list(self.files)
        for path in waiting:
            for library in self._to_carry(path):
                waiting.append(self._carry(library, self._find(library, search, path)))
        for path in waiting:
            if program := _PROGRAM.fullmatch(path):
                self._move_program(path, program[1], site_packages[0])
        for path in self.files:
            self._relink(path, site_packages)

    def _to_carry(self, path: str) -> list[str]:
        wanted = []
        for library in dict.fromkeys(self.files[path].needed):
            if library in self._inside or library in self.carried:
                continue
            if is_named_in(self._no_bundle, library) or re.match(UNBUNDLED, library):
                self.left_out.add(library)
            elif not (library in self._manylinux.system_libraries or _LOADER.match(library) or _is_python(library)):
                wanted.append(library)
        return wanted

    def _find(self, library: str, search: Iterable[Path], needed_by: str) -> Path:
        machine = self._manylinux.machine
        for folder in search:
            if (folder / library).is_file() and machine_of(folder / library) == machine:
                return folder / library
        message = f"{needed_by} needs {library}, which is in no step's output or environment for {machine}"
        raise EnvlockError(message, "add its package to the step's dependencies, or name it in no-bundle")

    def _carry(self, library: str, origin: Path) -> str:
        """Under a name that no other wheel's copy can have. Gives its path in the wheel."""
        stem, _, rest = os.path.basename(library).partition(".")
        name = f"{stem}-{file_digest(origin).hex()[:8]}.{rest}"
        path = f"{self._name}.libs/{name}"
        (self._wheel / path).parent.mkdir(exist_ok=True)
        shutil.copyfile(origin, self._wheel / path)
        patchelf("--set-soname", name, self._wheel / path)
        self.carried[library] = path
        self.files |= linked_files(self._wheel, [path])
        self._moved.add(path)
        return path

    def _move_program(self, path: str, name: str, site_packages: str) -> None:
        """No one run path leads from bin/ to site-packages, so as with auditwheel, a launcher takes its place."""
        if not any(folder.startswith(site_packages) for folder in self._folders_for(path, site_packages)):
            return
        moved = f"{self._name}.scripts/{name}"
        (self._wheel / moved).parent.mkdir(exist_ok=True)
        (self._wheel / path).rename(self._wheel / moved)
        (self._wheel / path).write_text(_LAUNCHER.format(path=moved), "utf-8")
        for each in (path, moved):
            (self._wheel / each).chmod(0o755)
        self.files[moved] = self.files.pop(path)
        self._moved.add(moved)

    def _relink(self, path: str, site_packages: list[str]) -> None:
        file, links = self._wheel / path, self.files[path]
        for library in links.needed:
            if _is_python(library):
                patchelf("--remove-needed", library, file)
            elif library in self.carried:
                patchelf("--replace-needed", library, os.path.basename(self.carried[library]), file)
        parts = [] if path in self._moved else links.relative_run_path
        wanted = []
        for each in site_packages:
            wanted += [from_origin(installed_path(path, each), folder) for folder in self._folders_for(path, each)]
        if _IN_PLATLIB.match(path):  # auditwheel follows run paths in the wheel as it is packed.
            homes = filter(None, (self._home(path, library) for library in links.needed))
            wanted += [from_origin(path, os.path.dirname(home)) for home in homes]
        known = set(map(_plain, parts))
        parts += [part for part in dict.fromkeys(wanted) if _plain(part) not in known]
        if parts != links.run_path:
            set_run_path(file, parts)

    def _folders_for(self, path: str, site_packages: str) -> list[str]:
        """Where in an environment the libraries that a file needs will be."""
        folders = []
        for library in self.files[path].needed:
            if home := self._home(path, library):
                folders.append(os.path.dirname(installed_path(home, site_packages)))
            elif library in self.left_out:
                folders += ["lib", *(f"{site_packages}/{folder}" for folder in _wheel_homes(library))]
        return folders

    def _home(self, path: str, library: str) -> str | None:
        """The library's path in the wheel. Of several with its name, the one that the file finds, or the nearest."""
        if library in self.carried:
            return self.carried[library]
        known = set(map(_plain, self.files[path].run_path))
        ways = {home: from_origin(path, os.path.dirname(home)) for home in self._inside.get(library, ())}
        return min(ways, key=lambda home: (_plain(ways[home]) not in known, ways[home].count("/")), default=None)


def _plain(part: str) -> str:
    """A run path's entry, spelled in one way."""
    return os.path.normpath(re.sub(r"^\$\{?ORIGIN\}?", ".", part))


def _is_python(library: str) -> bool:
    return library.startswith("libpython")


def _wheel_homes(library: str) -> list[str]:
    """Where PyPI's wheels keep a library that is left out."""
    if re.match(TORCH_LIBRARIES, library):
        return ["torch/lib"]
    if library.startswith("libnvToolsExt"):  # Only older wheels have it, so none is declared for it.
        return ["nvidia/nvtx/lib"]
    wheel = runtime_wheel(library)
    return [wheel.folder, CUDA_13_FOLDER] if wheel else []
