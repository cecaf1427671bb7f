"""Answers that are slow to work out, kept under a key of all that they depend on."""

from contextlib import suppress
from typing import TypeVar

import msgspec

from envlock import __version__
from envlock.base.digest import key_of
from envlock.base.files import write_atomic
from envlock.store.store import Store

T = TypeVar("T")


def memo_name(*inputs: object) -> str:
    return f"memos/{key_of(__version__, inputs)}"


def recall(store: Store, name: str, kind: type[T]) -> T | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(store.path(name).read_bytes(), type=kind)
    return None


def remember(store: Store, name: str, value: object) -> None:
    with suppress(OSError):
        write_atomic(store.path(name), msgspec.msgpack.encode(value), durable=False)
