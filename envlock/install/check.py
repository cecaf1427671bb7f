"""Checking an environment, file by file."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envlock.base import host, workers
from envlock.context import Context
from envlock.install.spec import LAYOUT, read_built
from envlock.store import records
from envlock.store.listing import Difference, decode_listing
from envlock.store.survey import looks_untouched, survey

_WORTH_A_PROCESS = 400_000  # Bytes of listing, or some 4,000 files.


class State(Enum):
    READY = auto()
    ABSENT = auto()  # It is not there, or not whole.
    OUTDATED = auto()  # It was made under other rules.
    EDITED = auto()


class Verdict(NamedTuple):
    state: State
    edits: Sequence[Difference] = ()


def check(context: Context, prefix: Path) -> Verdict:
    """Whether it can be entered as it is. A file of the listed size, time and mode passes."""
    if not records.is_whole(prefix, look_for_edits=False):
        return Verdict(State.ABSENT)
    try:
        built = read_built(prefix)
        if built.unconfined and context.settings.build.sandbox != "none":
            return Verdict(State.OUTDATED)
        if built.layout < LAYOUT:
            return Verdict(State.READY if _has_to_serve(prefix) else State.OUTDATED)
        edits = _edits(prefix)
    except records.Unreadable:
        return Verdict(State.ABSENT)
    return Verdict(State.EDITED if edits else State.READY, edits)


def _has_to_serve(prefix: Path) -> bool:
    """In another user's store, an older layout cannot be brought up to date."""
    is_ours = os.access(prefix / records.RECORD_FOLDER, os.W_OK)
    return not is_ours and records.is_whole(prefix)


def _edits(prefix: Path) -> list[Difference]:
    # The listing's time is when its folders were last known to hold just what it names.
    listing = prefix / records.RECORD_FOLDER / "listing"
    shares = _share_among_processes(records.listing_parts(prefix))
    since = listing.stat().st_mtime
    if since.is_integer():  # Where times are whole seconds, that second proves nothing.
        since -= 1
    if workers.all_in_forks(partial(_look_untouched, str(prefix), since), shares):
        return []
    started = time.time()
    edits = survey(str(prefix), records.read_listing(prefix), records.is_unlisted)
    if not edits:
        with suppress(OSError):
            os.utime(listing, (started, started - 2))  # Less the tick of any file system's clock.
    return edits


def _share_among_processes(parts: list[bytes]) -> list[list[bytes]]:
    worthwhile = sum(map(len, parts)) // _WORTH_A_PROCESS + 1
    count = min(worthwhile, host.cores(), workers.MAX_PROCESSES)
    by_size = sorted(parts, key=len)
    return [by_size[start::count] for start in range(count)]


def _look_untouched(prefix: str, since: float, parts: list[bytes]) -> bool:
    return all(looks_untouched(prefix, decode_listing(part), since, records.is_unlisted) for part in parts)
