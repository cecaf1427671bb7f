"""Confining with bubblewrap: no network, no home, and the same paths on every machine."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from envlock.sandbox.jail import Jail

_LIBC = (
    "ld-*",
    "libc.so.*",
    "libm.so.*",
    "libdl.so.*",
    "librt.so.*",
    "libpthread.so.*",
    "libutil.so.*",
    "libresolv.so.*",
    "libnsl.so.1",
    "libanl.so.*",
    "libmvec.so.*",
    "libcrypt.so.1",
    "libnss_files.so.*",
)
# manylinux wheels expect these from the system, so the environment's own stand in, or else the host's.
_MANYLINUX = ("libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1", "libz.so.1", "libexpat.so.1")
_ISOLATION = ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
_IDENTITY = ["--uid", "1000", "--gid", "1000", "--hostname", "envlock"]
_FRESH_FOLDERS = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
_ETC = Path(__file__).with_name("etc")


@cache
def _libc_folder() -> Path:
    maps = Path("/proc/self/maps").read_text().splitlines()
    return next(Path(line.split()[-1]).parent for line in maps if "/libc.so" in line or "/libc-" in line)


@cache
def _libc_files() -> list[str]:
    """The one part of the host that conda's programs cannot do without."""
    files = {*Path("/lib64").glob("ld*.so*"), *Path("/lib").glob("ld*.so*")}
    for pattern in _LIBC:
        files.update(_libc_folder().glob(pattern))
    return sorted(str(path) for path in files if path.exists())


class Bubblewrap:
    level = "bubblewrap"
    fixes_paths = True

    def __init__(self, program: str) -> None:
        self._program = program

    def works(self) -> bool:
        """Many systems forbid the user namespaces that it needs."""
        with suppress(OSError):
            trial = self.wrap(Jail("/", variables={}, readable={}, writable={}, host=True), ["/bin/sh", "-c", ":"])
            return subprocess.run(trial, capture_output=True).returncode == 0
        return False

    def wrap(self, jail: Jail, command: list[str]) -> list[str]:
        words = [self._program, *_ISOLATION, *_IDENTITY, *_FRESH_FOLDERS]
        words += _system_mounts(jail)
        if not jail.host:
            words += _stand_ins_for_host(jail)
        if jail.gpu:
            words += _gpu_mounts(jail)
        words += _own_mounts(jail)
        return [*words, "--chdir", jail.folder, "--", *command]


def _system_mounts(jail: Jail) -> list[str]:
    words = []
    for path in jail.host_folders() or [*_libc_files(), "/usr/lib/locale/C.utf8"]:
        words += ["--ro-bind-try", path, path]
    for name in ("passwd", "group", "hosts"):
        words += ["--ro-bind", str(_ETC / name), f"/etc/{name}"]
    return words


def _stand_ins_for_host(jail: Jail) -> list[str]:
    """Links into the environment, where scripts and wheels look for the system's programs and libraries."""
    tools, prefix = jail.tools, os.path.dirname(jail.tools)
    words = ["--symlink", tools, "/usr/bin"]
    for name in ("sh", "bash"):
        words += ["--symlink", f"{tools}/bash", f"/bin/{name}"]
    for name in _MANYLINUX:
        system = str(_libc_folder() / name)
        if os.path.exists(f"{jail.readable.get(prefix)}/lib/{name}"):
            words += ["--symlink", f"{prefix}/lib/{name}", system]
        else:
            words += ["--ro-bind-try", system, system]
    return words


def _gpu_mounts(jail: Jail) -> list[str]:
    words = []
    for path in jail.gpu_devices():
        words += ["--dev-bind-try", path, path]
    return [*words, "--ro-bind", "/sys", "/sys"]


def _own_mounts(jail: Jail) -> list[str]:
    words = []
    # Outer folders first, so that none hides another.
    for inside in sorted(jail.readable | jail.writable, key=os.path.normpath):
        if inside in jail.writable:
            words += ["--bind", jail.writable[inside], inside]
        else:
            words += ["--ro-bind", jail.readable[inside], inside]
    return words
