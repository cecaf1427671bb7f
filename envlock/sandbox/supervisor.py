"""Runs a command, and ends all that it started when it ends, or when envlock does.

Bubblewrap does this with a namespace. Without one, a program can leave its process group, as ninja's jobs do.
It is run as a script, and imports nothing of envlock's.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _end_descendants(status: int) -> None:
    """Each orphan becomes this process's child, so killing children until there are none reaches them all."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()
    os._exit(status)


def supervise(parent: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: _end_descendants(128 + number))
    libc = ctypes.CDLL(None)
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM), 0, 0, 0)
    if os.getppid() != parent:
        return
    child = os.posix_spawn(command[0], command, os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ], setpgroup=0)
    while (ended := os.wait())[0] != child:
        continue
    status = os.waitstatus_to_exitcode(ended[1])
    _end_descendants(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2:])
