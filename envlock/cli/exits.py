"""Leaving the program, with a status or with a failure explained."""

import errno
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from envlock.cli.output import open_streams, say

_BROKEN_PIPE = 141  # As a shell reports a death by SIGPIPE.
_SYSTEM_HINTS = {
    errno.ENOSPC: "free some space or inodes; `envlock store gc` may help. Nothing was lost",
    errno.EDQUOT: "a quota of space or files is used up; `envlock store gc` may help. Nothing was lost",
    errno.EROFS: "if this is the store, set ENVLOCK_STORE to a folder that you can write",
    errno.EACCES: "check who owns it",
}


class Signalled(KeyboardInterrupt):
    """It unwinds as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


def leave(status: int) -> NoReturn:
    """Exit without the interpreter's clean-up, which is slow and which py-rattler's threads can crash."""
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        status = status or _BROKEN_PIPE
    except OSError as error:
        say(f"error: cannot write the output: {error.strerror}")
        status = 1
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)


def fail(error: BaseException) -> NoReturn:
    """Explain a failure and leave."""
    open_streams()
    if isinstance(error, BrokenPipeError):
        leave(_BROKEN_PIPE)
    if isinstance(error, KeyboardInterrupt):
        from envlock.cli.children import end_children

        end_children()
        number = error.number if isinstance(error, Signalled) else signal.SIGINT
        leave(128 + number)
    say(_explanation(error))
    leave(1)


def _explanation(error: BaseException) -> str:
    """A failure that envlock did not foresee keeps its traceback."""
    from envlock.base.errors import EnvlockError

    if isinstance(error, OSError):
        error = EnvlockError(_system_message(error), _SYSTEM_HINTS.get(error.errno or 0, ""))
    if isinstance(error, EnvlockError):
        return f"error: {error}"
    import traceback

    return "".join(traceback.format_exception(error)) + "error: this is a fault in envlock; please report it"


def _system_message(error: OSError) -> str:
    path = error.filename2 or error.filename
    if path:
        return f"{path}: {error.strerror}"
    return error.strerror or str(error)
