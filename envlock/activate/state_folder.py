"""A project's `.envlock` folder. A repository can ship one, so nothing found there is followed or believed."""

import os

from envlock.activate import failure
from envlock.activate.stamp import MARKER, STATE_FOLDER


def own_folder(root: str, name: str) -> str:
    """A real folder in `.envlock`, to write in."""
    top = f"{root}/{STATE_FOLDER}"
    _make_folder(top)
    if not os.path.lexists(f"{top}/{MARKER}"):
        descriptor = os.open(f"{top}/{MARKER}", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with open(descriptor, "wb") as marker:
            marker.write(b"*\n")
    _make_folder(f"{top}/{name}")
    return f"{top}/{name}"


def _make_folder(path: str) -> None:
    if os.path.islink(path):
        from envlock.base import report  # Too slow for a task, which comes here on the fast path.

        os.unlink(path)
        report.warn(f"{path} was a link, which envlock does not follow; a folder takes its place")
    try:
        os.mkdir(path)
    except FileExistsError:
        if not os.path.isdir(path):
            raise failure(f"{path} is in the way, and envlock did not write it", "move it elsewhere") from None
