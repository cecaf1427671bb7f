"""Timing commands in turns."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from envlock.base.files import remove
from tests.support.project import ENVLOCK, as_plain_user, spec_environment


@dataclass
class Side:
    """A tool in a folder. `before` runs untimed ahead of each round."""

    name: str
    command: list
    folder: Path
    variables: dict = field(default_factory=dict)
    before: Callable = lambda: None

    def environment(self):
        return os.environ | {name: str(value) for name, value in self.variables.items()}

    def start(self):
        self.before()
        os.sync()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.started = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": self.log, "stderr": self.log}
        return subprocess.Popen(self.command, cwd=self.folder, env=self.environment(), **streams)

    def finish(self, process):
        status = process.wait()
        seconds = time.perf_counter() - self.started
        with self.log:
            if status:
                self.log.seek(0)
                sys.exit(f"{self.command} failed:\n{self.log.read().decode()}")
        return seconds

    def seconds(self):
        return self.finish(self.start())

    def sampled(self, interval):
        """The most that the process and its children held together, in MB, and its time."""
        process, peak = self.start(), 0
        while process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_info().rss for each in [top, *top.children(recursive=True)]))
            time.sleep(interval)
        return peak / 1e6, self.finish(process)


class Bench:
    def __init__(self, rounds, only):
        self.rounds, self.only = rounds, only
        self.kept = Path(sys.prefix) / "bench"  # Mirrors, which last between runs.
        self.tools = spec_environment("tools") / "bin"

    def __enter__(self):
        self.scratch = Path(tempfile.mkdtemp(prefix="bench"))
        if as_plain_user():
            drop_root_powers()
        return self

    def __exit__(self, *error):
        remove(self.scratch)

    def project(self, name, manifest, filename="pixi.toml"):
        folder = self.scratch / name
        folder.mkdir(exist_ok=True)
        (folder / filename).write_text(manifest)
        return folder

    def envlock(self, folder, *arguments, before=lambda: None, store="store"):
        variables = {"ENVLOCK_STORE": self.scratch / store, "ENVLOCK_CONFIG": os.devnull}
        return Side("envlock", [ENVLOCK, *arguments], folder, variables, before)

    def pixi(self, folder, *arguments, before=lambda: None):
        variables = {"PIXI_CACHE_DIR": self.scratch / "pixi-cache", "PIXI_HOME": self.scratch / "pixi-home"}
        return Side("pixi", [self.tools / "pixi", *arguments], folder, variables, before)

    def compare(self, work, ours, theirs=None, repeat=1, slow=False):
        """Print a row of medians. The ratio is the rival's time over envlock's.

        A `slow` row has one round, and its memory is sampled seldom enough to be taken in that round.
        """
        if self.only not in work:
            return
        sides = [ours, theirs] if theirs else [ours]
        sampled = [side.sampled(0.05 if slow else 0.003) for side in sides]
        memory = " / ".join(f"{megabytes:.0f}" for megabytes, _ in sampled)
        times = [[seconds] * slow for _, seconds in sampled]
        for number in range(0 if slow else self.rounds * repeat):
            for index in sorted(range(len(sides)), reverse=number % 2 == 1):
                times[index].append(sides[index].seconds())
        medians = [statistics.median(each) for each in times]
        rival = f"{theirs.name} {medians[1]:.3f} s | {medians[1] / medians[0]:.2f}x" if theirs else " | "
        print(f"| {work} | {medians[0]:.3f} s | {rival} | {memory} |", flush=True)


def drop_root_powers():
    """Empty the bounding set, so that the timed programs obey file modes as a user's do."""
    import ctypes

    for capability in set(range(64)) - {31}:  # Root needs CAP_SETFCAP to enter a user namespace.
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)  # PR_CAPBSET_DROP


def removing(*paths):
    return lambda: [remove(path) for path in paths]
