import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.project import Project, force_append

NO_GRACE = ("--older-than", "0")


@pytest.fixture
def installed(project, channel):
    for name in "abc":
        channel.add(name)
    project.needs("a").run("install")
    return project


def test_a_second_checkout_shares_the_environment(installed, channel):
    shutil.rmtree(channel.path)
    other = installed.copy("other")
    assert other.out("run", "a") == "a 1.0"
    assert other.prefix() == installed.prefix()
    assert installed.json("store", "info").items() >= {"envs": 1, "trees": 1, "downloads": 1}.items()


def test_an_edit_is_refused_noticed_and_repaired(installed):
    second = installed.copy("second").needs("a", "b")
    second.run("install")
    for script in ('echo x >> "$CONDA_PREFIX/bin/a"', 'touch "$CONDA_PREFIX/bin/new"'):
        assert "denied" in installed.run("run", "bash", "-c", script, status=1).stderr
    force_append(installed.prefix() / "bin/a", "echo tampered\n")
    assert installed.copy("third").needs("a", "c").out("run", "a") == "a 1.0"
    assert installed.run("store", "verify", status=1).stdout.count("bin/a was changed") == 2
    installed.run("store", "verify", "--repair", "--offline")
    assert installed.out("run", "a") == second.out("run", "a") == "a 1.0"


def test_verify_sees_what_size_and_time_do_not(installed):
    [download] = installed.objects("downloads")
    force_append(download)
    path = installed.prefix() / "bin/a"
    stat = path.stat()
    path.chmod(0o755)
    path.write_text(path.read_text().replace("1.0", "6.6"))
    path.chmod(stat.st_mode)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert len(installed.run("store", "verify", status=1).stdout.splitlines()) == 3
    installed.run("store", "verify", "--repair")
    assert installed.out("run", "a") == "a 1.0"


def test_gc_keeps_projects_and_frees_the_rest(installed):
    installed.needs("b").run("install")
    assert len(installed.out("store", "gc", "--dry-run", *NO_GRACE).splitlines()) == 3
    assert len(installed.objects("envs")) == 2
    installed.run("store", "gc", *NO_GRACE)
    assert [len(installed.objects(kind)) for kind in ("envs", "trees", "downloads")] == [1, 1, 1]
    installed.folder = installed.folder.rename(installed.folder.with_name("moved"))
    installed.run("store", "gc", *NO_GRACE)
    assert len(installed.objects("envs")) == 1
    assert installed.out("run", "--offline", "b") == "b 1.0"
    shutil.rmtree(installed.folder / ".envlock")
    installed.run("store", "gc", *NO_GRACE)
    assert not installed.objects("envs") + installed.objects("trees") + installed.objects("roots")


def test_gc_keeps_a_running_shell(installed):
    shell = installed.start("shell")
    shell.stdin.write("echo ready\n")
    shell.stdin.flush()
    assert shell.stdout.readline() == "ready\n"
    installed.needs("b").run("install")
    installed.run("store", "gc", *NO_GRACE)
    assert shell.communicate("a\n")[0] == "a 1.0\n"
    installed.run("store", "gc", *NO_GRACE)
    assert len(installed.objects("envs")) == 1


def test_gc_keeps_what_another_host_used_lately(installed):
    lease = installed.prefix() / ".envlock/used/node17"
    lease.touch()
    installed.needs("b").run("install")
    installed.run("store", "gc", *NO_GRACE)
    assert lease.exists()
    os.utime(lease, (0, 0))
    installed.run("store", "gc", *NO_GRACE)
    assert not lease.exists()


def test_ten_installs_at_once_fetch_each_file_once(project, channel, serve):
    for name in "abc":
        channel.add(name)
    server = serve(channel.path)
    project.needs(*"abc", channels=[server.url]).run("lock")
    processes = [project.copy(f"copy{number}").start("run", "a") for number in range(10)]
    assert [process.communicate()[0] for process in processes] == ["a 1.0\n"] * 10
    assert server.statuses(".conda") == [200] * 3


@pytest.mark.slow
@pytest.mark.parametrize("code", ["ENOSYS", "ENOLCK", "EBADF"])
def test_it_is_safe_where_flock_fails(project, channel, code):
    channel.add("a")
    # EBADF is what NFS gives for a descriptor that cannot write.
    broken = f"""
        import errno, fcntl, os
        def flock(descriptor, operation, real=fcntl.flock):
            if {code != "EBADF"} or not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                raise OSError(errno.{code}, "")
            real(descriptor, operation)
        fcntl.flock = flock
    """
    variables = {"PYTHONPATH": str(project.file("broken/sitecustomize.py", broken).parent)}
    project.needs("a").run("lock")
    processes = [project.copy(f"copy{number}").start("run", "a", env=variables) for number in range(6)]
    assert [process.communicate()[0] for process in processes] == ["a 1.0\n"] * 6
    project.run("store", "verify")


def test_a_read_only_store_can_be_entered(installed):
    subprocess.run(["chmod", "-R", "a-w", installed.store], check=True)
    assert installed.out("run", "a") == installed.copy("other").out("run", "a") == "a 1.0"
    installed.needs("b")
    assert "cannot write to the store" in installed.fails("install")


def test_project_and_store_on_different_file_systems(installed):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        other = Project(Path(folder), installed.store, installed.home).needs("a", channels=installed.channels)
        assert other.folder.stat().st_dev != installed.store.stat().st_dev
        assert other.out("run", "a") == "a 1.0"
        assert other.prefix() == installed.prefix()
