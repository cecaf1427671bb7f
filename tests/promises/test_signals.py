"""Nothing that envlock started outlives a signal."""

import shlex
import signal
from contextlib import ExitStack, closing

import pexpect
import psutil
import pytest

from tests.support.project import ENVLOCK
from tests.support.services import wait_until

pytestmark = pytest.mark.usefixtures("as_both")


def sleepers_of(process):
    return [child for child in psutil.Process(process.pid).children(recursive=True) if child.name() == "sleep"]


def have_ended(processes):
    return not any(each.is_running() and each.status() != "zombie" for each in processes)


def ends_its_children(process, number, count=1):
    with ExitStack() as stack:
        stack.callback(process.kill)
        found = wait_until(lambda: len(found := sleepers_of(process)) >= count and found)
        process.send_signal(number)
        assert process.wait(30) in (128 + number, -number)
        wait_until(lambda: have_ended(found), 10)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_children_of_tasks(project, channel, number):
    channel.add_python("3.11.1", "3.12.1")
    project.write("[matrix]\npython = ['3.11', '3.12']\n[tasks]\nt = 'sh -c \"sleep 100; :\"; :'").run(
        "install", "--all"
    )
    for words, count in ((["t"], 1), (["t"], 1), (["--all", "t"], 2), (["--all", "sh", "-c", "sleep 100; :"], 2)):
        ends_its_children(project.start("run", *words), number, count)


def test_ctrl_c_ends_a_tasks_background_jobs(project, channel):
    channel.add("a"), project.write("[dependencies]\na = '*'\n[tasks]\nt = 'sleep 100 & sleep 100; :'").run("install")
    ends_its_children(
        project.start("run", "t", before=[*project.before, "env", "--default-signal=INT"]), signal.SIGINT, 2
    )


def test_ctrl_c_on_a_terminal_ends_a_tasks_background_jobs(project, channel):
    channel.add("a"), project.write("[dependencies]\na = '*'\n[tasks]\nt = 'sleep 100 & sleep 100; :'").run("install")
    shell = pexpect.spawn("env", ["--default-signal=INT", "bash", "--norc"], cwd=project.folder, env=project.variables)
    with closing(shell):
        shell.sendline(shlex.join([*project.before, ENVLOCK, "run", "t"]))
        found = wait_until(lambda: len(found := sleepers_of(shell)) == 2 and found)
        shell.sendintr(), shell.sendline("echo status $?"), shell.expect("status 130")
        wait_until(lambda: have_ended(found), 10)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_a_signal_ends_the_children_of_a_build(real, sandbox):
    real.write("[steps.s]\nscript = 'set -m; (sleep 100 &); sleep 100; :'").run("fetch")
    for number in (signal.SIGTERM, signal.SIGKILL):
        ends_its_children(real.start("build", env={"ENVLOCK_SANDBOX": sandbox}), number, 2)
