"""A record of inputs: each question that was asked of the machine, with its answer.

A *probe* is a function that asks one kind of question. A record holds if every probe still gives the
same answer. Most need not be called to know that, because each answer keeps *evidence*:

- a probe of one path keeps that path's size, times, inode and mode, as git's index does;
- a derived probe keeps the record of what it read in turn;
- any other probe is cheap, keeps nothing, and is called again.
"""

import marshal
import os
import time
from _imp import source_hash
from _thread import _local

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    P = ParamSpec("P")
    T = TypeVar("T")
    Question = tuple[Any, ...]  # A probe's name, then its arguments.
    Signature = tuple[int, ...]
    # A value and its evidence. These are plain tuples and dicts because records are saved with marshal.
    Answer = tuple[Any, "Signature | Answers | None"]
    Answers = dict[Question, Answer]

# A file that is newer than a tick of its file system's clock could change again with the same times.
_FINE_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000
# A question that is noted as true and always answered false, so that a record with it never holds.
_SPOILED = ("record.spoiled",)

_probes: "dict[str, Callable[[Question, Answers], Answer]]" = {_SPOILED[0]: lambda question, earlier: (False, None)}
_path_probes: set[str] = set()
_thread = _local()


class Record:
    def __init__(self, answers: "Answers | None" = None) -> None:
        self.answers: Answers = {} if answers is None else answers
        self.earlier: Answers = {}  # An outdated record, whose answers spare hashing the files that have not moved.
        self.refreshed = False

    def note(self, question: "Question", answer: "Answer") -> None:
        known = self.answers.get(question)
        if known is not None and known[0] != answer[0]:
            self.answers[_SPOILED] = True, None  # It changed while it was in use.
        self.answers[question] = answer

    def holds(self) -> bool:
        """Whether every answer is the same now. Evidence that had to be renewed sets `refreshed`."""
        try:
            return self._hold(self.answers, {})
        except OSError:
            return False

    def _hold(self, answers: "Answers", seen: "dict[tuple[str, bool], Signature]") -> bool:
        for question, (value, evidence) in answers.items():
            if type(evidence) is tuple:  # A path's signature.
                path_and_follow = question[1:3]
                if path_and_follow not in seen:
                    seen[path_and_follow] = signature(*path_and_follow)
                if seen[path_and_follow] == evidence:
                    continue
            elif type(evidence) is dict and self._hold(evidence, seen):  # What a derived probe read.
                continue
            with Recording(apart=True):
                answer = _probe_named(question[0])(question, answers)
            new_value, new_evidence = answer
            if new_value != value:
                answers[question] = answer  # Whoever works the result out again can take it from here.
                answers[_SPOILED] = True, None
                return False
            if new_evidence is not None:
                answers[question] = answer
                self.refreshed = True
        return True


class Recording:
    """What this thread reads in the `with` block. Any outer recording gets it too, unless it is kept `apart`."""

    def __init__(self, earlier: "Answers | None" = None, apart: bool = False) -> None:
        self._record = Record()
        self._record.earlier = earlier or {}
        self._apart = apart

    def __enter__(self) -> Record:
        self._outer = active()
        _thread.record = self._record
        return self._record

    def __exit__(self, *failure: object) -> None:
        _thread.record = self._outer
        if not self._apart:
            include(self._record)


def active() -> Record | None:
    return getattr(_thread, "record", None)


def note(question: "Question", answer: "Answer") -> None:
    if record := active():
        record.note(question, answer)


def include(record: Record) -> None:
    """Count what was read earlier as read now. Whoever keeps a value for later calls this at each use."""
    if into := active():
        for question, answer in list(record.answers.items()):
            into.note(question, answer)


def spoil() -> None:
    """What is being recorded will never hold."""
    note(_SPOILED, (True, None))


def spoil_if_changed_since(moment_ns: int) -> None:
    """For files that another program read at that moment, and that were recorded only afterwards."""
    record = active()
    if not record:
        return
    for question, (_, evidence) in list(record.answers.items()):
        if question[0] not in _path_probes:
            continue
        if type(evidence) is not tuple or not _is_settled(evidence, moment_ns):
            spoil()


