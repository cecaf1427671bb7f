"""What the store remembers of a step that has run."""

from contextlib import suppress
from pathlib import Path

import msgspec

from envlock.store import records
from envlock.store.contents import has_content, tree_name
from envlock.store.listing import FIXED_TIME, encode_listing, read_chunks, write_file
from envlock.store.store import Store


class Result(msgspec.Struct, frozen=True):
    key: str
    content: str
    sandbox: str  # How it was confined. That is no part of the key, so unlike machines can share.
    host: bool  # It saw the host's libraries, or came from something that did.


def result_name(key: str) -> str:
    return f"steps/{key}"


def stored_result(store: Store, key: str) -> Result | None:
    store.hold([result_name(key)])
    with suppress(records.Unreadable, msgspec.DecodeError):
        result = msgspec.json.decode(records.read_record(store.path(result_name(key))).details, type=Result)
        if result.key == key and has_content(store, result.content):
            return result
    return None


def store_result(store: Store, result: Result, log: Path | None) -> None:
    with store.scratch() as staged:
        (staged / "files").mkdir(parents=True)
        entry = write_file(
            f"{staged}/files/log", "log", read_chunks(log) if log and log.exists() else [], False, FIXED_TIME
        )
        records.write_record(staged, [encode_listing([entry])], [tree_name(result.content)], result)
        store.discard(result_name(result.key))
        store.publish(staged, result_name(result.key))
