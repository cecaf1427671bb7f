"""Waiting for another process, through a file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """The kernel frees it if its holder dies. Where the file system has no locks, nobody waits."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            while not _lock_file(stack, path):
                stack.close()
        yield


def _lock_file(stack: ExitStack, path: Path) -> bool:
    """False if the last holder removed the file while this process waited on it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)  # NFS locks only writable files.
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked worker may share the descriptor.
    with suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            stack.callback(path.unlink, missing_ok=True)
            return True
    return False
