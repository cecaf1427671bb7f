"""The machine, and the envlock that runs on it."""

import os
import sys

from envlock.inputs.files import file_digest
from envlock.inputs.record import derived, fingerprint, live

PACKAGE = os.path.dirname(os.path.dirname(__file__))


@live
def system() -> tuple[str, str]:
    """The kernel's name, and the processor's."""
    found = os.uname()
    return found.sysname, found.machine


def host_name() -> str:
    """Unrecorded: it only labels what this host holds in a shared store."""
    return os.uname().nodename.replace("/", "_")


@live
def libc() -> str:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (ValueError, OSError):
        return ""


@live
def boot() -> str:
    """An id that changes when the machine restarts, or "" where the system has none."""
    try:
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            return file.read().decode().strip()
    except OSError:
        return ""


@live
def program(name: str) -> str | None:
    """Where PATH leads for a name. PATH itself can change freely."""
    for folder in os.environ.get("PATH", os.defpath).split(":"):
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


@live
def installation() -> tuple[str, str]:
    """This envlock's Python, and its folder."""
    return sys.executable, PACKAGE


@live
def _change_times(names: str) -> list[int]:
    """Any write to a file, and any new file in its place, moves this time. `names` are from envlock's folder."""
    top = os.open(PACKAGE, os.O_RDONLY)
    try:
        return [os.stat(name, dir_fd=top).st_ctime_ns for name in names.split("\0")]
    finally:
        os.close(top)


@derived
def own_code() -> bytes:
    """A digest of envlock's files. A version number would miss every change between two releases."""
    names = []
    _, package = installation()
    for parent, folders, files in os.walk(package):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        names += [os.path.relpath(f"{parent}/{name}", PACKAGE) for name in sorted(files)]
    # As one question, since every entry asks it: an answer for each file would take three times as long to check.
    _change_times("\0".join(names))
    return fingerprint([(name, file_digest(f"{PACKAGE}/{name}")) for name in names])
