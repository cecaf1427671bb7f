"""The real process, killed at random moments. ENVLOCK_TEST_KILLS sets how many times in all."""

import math
import os
import random
import signal
import time
from contextlib import suppress

import pytest

from envlock.base.files import remove
from tests.support.builds import delivered

COMMANDS = ("lock", "install", "build", "push", "unpack", "gc")
KILLS = math.ceil(int(os.environ.get("ENVLOCK_TEST_KILLS", 18)) / len(COMMANDS))
STEP = """
[sources.src]
path = "src"
[steps.spread]
sources = ["src"]
script = "for n in {1..200}; do echo $(<src/text) > $OUT/$n; done"
[outputs.out]
kind = "files"
steps = ["spread"]
"""


class Scene:
    """For each command: what to prepare, the words to run, and what must hold once it has run whole."""

    def __init__(self, project, channel, top):
        self.project, self.channel, self.top, self.round = project, channel, top, 0
        self.good = project.copy("good").needs("good")
        channel.add("good")
        self.good.run("install")

    def new_version(self, project):
        self.round += 1
        files = {f"share/{n % 10}/{n}": f"{self.round} {n}" for n in range(300)}
        self.channel.add("data", str(self.round), files=files)
        self.channel.add("a", str(self.round), [f"data =={self.round}"])
        return project.write(f"[dependencies]\na = '=={self.round}'")

    def runs(self, project, *flags):
        return lambda: project.out("run", *flags, "a") == f"a {self.round}"

    def lock(self):
        self.new_version(self.project)
        return ["lock"], lambda: f"a-{self.round}-" in self.project.lock.read_text()

    def install(self):
        self.new_version(self.project).run("lock")
        return ["install"], self.runs(self.project, "--locked")

    def gc(self):
        self.new_version(self.project).run("install")
        remove(self.project.folder / ".envlock")
        return ["store", "gc"], lambda: len(self.project.objects("envs")) == 1 and not self.project.objects("work")

    def push(self):
        self.new_version(self.project).run("fetch")
        cache = self.top / "cache"

        def is_whole():
            for package in self.channel.path.glob(f"*/*-{self.round}-0.conda"):
                package.unlink()
            other = self.project.copy(f"reader{self.round}", own_store=True)
            other.settings(f"[caches.c]\nurl = '{cache}'")
            return self.runs(other)()

        return ["cache", "push", cache], is_whole

    def unpack(self):
        maker = self.new_version(self.project).copy("maker", own_store=True)
        maker.run("pack", self.top / "pack")
        self.project.lock.write_bytes(maker.lock.read_bytes())
        for package in self.channel.path.glob(f"*/*-{self.round}-0.conda"):
            package.unlink()
        return ["unpack", self.top / "pack"], self.runs(self.project, "--offline")

    def build(self):
        if not self.round:
            self.project.file("src/text", "0")
            self.project.write(STEP, channels=["conda-forge"]).run("build")
        self.round += 1
        self.project.file("src/text", str(self.round))
        return ["build"], lambda: delivered(self.project) == {str(n): f"{self.round}\n" for n in range(1, 201)}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_at_any_moment_loses_nothing(project, channel, tmp_path, command):
    scene, chance = Scene(project, channel, tmp_path), random.Random(command)
    words, _ = getattr(scene, command)()
    started = time.monotonic()
    project.run(*words)
    usual, kills = time.monotonic() - started, 0
    while kills < KILLS:
        words, holds = getattr(scene, command)()
        process = project.start(*words, start_new_session=True)
        # The first part of a run only imports.
        time.sleep(usual * chance.uniform(0.4, 1))
        with suppress(ProcessLookupError):
            chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode in (0, -signal.SIGKILL)
        kills += process.returncode != 0
        usual *= 1.03 if process.returncode else 0.85
        assert scene.good.out("run", "--offline", "good") == "good 1.0"
        project.run(*words)
        assert holds()
        project.run("store", "verify")
        if kills % 10 == 9:
            project.run("store", "gc")
