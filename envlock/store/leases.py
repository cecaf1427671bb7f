"""Commands in progress: each has a work folder that lists the objects it uses.

A command writes its list and then looks for a collector. A collector announces itself and then
reads the lists. So at least one sees the other, with no lock.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock.base import host
from envlock.base.files import remove

# Another host's processes cannot be seen, so the marks that they leave count for this long.
LATELY_SECONDS = 14 * 24 * 3600
SWEEP_SECONDS = 300


def _process_space() -> str:
    """Where a process id means the same as here."""
    with suppress(OSError):
        return f"{host.name()}-{os.stat('/proc/self/ns/pid').st_ino}"
    return host.name()


def is_alive(folder: Path) -> bool:
    """Whether the command that made a lease, or a collector's marker, may still be running."""
    owner, _, _random = folder.name.rpartition("+")
    space, _, process = owner.rpartition("+")
    try:
        if space == _process_space() and process.isdecimal():
            with suppress(PermissionError):
                os.kill(int(process), 0)
            return True
        return time.time() - folder.stat().st_mtime < LATELY_SECONDS
    except (ProcessLookupError, FileNotFoundError):
        return False


class Lease:
    def __init__(self, work: Path) -> None:
        self.folder = work / f"{_process_space()}+{os.getpid()}+{os.urandom(4).hex()}"
        self.folder.mkdir(parents=True)
        self._sweeps = work.with_name("sweeps")
        self._held: set[str] = set()
        self._writing = threading.Lock()

    def hold(self, names: Iterable[str]) -> None:
        with self._writing:
            new = set(names) - self._held
            if not new:
                return
            with (self.folder / "held").open("a") as file:
                file.write("".join(f"{name}\n" for name in new))
            self._held |= new
            self._wait_for_collectors()

    def _wait_for_collectors(self) -> None:
        while any(self._is_running(sweep) for sweep in self._sweeps.glob("*")):
            time.sleep(0.02)

    def _is_running(self, sweep: Path) -> bool:
        with suppress(FileNotFoundError):
            return is_alive(sweep) and time.time() - sweep.stat().st_mtime < SWEEP_SECONDS
        return False

    @contextmanager
    def sweeping(self) -> Iterator[Path]:
        """Make others wait. If this process dies, they see that, or give up after SWEEP_SECONDS."""
        self._sweeps.mkdir(exist_ok=True)
        for old in self._sweeps.iterdir():
            if not is_alive(old):
                old.unlink(missing_ok=True)
        marker = self._sweeps / self.folder.name
        marker.touch()
        try:
            yield marker
        finally:
            marker.unlink(missing_ok=True)

    def release(self) -> None:
        remove(self.folder)


def held_objects(work: Path) -> set[str]:
    held: set[str] = set()
    for folder in filter(is_alive, work.glob("*")):
        with suppress(FileNotFoundError):
            held.update((folder / "held").read_text().split())
    return held
