"""Checking an environment, file by file."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from envlock.base import host, workers
from envlock.context import Context
from envlock.install.spec import LAYOUT, Built
from envlock.store import records
from envlock.store.listing import decode_listing
from envlock.store.survey import looks_untouched, survey

ABSENT = "it is not there, or not whole"
OUTDATED = "it was made under other rules"
_WORTH_A_PROCESS = 400_000  # Bytes of listing, or some 4,000 files.


def faults_of(context: Context, prefix: Path) -> list[str]:
    """Why it cannot be entered as it is. A file of the listed size, time and mode passes."""
    if not records.is_whole(prefix, look_for_edits=False):
        return [ABSENT]
    try:
        built = msgspec.json.decode(records.read_record(prefix).details, type=Built)
        if built.unconfined and context.settings.build.sandbox != "none":
            return [OUTDATED]
        if built.layout >= LAYOUT:
            return _edits(prefix)
    except records.Unreadable:
        return [ABSENT]
    # In another user's store it has to serve as it is.
    is_ours = os.access(prefix / records.RECORD_FOLDER, os.W_OK)
    return [] if not is_ours and records.is_whole(prefix) else [OUTDATED]


def _edits(prefix: Path) -> list[str]:
    # The listing's time is when its folders were last known to hold just what it names.
    listing = prefix / records.RECORD_FOLDER / "listing"
    parts = sorted(records.listing_parts(prefix), key=len)
    count = min(host.cores(), workers.MAX_PROCESSES, sum(map(len, parts)) // _WORTH_A_PROCESS + 1)
    shares = [parts[start::count] for start in range(count)]
    written = listing.stat().st_mtime
    since = written if written % 1 else written - 1  # Where times are whole seconds, that second proves nothing.
    if workers.all_in_forks(partial(_look_untouched, str(prefix), since), shares):
        return []
    started = time.time()
    faults = survey(str(prefix), records.read_listing(prefix), records.is_unlisted)
    if not faults:
        with suppress(OSError):
            os.utime(listing, (started, started - 2))  # Less the tick of any file system's clock.
    return [f"{path} {how}" for path, how in faults]


def _look_untouched(prefix: str, since: float, parts: list[bytes]) -> bool:
    return all(looks_untouched(prefix, decode_listing(part), since, records.is_unlisted) for part in parts)
