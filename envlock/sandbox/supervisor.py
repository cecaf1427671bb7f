"""Runs a command, and ends all that it started when it ends, or when envlock does.

Bubblewrap does this with a namespace. Without one, a program can leave its process group, as ninja's jobs do.
It is run as a script, and imports nothing of envlock's.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress

# Options of prctl().
_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            after_name = file.read().rpartition(b")")[2]
            parent = int(after_name.split()[1])
            if parent == os.getpid():
                found.append(int(name))
    return found


def _end_descendants(status: int) -> None:
    """Each orphan becomes this process's child, so killing children until there are none reaches them all."""
    with suppress(ChildProcessError):
        while True:
            ended, _ = os.waitpid(-1, os.WNOHANG)
            if not ended:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()
    os._exit(status)


def _wait_for(child: int) -> int:
    """Its exit status, as a shell would give it. Orphans that end first are reaped on the way."""
    while True:
        ended, wait_status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(wait_status)
            return code if code >= 0 else 128 - code


def supervise(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: _end_descendants(128 + number))
    libc = ctypes.CDLL(None)
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM), 0, 0, 0)
    if os.getppid() != parent:
        return  # envlock ended before the signal was asked for.
    child = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ], setpgroup=0)
    _end_descendants(_wait_for(child))


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
