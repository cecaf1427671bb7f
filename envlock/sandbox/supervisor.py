"""Runs a command, and ends all that it started when it ends, or when envlock does.

Bubblewrap does this with a namespace. Without one, a program can leave its process group, as ninja's jobs do.
It is a process of its own. Given rules, it confines the command, and stays outside to make its connections.
"""

import ctypes
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from envlock.sandbox import connections, restrict, seccomp

# Options of prctl().
_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36

_ENDING_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
_CANNOT_RUN = 127


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            after_name = file.read().rpartition(b")")[2]
            parent = int(after_name.split()[1])
            if parent == os.getpid():
                found.append(int(name))
    return found


def _end_descendants() -> None:
    """Each orphan becomes this process's child, so killing children until there are none reaches them all."""
    with suppress(ChildProcessError):
        while True:
            ended, _ = os.waitpid(-1, os.WNOHANG)
            if not ended:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def _wait_for(child: int) -> int:
    """Its exit status, as a shell would give it. Orphans that end first are reaped on the way."""
    while True:
        ended, wait_status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(wait_status)
            return code if code >= 0 else 128 - code


def _shorten_temporary(rules: restrict.Rules) -> str | None:
    """Makes $TMPDIR a short link, and gives that. A socket's path has 107 bytes, and the store takes most of them."""
    folder = os.environ.get("TMPDIR", "")
    if folder not in rules.own_folders:
        return None
    link = f"/tmp/envlock-{os.urandom(6).hex()}"
    try:
        os.symlink(folder, link)
    except OSError:
        return None  # Most commands do not mind the long path.
    os.environ["TMPDIR"] = link
    return link


def _become(command: list[str], rules: restrict.Rules | None, to_supervisor: socket.socket) -> NoReturn:
    try:
        # In a group of its own, it cannot end the supervisor with `kill 0`. But a person's shell needs the terminal.
        if os.getsid(0) == os.getppid():
            os.setpgid(0, 0)
        if rules:
            restrict.apply(rules)
            listener = seccomp.install(rules.gpu)
            if listener is not None:
                socket.send_fds(to_supervisor, [b"."], [listener])  # This copy closes on exec.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
        os.execvp(command[0], command)
    except OSError as error:
        sys.stderr.write(f"{command[0]}: {error}\n")
    finally:
        os._exit(_CANNOT_RUN)


def _start(command: list[str], rules: restrict.Rules | None) -> int:
    folders = [os.path.realpath(folder) for folder in rules.own_folders] if rules else []
    from_child, to_supervisor = socket.socketpair()
    child = os.fork()
    if child == 0:
        _become(command, rules, to_supervisor)
    to_supervisor.close()
    with from_child:
        _, listeners, _, _ = socket.recv_fds(from_child, 1, 1)
    if listeners:
        threading.Thread(target=connections.serve, args=(listeners[0], folders), daemon=True).start()
    return child


def _finish(status: int, link: str | None) -> NoReturn:
    _end_descendants()
    if link:
        with suppress(OSError):
            os.unlink(link)
    os._exit(status)


def supervise(parent: int, command: list[str], rules: restrict.Rules | None) -> None:
    # Threads keep this mask, so these signals always wake the main one.
    signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    libc = ctypes.CDLL(None)
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM), 0, 0, 0)
    if os.getppid() != parent:
        return  # envlock ended before the signal was asked for.
    link = _shorten_temporary(rules) if rules else None
    child = _start(command, rules)
    for number in _ENDING_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda received, frame: _finish(128 + received, link))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
    _finish(_wait_for(child), link)


def main() -> None:
    parent, rules = json.loads(sys.argv[1])
    supervise(parent, sys.argv[2:], restrict.Rules(*rules) if rules else None)
