"""Disks that fill, power that fails, crowds, and other users."""

import os
import random
import stat
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from envlock.base.files import remove
from tests.support.project import Project
from tests.support.services import running


@contextmanager
def own_disk(project, folder):
    """A tmpfs at `folder`. Gives the words that run a command where it is mounted, and a way to remount it."""
    folder.mkdir(exist_ok=True)
    script = 'mount -t tmpfs -o size=64m,nr_inodes=9999 disk "$0" && echo && exec sleep 600'
    with running(["unshare", "-Urm", "sh", "-c", script, folder], stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        enter = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        inside = [*enter, "env", "-C", project.folder, "setpriv", "--bounding-set=-all", "--inh-caps=-all"]

        def remount(options):
            subprocess.run([*enter, "mount", "--options-mode=ignore", "-o", f"remount,{options}", folder], check=True)

        yield inside, remount, Path(f"/proc/{holder.pid}/root{folder}")


def leave_room(remount, seen, what, room):
    usage = os.statvfs(seen)
    used = usage.f_blocks - usage.f_bfree if what == "nr_blocks" else usage.f_files - usage.f_ffree
    remount(f"{what}={used + room}")


@pytest.mark.slow
@pytest.mark.parametrize("what", ["nr_blocks", "nr_inodes"])
def test_a_full_store_gives_a_clear_error_and_loses_nothing(project, channel, what):
    channel.add("a"), channel.add("b", files={f"share/{n}/f": str(n) for n in range(12)})
    with own_disk(project, project.store) as (inside, remount, seen):
        project.needs("a").run("install", before=inside)
        old, stamps, failures = project.lock.read_text(), project.folder / ".envlock/stamps", 0
        for room in (0, 1, 2, 4, 8, 16, 24, 32, 48, 500):
            leave_room(remount, seen, what, room)
            process = project.needs("a", "b").start("install", before=inside)
            message = process.communicate()[1]
            if not process.returncode:
                break
            failures += 1
            assert "No space left" in message and "store gc" in message and "Traceback" not in message, message
            project.needs("a").lock.write_text(old)
            remove(stamps)
            assert project.out("run", "a", before=inside) == "a 1.0"
            project.run("store", "verify", before=inside)
        assert failures > 2 and not process.returncode
        # The way out must work on a disk that has no room at all.
        remove(project.folder / ".envlock")
        leave_room(remount, seen, what, 0)
        project.run("store", "gc", before=inside)
        assert not list((seen / "v1/envs").iterdir())


def test_a_read_only_disk_gives_a_clear_error_and_loses_nothing(project, channel):
    channel.add("a"), channel.add("b")
    with own_disk(project, project.store) as (inside, remount, _):
        project.needs("a").run("install", before=inside)
        remount("ro")
        remove(project.folder / ".envlock")
        assert project.out("run", "a", before=inside) == "a 1.0"
        project.run("store", "verify", before=inside)
        assert "ENVLOCK_STORE" in project.needs("b").run("install", before=inside, status=1).stderr


def test_a_full_disk_leaves_the_manifest_and_the_lock_whole(project, channel):
    channel.add("a"), channel.add("b")
    project.needs("a").run("lock")
    texts = {path.name: path.read_text() for path in (project.manifest, project.lock)}
    with own_disk(project, project.folder) as (inside, remount, seen):
        for name, text in texts.items():
            (seen / name).write_text(text)
        leave_room(remount, seen, "nr_blocks", 0)
        assert "No space left" in project.run("add", "b", before=inside, status=1).stderr
        assert {path.name: path.read_text() for path in seen.iterdir() if path.is_file()} == texts


def zero(path):
    """What a file system can leave: the size and the time, with none of the data."""
    before = path.stat()
    path.chmod(0o644)
    path.write_bytes(bytes(before.st_size))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_after_a_power_cut_no_torn_object_is_served(project, channel, tmp_path, seed):
    channel.add("a")
    project.needs("a").run("install")
    files = sorted(p for top in (project.store, project.folder / ".envlock") for p in top.rglob("*") if p.is_file())
    chance = random.Random(seed)
    for path in files if not seed else [project.prefix() / "bin/a", *chance.sample(files, seed * 2 - 2)]:
        zero(path)
    (tmp_path / "boot").write_text("another boot")
    mount = f'mount --bind {tmp_path}/boot /proc/sys/kernel/random/boot_id && exec "$@"'
    rebooted = ["unshare", "-Urm", "sh", "-c", mount, "sh", "setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert project.out("run", "sh", "-c", "a && $ENVLOCK_EXE run a", before=rebooted) == "a 1.0\na 1.0"


@pytest.mark.slow
def test_32_processes_share_a_store_with_gc_running(project, channel):
    for name in "abcdef":
        channel.add(name)
    locked = [project.copy(name).needs("a", name) for name in "bcde"]
    for each in locked:
        each.run("lock")
    users = [locked[number % 4].copy(f"user{number}") for number in range(32)]
    done = threading.Event()

    def collect():
        while not done.is_set():
            project.run("store", "gc")

    def use(user):
        # With the project's link gone, only the running program holds the environment.
        script = f"rm -rf .envlock; {'a; sleep 0.3; ' * 3}"
        return user.out("run", "sh", "-ec", script)

    with ThreadPoolExecutor(34) as threads:
        collectors = [threads.submit(collect) for _ in range(2)]
        try:
            assert list(threads.map(use, users)) == ["a 1.0\na 1.0\na 1.0"] * 32
        finally:
            done.set()
    assert not any(collector.exception() for collector in collectors)
    project.run("store", "verify")


def test_another_user_can_enter_and_cannot_change(channel):
    channel.add("a")
    top = Path(tempfile.mkdtemp())
    try:
        top.chmod(0o755)
        owner = Project(top / "project", top / "store", top / "home").needs("a", channels=[channel.path])
        owner.run("install", umask=0o022)
        for path in (path for path in owner.store.rglob("*") if not path.is_symlink()):
            mode = path.stat().st_mode
            assert mode & stat.S_IROTH and not mode & (stat.S_IWGRP | stat.S_IWOTH), path
        remove(owner.folder / ".envlock/stamps")
        if os.geteuid() == 0:
            # The power to read is only for reaching this Python, which may be in root's home.
            powers = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
            other = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *powers]
        else:
            other = []  # Only root can become another user, so the owner gives up its own access.
            subprocess.run(["chmod", "-R", "u-w", top], check=True)
        assert owner.out("run", "a", before=other) == "a 1.0"
        for script in ('echo x >> "$CONDA_PREFIX/bin/a"', 'rm -f "$CONDA_PREFIX/bin/a"'):
            assert "denied" in owner.run("run", "bash", "-c", script, before=other, status=1).stderr
        assert "cannot write to the store" in owner.fails("store", "gc", before=other)
    finally:
        remove(top)
