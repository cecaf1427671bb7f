"""Under Landlock, a step's programs can talk to each other, and to nothing else."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack, chdir, closing
from functools import partial

import pexpect
import pytest

from envlock.sandbox import jail
from envlock.sandbox.landlock import Landlock
from tests.support.builds import delivered, step
from tests.support.project import ENVLOCK

PROMPT = "/work[#$] "
MULTIPROCESSING = """
import multiprocessing, os
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
        print(multiprocessing.get_start_method(), manager.list(pool.map(abs, [-1, -2])))
"""
HELPERS = """
import ctypes, errno, os, socket, threading
libc = ctypes.CDLL(None, use_errno=True)
def listening(path, queue=100):
    server = socket.socket(socket.AF_UNIX)
    server.bind(path), server.listen(queue)
    return server
def connect(path):
    socket.socket(socket.AF_UNIX).connect(path)
def outcome(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
"""


@pytest.fixture
def confined(tmp_path):
    """Runs Python text in the writable folder `own`, and gives the words that it prints."""
    own = tmp_path / "own"
    own.mkdir()
    readable = {path: path for path in (sys.prefix, sys.base_prefix, str(tmp_path))}
    box = jail.Jail(str(own), {"TMPDIR": str(own)}, readable, {str(own): str(own)}, host=True)

    def run(script):
        with (tmp_path / "log").open("wb") as log:
            status = jail.run(Landlock(), box, [sys.executable, "-c", HELPERS + textwrap.dedent(script)], log)
        printed = (tmp_path / "log").read_text()
        assert status == 0, printed
        return printed.split()

    return run


@pytest.fixture
def outside(tmp_path):
    """Makes sockets of the test's own. None of them may hear anything."""
    servers = []
    with ExitStack() as stack:

        def make(address, kind=socket.SOCK_STREAM):
            servers.append(stack.enter_context(socket.socket(socket.AF_UNIX, kind)))
            with chdir(tmp_path):
                servers[-1].bind(address)
            if kind == socket.SOCK_STREAM:
                servers[-1].listen()

        yield make
        assert select.select(servers, [], [], 0)[0] == []


def test_multiprocessing_works_in_a_step_and_in_its_shell(real):
    real.variables["ENVLOCK_SANDBOX"] = "landlock"
    real.file("src/work.py", MULTIPROCESSING)
    more = "sources = ['src']\ndependencies = { python = '3.14.*' }\n[sources.src]\npath = 'src'"
    real.write(step("python src/work.py > $OUT/said", more)).run("build")
    assert delivered(real) == {"said": "forkserver [1, 2]\n"}
    words = [*real.before, ENVLOCK, "build", "--shell", "s"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # Tests that run in the background ignore it.
    with closing(pexpect.spawn(words[0], words[1:], cwd=real.folder, env=real.variables, preexec_fn=heed)) as shell:
        shell.expect(PROMPT)
        shell.sendline("python src/work.py"), shell.expect_exact("forkserver [1, 2]")
        shell.sendline("(echo asleep $((6 * 7)); exec sleep 100)"), shell.expect_exact("asleep 42")
        shell.sendintr(), shell.expect(PROMPT)
        shell.sendline("echo still $((6 * 7))"), shell.expect_exact("still 42")
        shell.sendline("exit 3"), shell.expect(pexpect.EOF)
        assert shell.wait() == 3


def test_a_connection_behaves_as_usual(confined):
    script = """
    server = listening("s")
    os.symlink("s", "link"), os.mkdir("sub"), os.chdir("sub")
    folder = os.open("..", os.O_PATH)
    for path, usual in [("../link", True), (os.environ["TMPDIR"] + "/s", False), (f"/proc/self/fd/{folder}/s", True)]:
        client = socket.socket(socket.AF_UNIX)
        client.setblocking(usual), client.set_inheritable(not usual)
        client.connect(path), client.send(b"x")
        assert server.accept()[0].recv(1) == b"x"
        assert os.get_blocking(client.fileno()) == usual and client.get_inheritable() != usual
    server.close()
    print(outcome(connect, "../s"), outcome(connect, "missing"), os.environ["TMPDIR"])
    """
    closed, missing, temporary = confined(script)
    assert (closed, missing) == ("ECONNREFUSED", "ENOENT") and not os.path.lexists(temporary)


def test_a_full_queue_holds_up_only_its_own_client(confined):
    script = """
    full, free = listening("full", 0), listening("free")
    connect("full")
    waiting = threading.Thread(target=connect, args=["full"], daemon=True)
    waiting.start(), waiting.join(0.1)
    hasty = socket.socket(socket.AF_UNIX)
    hasty.setblocking(False)
    print(waiting.is_alive(), outcome(connect, "free"), outcome(hasty.connect, "full"))
    """
    assert confined(script) == ["True", "ok", "EAGAIN"]


def test_no_outside_socket_is_reached(confined, outside, tmp_path):
    abstract = f"\0envlock-test-{os.urandom(8).hex()}"
    (tmp_path / "own-not").mkdir()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as shared:
        for address in ("agent", "own-not/agent", abstract, f"{shared}/agent"):
            outside(address)
        outside("datagrams", socket.SOCK_DGRAM)
        script = f"""
        os.symlink("../agent", "link"), os.symlink("..", "up")
        for path in ["../agent", "../own-not/agent", "link", "up/agent", {abstract!r}, "{shared}/agent"]:
            print(outcome(connect, path))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            print(outcome(lambda: socket.socketpair(type=kind)[0].sendto(b"x", "../datagrams")))
        print(outcome(socket.socket, socket.AF_INET), outcome(os.link, "../agent", "hard"))
        """
        assert confined(script) == ["ENETUNREACH"] * 9 + ["EXDEV"]


def test_a_link_that_keeps_changing_never_leads_outside(confined, outside):
    outside("agent")
    script = """
    server = listening("s")
    os.symlink("s", "link")
    def change():
        while True:
            for target in ("../agent", "s"):
                os.symlink(target, "next"), os.rename("next", "link")
    threading.Thread(target=change, daemon=True).start()
    seen = []
    while min(seen.count("ok"), seen.count("ENETUNREACH")) < 50:
        seen.append(outcome(connect, "link"))
        if seen[-1] == "ok":
            server.accept()
    """
    confined(script)


def test_a_bad_address_is_refused_and_the_next_is_served(confined):
    script = """
    server, client = listening("s"), socket.socket(socket.AF_UNIX)
    for address, length in [(None, 4), (ctypes.c_void_p(-1), 4), (b"\\1\\0s", -1), (b"\\1\\0s", 999), (b"\\2\\0s", 3)]:
        assert libc.connect(client.fileno(), address, length) == -1 and ctypes.get_errno() == errno.ENETUNREACH
    print(outcome(client.connect, "s"))
    """
    assert confined(script) == ["ok"]


def test_where_no_listener_can_be_had_sockets_are_refused(tmp_path):
    """The outer filter holds the one listener that a process may have, as some containers' filters do."""
    script = f"""
import ctypes, subprocess, sys
from envlock.sandbox import jail, landlock, seccomp
ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)
assert seccomp.install(gpu=False) is not None
box = jail.Jail(".", {{}}, {{path: path for path in (sys.prefix, sys.base_prefix)}}, {{".": "."}}, host=True)
inner = {HELPERS!r} + "print(outcome(listening, 's'), outcome(socket.socketpair()[0].connect, 's'))"
subprocess.run(landlock.Landlock().wrap(box, [sys.executable, "-c", inner]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True, timeout=30)
    assert printed == "ENETUNREACH ENETUNREACH\n"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the number of seccomp() differs")
def test_a_step_cannot_have_a_listener_of_its_own(confined):
    assert confined("libc.syscall(317, 1, 8, None); print(errno.errorcode[ctypes.get_errno()])") == ["ENETUNREACH"]
