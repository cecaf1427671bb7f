"""The worker processes behind `workers`. Importing multiprocessing is slow, so only `start_processes` loads this."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import ParamSpec, TypeVar

from envlock.base.errors import EnvlockError

P = ParamSpec("P")
R = TypeVar("R")


class ProcessPool:
    def __init__(self, count: int, in_each_worker: Callable[[], None]) -> None:
        context = multiprocessing.get_context("fork")
        self._executor = ProcessPoolExecutor(count, context, _start_worker, (in_each_worker,))

    @staticmethod
    def is_possible() -> bool:
        """A daemon process, such as a Dask worker, cannot have children."""
        return not multiprocessing.current_process().daemon

    def fork(self) -> None:
        self._executor.submit(int)  # The executor forks at its first task.

    def call(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return self._executor.submit(function, *args, **kwargs).result()
        except BrokenExecutor:
            raise EnvlockError("a worker process was killed", "check free memory, then try again") from None

    def stop(self, wait: bool) -> None:
        self._executor.shutdown(wait=wait, cancel_futures=True)


def _start_worker(in_each_worker: Callable[[], None]) -> None:
    in_each_worker()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
