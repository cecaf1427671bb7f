"""On PYTHONPATH, this kills the process group at the moment that $CRASH_AT describes; see `Moment`."""

import itertools
import json
import os
import re
import signal
import sys

# It is taken out, so that the Pythons of builds and environments are left alone. Forked workers keep the hook.
EVENT, PATTERN, NTH, AFTER = json.loads(os.environ.pop("CRASH_AT"))
del os.environ["PYTHONPATH"]
matches = itertools.count(1)


def watch(event, arguments):
    if event != EVENT:
        return
    paths = [os.fsdecode(each) for each in arguments[:2] if isinstance(each, str | bytes | os.PathLike)]
    if not re.search(PATTERN, " -> ".join(paths)) or next(matches) != NTH:
        return
    if AFTER:  # An audit hook runs before the call.
        getattr(os, event.removeprefix("os."))(*paths)
    os.write(2, b"crashed as asked\n")
    os.killpg(0, signal.SIGKILL)


sys.addaudithook(watch)
