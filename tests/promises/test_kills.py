"""The real process, killed at random moments. ENVLOCK_TEST_KILLS sets how many times in all."""

import math
import os
import random
import signal
import time
from contextlib import suppress

import pytest

from tests.support.kills import Scene

COMMANDS = ("lock", "install", pytest.param("build", marks=pytest.mark.network), "push", "unpack", "gc")
KILLS = math.ceil(int(os.environ.get("ENVLOCK_TEST_KILLS", 18)) / len(COMMANDS))


@pytest.mark.slow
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
        scene.check_recovery(words, holds)
        if kills % 10 == 9:
            project.run("store", "gc")
