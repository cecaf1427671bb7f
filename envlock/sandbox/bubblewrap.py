"""Confining with bubblewrap: no network, no home, and the same paths on every machine."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from envlock.sandbox.jail import Jail

_LIBC = ("ld-*", "libc.so.*", "libm.so.*", "libdl.so.*", "librt.so.*", "libpthread.so.*", "libutil.so.*")
_LIBC_TOO = ("libresolv.so.*", "libnsl.so.1", "libanl.so.*", "libmvec.so.*", "libcrypt.so.1", "libnss_files.so.*")
# manylinux wheels expect these from the system, so the environment's own stand in.
_MANYLINUX = ("libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1", "libz.so.1", "libexpat.so.1")
_ISOLATION = ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
_ETC = Path(__file__).with_name("etc")


@cache
def _libc_folder() -> Path:
    maps = Path("/proc/self/maps").read_text().splitlines()
    return next(Path(line.split()[-1]).parent for line in maps if "/libc.so" in line or "/libc-" in line)


@cache
def _libc_files() -> list[str]:
    """The one part of the host that conda's programs cannot do without."""
    loaders = [*Path("/lib64").glob("ld*.so*"), *Path("/lib").glob("ld*.so*")]
    files = {*loaders, *(path for pattern in (*_LIBC, *_LIBC_TOO) for path in _libc_folder().glob(pattern))}
    return sorted(str(path) for path in files if path.exists())


class Bubblewrap:
    level, fixes_paths = "bubblewrap", True

    def __init__(self, program: str) -> None:
        self._program = program

    def works(self) -> bool:
        """Many systems forbid the user namespaces that it needs."""
        with suppress(OSError):
            trial = self.wrap(Jail("/", {}, {}, {}, host=True), ["/bin/sh", "-c", ":"])
            return subprocess.run(trial, capture_output=True).returncode == 0
        return False

    def wrap(self, jail: Jail, command: list[str]) -> list[str]:
        words = [self._program, *_ISOLATION, "--uid", "1000", "--gid", "1000", "--hostname", "envlock"]
        words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in jail.host_folders() or [*_libc_files(), "/usr/lib/locale/C.utf8"]:
            words += ["--ro-bind-try", path, path]
        for name in ("passwd", "group", "hosts"):
            words += ["--ro-bind", str(_ETC / name), f"/etc/{name}"]
        if not jail.host:
            words += ["--symlink", jail.tools, "/usr/bin"]
            words += [word for name in ("sh", "bash") for word in ("--symlink", f"{jail.tools}/bash", f"/bin/{name}")]
            for name in _MANYLINUX:
                words += ["--symlink", f"{os.path.dirname(jail.tools)}/lib/{name}", str(_libc_folder() / name)]
        for path in jail.gpu_devices():
            words += ["--dev-bind-try", path, path]
        if jail.gpu:
            words += ["--ro-bind", "/sys", "/sys"]
        # Outer folders first, so that none hides another.
        for inside in sorted(jail.readable | jail.writable, key=os.path.normpath):
            bind = (
                ["--bind", jail.writable[inside]] if inside in jail.writable else ["--ro-bind", jail.readable[inside]]
            )
            words += [*bind, inside]
        return [*words, "--chdir", jail.folder, "--", *command]