def carried(function: "Callable[P, T]") -> "Callable[P, T]":
    """The function, reading into this thread's recording from whichever thread calls it."""
    record = active()

    def call(*arguments: "P.args", **keywords: "P.kwargs") -> "T":
        outer = active()
        _thread.record = record
        try:
            return function(*arguments, **keywords)
        finally:
            _thread.record = outer

    return call


def fingerprint(value: "Any") -> bytes:
    """A digest of plain values, fit for a key."""
    from _blake2 import blake2b  # A library of its own, which most entries never need.

    return blake2b(_encoded(value), digest_size=16).digest()


def checksum(data: bytes) -> bytes:
    """Enough to tell a change or damage. It is the hash of .pyc files, which needs no library to be loaded."""
    return source_hash(0, data)


def _encoded(value: "Any") -> bytes:
    return marshal.dumps(value, 2)  # Later versions write equal values differently, by how they are shared.


def signature(path: str, follow: bool) -> "Signature":
    """A path's times, size, inode and mode; or just the error's number, if it has none."""
    try:
        found = os.stat(path) if follow else os.lstat(path)
    except OSError as error:
        return (error.errno or 0,)
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino, found.st_mode


def size_in(found: "Signature") -> int:
    return found[2] if len(found) > 1 else 0


def trusted_signature(path: str, follow: bool) -> "Signature | None":
    """None while the path could still change under the same signature. Take it before reading."""
    found = signature(path, follow)
    return found if _is_settled(found, time.time_ns()) else None


def _is_settled(found: "Signature", moment_ns: int) -> bool:
    if len(found) == 1:
        return True
    changed_ns = found[0]
    # A whole second suggests a file system that keeps no fractions.
    tick_ns = _FINE_TICK_NS if changed_ns % 1_000_000_000 else _COARSE_TICK_NS
    return moment_ns - changed_ns > tick_ns


def _name_of(probe: "Callable[..., Any]") -> str:
    return f"{probe.__module__.rpartition('.')[2]}.{probe.__name__}"


def _probe_named(name: str) -> "Callable[[Question, Answers], Answer]":
    if name not in _probes:
        __import__(f"envlock.inputs.{name.partition('.')[0]}")
    return _probes[name]


def live(probe: "Callable[P, T]") -> "Callable[P, T]":
    """A probe that is as cheap as any evidence would be. Its answer is kept as a hash, since it may be a secret."""
    name = _name_of(probe)
    ask: Callable[..., T] = probe
    _probes[name] = lambda question, earlier: (checksum(_encoded(ask(*question[1:]))), None)

    def recorded(*arguments: "P.args", **keywords: "P.kwargs") -> "T":
        value = ask(*arguments)
        if record := active():
            record.note((name, *arguments), (checksum(_encoded(value)), None))
        return value

    return recorded


def of_path(probe: "Callable[[str, bool], T]") -> "Callable[[str, bool], T]":
    """A probe of one path, and of whether to follow a link there. It is called only if the signature moved."""
    name = _name_of(probe)

    def answer(question: "Question", earlier: "Answers") -> "Answer":
        _, path, follow = question
        evidence = trusted_signature(path, follow)
        known = earlier.get(question)
        if evidence and known and known[1] == evidence:
            return known
        return probe(path, follow), evidence

    def recorded(path: str, follow: bool) -> "T":
        record = active()
        question = (name, path, follow)
        found = answer(question, record.earlier if record else {})
        note(question, found)
        value: T = found[0]
        return value

    _probes[name] = answer
    _path_probes.add(name)
    return recorded


def derived(probe: "Callable[P, T]") -> "Callable[P, T]":
    """A probe that reads through other probes. A change to those counts only if it changes its answer."""
    name = _name_of(probe)
    ask: Callable[..., T] = probe

    def work_out(question: "Question", earlier: "Answers") -> "tuple[T, Answer]":
        known = earlier.get(question)
        read_last_time = known[1] if known and type(known[1]) is dict else None
        with Recording(read_last_time, apart=True) as record:
            value = ask(*question[1:])
        return value, (fingerprint(value), record.answers)

    def recorded(*arguments: "P.args", **keywords: "P.kwargs") -> "T":
        record = active()
        question = (name, *arguments)
        value, answer = work_out(question, record.earlier if record else {})
        note(question, answer)
        return value

    _probes[name] = lambda question, earlier: work_out(question, earlier)[1]
    recorded.__module__ = probe.__module__
    recorded.__qualname__ = probe.__qualname__
    return recorded
