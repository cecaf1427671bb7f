"""Answers that are slow to work out. Each is found by its function, its arguments and envlock's own code,
and is used only while all that it read is unchanged.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

import msgspec

from envlock import inputs
from envlock.base.digest import key_of
from envlock.inputs import machine, saved
from envlock.inputs.record import fingerprint
from envlock.store.store import Store

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def remembered(store: Store, kind: Any, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """`function(*arguments)`. Whatever is bound to the function must not decide its answer, as it is in no key."""
    path = _path(store, function, key_of(arguments))
    encoded = _looked_up(path, lambda: msgspec.msgpack.encode(function(*arguments)))
    value: T = msgspec.msgpack.decode(encoded, type=kind)
    return value


def remember(store: Store, value: T, function: Callable[[*Arguments], T], *arguments: *Arguments) -> None:
    """Say what a function that reads nothing would answer."""
    path = _path(store, function, key_of(arguments))
    saved.Saved(str(path), msgspec.msgpack.encode(value), inputs.Record()).write()


def asked(store: Store, probe: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """The same for a derived probe, whose arguments and answer are plain values."""
    path = _path(store, probe, fingerprint(arguments).hex())
    return _looked_up(path, lambda: probe(*arguments))


def own_code(store: Store) -> str:
    """A digest of envlock's files, which are recorded too."""
    digest, record = _own_code(store.path("memos"))
    inputs.include(record)
    return digest


@cache
def _own_code(memos: Path) -> tuple[str, inputs.Record]:
    with inputs.Recording(apart=True) as record:
        digest = _looked_up(memos / fingerprint(machine.installation()).hex(), machine.own_code)
    return digest.hex(), record


def _path(store: Store, function: Callable[..., Any], arguments: str) -> Path:
    named = function.func if isinstance(function, partial) else function
    memos = store.path("memos")
    code, _ = _own_code(memos)
    return memos / key_of(code, named.__module__, named.__qualname__, arguments)


def _looked_up(path: Path, work: Callable[[], T]) -> T:
    memo = saved.load(str(path))
    if memo and memo.holds():
        inputs.include(memo.record)
    else:
        earlier_answers = memo.record.answers if memo else None
        with inputs.Recording(earlier_answers) as record:
            memo = saved.Saved(str(path), work(), record)
        memo.write()
    value: T = memo.value
    return value
