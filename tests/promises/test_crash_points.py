"""The real process, killed at named moments. Each is told by the paths of a system call, so envlock has no hooks."""

import json
import signal
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.support.builds import delivered
from tests.support.kills import Scene
from tests.support.project import REPOSITORY


class Moment(NamedTuple):
    """Just before the `nth` audit event whose paths, joined by ` -> `, match; with `after`, just after it."""

    event: str
    pattern: str
    nth: int = 1
    after: bool = False


class Point(NamedTuple):
    scene: str  # The method of Scene that prepares the command.
    moment: Moment
    left: Callable[[Scene], object]  # Whether the kill left what the point's name says.


def before_rename(target, nth=1):
    return Moment("os.rename", f" -> .*/{target}$", nth)


def after_rename(target, nth=1):
    return Moment("os.rename", f" -> .*/{target}$", nth, after=True)


def new(scene, kind):
    """How many objects of a kind the store has gained since the command began."""
    return len(set(scene.project.objects(kind)) - scene.stored)


def gone(scene):
    """The kinds of object that the store has lost."""
    return {path.parent.name for path in scene.stored if not path.exists()} & {"envs", "trees", "downloads"}


def is_locked(scene):
    return scene.project.lock.exists() and f"/a-{scene.round}-" in scene.project.lock.read_text()


def links_to_the_old_environment(scene):
    return new(scene, "envs") == 1 and (scene.project.prefix() / "bin/a").read_text().endswith("a 1\n")


def cached(scene, kind):
    return list(scene.top.glob(f"cache/v1/{kind}/[!.]*"))


def delivered_rounds(scene):
    return {text.strip() for name, text in delivered(scene.project).items() if not name.startswith(".")}


POINTS = {
    "lock written but not renamed in": Point("lock", before_rename(r"envlock\.lock"), lambda s: not is_locked(s)),
    "manifest written but not the lock": Point(
        "add", after_rename(r"envlock\.toml"), lambda s: "\na = " in s.project.manifest.read_text() and not is_locked(s)
    ),
    "download staged but not renamed in": Point(
        "install", before_rename("v1/downloads/[^/]+"), lambda s: not new(s, "envs")
    ),
    "package unpacked but not renamed in": Point(
        "install", before_rename("v1/trees/[^/]+"), lambda s: new(s, "downloads") and not new(s, "envs")
    ),
    "environment half linked": Point(
        "install", Moment("os.link", "share/", 150), lambda s: new(s, "trees") == 2 and not new(s, "envs")
    ),
    "environment staged but not renamed in": Point(
        "install", before_rename("v1/envs/[^/]+"), lambda s: not new(s, "envs")
    ),
    "environment renamed in but no root recorded": Point(
        "install", after_rename("v1/envs/[^/]+"), lambda s: new(s, "envs") and not new(s, "roots")
    ),
    "environment made but its link not moved": Point(
        "upgrade", before_rename(r"\.envlock/envs/default"), links_to_the_old_environment
    ),
    "link moved but no stamp written": Point(
        "upgrade", after_rename(r"\.envlock/envs/default"), lambda s: s.project.prefix() not in s.stored
    ),
    "environment mended but its record not replaced": Point(
        "mend",
        before_rename(r"v1/envs/[^/]+/\.envlock/record"),
        lambda s: "tampered" not in (s.project.prefix() / "bin/a").read_text(),
    ),
    "step's output stored but not its result": Point(
        "unconfined_build", before_rename("v1/steps/[^/]+"), lambda s: new(s, "trees") and not new(s, "steps")
    ),
    "dist half delivered": Point(
        "unconfined_build", before_rename(r"dist/out/\d+", 100), lambda s: delivered_rounds(s) == {"0", "1"}
    ),
    "dist delivered but its ledger not closed": Point(
        "unconfined_build", before_rename(r"dist/\.envlock-outputs\.json", 2), lambda s: delivered_rounds(s) == {"1"}
    ),
    "cache entry sent but not renamed in": Point(
        "push", before_rename("cache/v1/files/[^/]+"), lambda s: len(cached(s, "files")) < 2
    ),
    "cache has an output but not its result": Point(
        "push_results", before_rename("cache/v1/steps/[^/]+"), lambda s: cached(s, "trees")
    ),
    "pack half unpacked": Point("unpack", before_rename("v1/downloads/[^/]+", 2), lambda s: new(s, "downloads") == 1),
    "gc announced but nothing removed": Point(
        "gc", Moment("os.rename", "/v1/.* -> .*/v1/work/"), lambda s: new(s, "sweeps") and not gone(s)
    ),
    "gc took out an environment but not its packages": Point(
        "gc", Moment("os.rename", "/v1/trees/.* -> "), lambda s: gone(s) == {"envs"}
    ),
    "gc midway through deleting": Point(
        "gc", Moment("os.remove", r"(^|/)\d+$", 150), lambda s: gone(s) and new(s, "work") and not new(s, "sweeps")
    ),
}


def crash(project, words, moment):
    variables = {"PYTHONPATH": str(REPOSITORY / "tests/support/crash"), "CRASH_AT": json.dumps(moment)}
    done = project.start(*words, env=variables, start_new_session=True)
    _, said = done.communicate(timeout=600)
    assert done.returncode == -signal.SIGKILL and "crashed as asked" in said, f"{moment} was never reached\n{said}"


@pytest.mark.parametrize("name", POINTS)
def test_a_kill_at_a_named_moment_loses_nothing(project, channel, tmp_path, name):
    point, scene = POINTS[name], Scene(project, channel, tmp_path)
    words, holds = getattr(scene, point.scene)()
    scene.stored = set(project.store.glob("v1/*/*"))
    crash(project, words, point.moment)
    assert point.left(scene)
    scene.check_recovery(words, holds)


def test_a_moment_that_never_comes_fails_its_test(project):
    with pytest.raises(AssertionError, match="never reached"):
        crash(project, ["lock"], before_rename("no-such-file"))


def test_an_environment_is_read_only_after_a_kill_just_after_its_rename(project, channel):
    channel.add("a")
    crash(project.needs("a"), ["install"], after_rename("v1/envs/[^/]+"))
    project.run("install")
    assert not project.prefix().stat().st_mode & 0o222
