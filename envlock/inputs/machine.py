"""The machine, and the envlock that runs on it."""

import os
import sys

from envlock.inputs.files import digest, listing
from envlock.inputs.record import derived, fingerprint, live

PACKAGE = os.path.dirname(os.path.dirname(__file__))


@live
def system() -> tuple[str, str]:
    """The kernel's name, and the processor's."""
    found = os.uname()
    return found.sysname, found.machine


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


@derived
def own_code() -> bytes:
    """A digest of envlock's files. A version number would miss every change between two releases."""
    top = installation()[1]
    digests = {}
    waiting = [top]
    for folder in waiting:
        for name, kind in listing(folder).items():
            path = f"{folder}/{name}"
            if kind != "folder":
                digests[path.removeprefix(top)] = digest(path)
            elif name != "__pycache__":
                waiting.append(path)
    return fingerprint(digests)
