"""A deadline for a whole reply. A library's timeouts count only silence, so a byte now and then defeats them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

T = TypeVar("T")


class TooSlow(Exception):
    pass


class Pace:
    """The work has `seconds` at a time, and earns more by gaining `slowest` bytes for each of them."""

    def __init__(self, seconds: float, slowest: int = 0) -> None:
        self._seconds = seconds
        self._needed = seconds * slowest
        self._turn = threading.Lock()
        self._is_given_up = False
        self.start_afresh()

    def start_afresh(self) -> None:
        self._due = monotonic() + self._seconds
        self._gained = 0

    @contextmanager
    def gaining(self, size: int) -> Iterator[None]:
        """For each change that the work makes. Once it is given up, it changes nothing more."""
        with self._turn:
            if self._is_given_up:
                raise TooSlow
            yield
            self._gained += size
            if self._gained >= self._needed:
                self.start_afresh()

    def run(self, work: Callable[[], T]) -> T:
        """A read cannot be broken off, so it runs in a thread that can be left behind."""
        results: list[T] = []
        failures: list[BaseException] = []

        def attempt() -> None:
            try:
                results.append(work())
            except BaseException as error:
                failures.append(error)

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        try:
            while thread.is_alive() and not self._is_given_up:
                thread.join(max(self._due - monotonic(), 0))
                with self._turn:
                    self._is_given_up = monotonic() >= self._due
        finally:
            with self._turn:
                self._is_given_up = True
        if failures:
            raise failures[0]
        if not results:
            raise TooSlow
        return results[0]
