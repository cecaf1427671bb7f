"""Running work side by side: threads for waiting, processes for file-by-file work."""

import os
import signal
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from envlock import inputs
from envlock.base import host
from envlock.base.errors import EnvlockError

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

MAX_PROCESSES = 8  # Past this the file system is the limit, and memory only grows.
_pool: "ProcessPoolExecutor | None" = None
_starting = threading.Lock()


def in_threads(function: Callable[[T], R], items: Iterable[T], limit: int = 32) -> list[R]:
    """Map in order. A failure drops the work that has not begun."""
    items = list(items)
    if len(items) <= 1 or limit == 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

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
        if _pool is None and threading.current_thread() is threading.main_thread():
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor

            if multiprocessing.current_process().daemon:
                return
            count = min(host.cores(), MAX_PROCESSES)
            _pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _follow_parent)
            _pool.submit(int)


def in_process(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call in a worker if they were started, else here."""
    if _pool is None:
        return function(*args, **kwargs)
    from concurrent.futures import BrokenExecutor

    try:
        return _pool.submit(function, *args, **kwargs).result()
    except BrokenExecutor:
        raise EnvlockError("a worker process was killed", "check free memory, then try again") from None


def in_processes(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map in order. Items are dealt out in batches, as each trip to a worker costs half a millisecond."""
    items = list(items)
    count = min(len(items), 8 * min(host.cores(), MAX_PROCESSES)) if _pool else 1
    batches = in_threads(lambda start: in_process(_each, function, items[start::count]), range(count))
    return [batches[index % count][index // count] for index in range(len(items))]


def all_in_forks(test: Callable[[T], bool], items: list[T]) -> bool:
    """For one short test on each core, where starting the pool would take a fifth of the time."""
    if threading.active_count() > 1:
        return all(in_processes(test, items))
    children = []
    for item in items[1:]:
        if child := os.fork():
            children.append(child)
            continue
        status = 1
        try:
            status = 0 if test(item) else 1
        finally:
            os._exit(status)
    passed = all(map(test, items[:1]))
    statuses = [os.waitpid(child, 0)[1] for child in children]
    return passed and not any(statuses)


def _each(function: Callable[[T], R], items: list[T]) -> list[R]:
    return [function(item) for item in items]


def stop_processes(wait: bool = True) -> None:
    global _pool
    if _pool is not None:
        _pool.shutdown(wait=wait, cancel_futures=True)
        _pool = None


def _follow_parent() -> None:
    import multiprocessing

    global _pool
    _pool = None

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
