"""Running work side by side: threads for waiting, processes for file-by-file work."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from envlock import inputs
from envlock.base import host

if TYPE_CHECKING:
    from envlock.base.process_pool import ProcessPool

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

MAX_PROCESSES = 8  # Past this the file system is the limit, and memory only grows.
_pool: "ProcessPool | None" = None
_starting = threading.Lock()


def in_threads(function: Callable[[T], R], items: Iterable[T], limit: int = 32) -> list[R]:
    """Map in order. A failure drops the work that has not begun."""
    items = list(items)
    if len(items) <= 1 or limit == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor  # It brings in logging, which small commands do without.

    executor = ThreadPoolExecutor(limit)
    try:
        return list(executor.map(inputs.carried(function), items))
    except Exception:
        executor.shutdown(cancel_futures=True)
        raise
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def start_processes() -> None:
    """Fork the workers. Call it before starting threads, which a fork would cut off mid-step."""
    global _pool
    with _starting:
        if _pool is not None or threading.current_thread() is not threading.main_thread():
            return
        from envlock.base.process_pool import ProcessPool

        if ProcessPool.is_possible():
            _pool = ProcessPool(_process_count(), in_each_worker=_forget_pool)
            _pool.fork()


def stop_processes(wait: bool = True) -> None:
    if _pool is not None:
        _pool.stop(wait)
        _forget_pool()


def _forget_pool() -> None:
    global _pool
    _pool = None


def _process_count() -> int:
    return min(host.cores(), MAX_PROCESSES)


def in_process(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call in a worker if they were started, else here."""
    if _pool is None:
        return function(*args, **kwargs)
    return _pool.call(function, *args, **kwargs)


def in_processes(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order. Items are dealt out in batches, as each trip to a worker costs half a millisecond."""
    items = list(items)
    count = min(len(items), 8 * _process_count()) if _pool else 1
    batches = [items[start::count] for start in range(count)]
    results = in_threads(lambda batch: in_process(_each, function, batch), batches)
    return [results[index % count][index // count] for index in range(len(items))]


def _each(function: Callable[[T], R], items: list[T]) -> list[R]:
    return [function(item) for item in items]


def all_in_forks(test: Callable[[T], bool], items: list[T]) -> bool:
    """For one short test on each core, where starting the pool would take a fifth of the time."""
    if threading.active_count() > 1:
        return all(in_processes(test, items))
    children = [_fork_to_test(test, item) for item in items[1:]]
    passed_here = all(map(test, items[:1]))
    statuses = [os.waitpid(child, 0)[1] for child in children]
    return passed_here and not any(statuses)


def _fork_to_test(test: Callable[[T], bool], item: T) -> int:
    """Gives the id of a child, whose status is 0 if the item passes."""
    if child := os.fork():
        return child
    passed = False
    try:
        passed = test(item)
    finally:
        os._exit(0 if passed else 1)
