"""Use every core, and no more: threads over independent factorisations, one BLAS thread each."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before it can be limited.
from threadpoolctl import ThreadpoolController

WORTH_A_THREAD = 2e-4
"""Seconds. Shorter tasks are mostly Python, which runs on one thread at a time."""

WORTH_SPLITTING = 2e-2
"""Seconds. A longer task gains from BLAS's threads when there are too few to go round."""


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _BlasLimit:
    """The process-wide thread limit, held until the last of any overlapping callers leaves."""

    def __init__(self) -> None:
        self.controller = ThreadpoolController().select(user_api="blas")
        self._lock, self._holders, self._before = threading.Lock(), 0, list[int]()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        # The controller's own `limit` describes every library first, which costs as much as a
        # small factorisation.
        libraries = self.controller.lib_controllers
        with self._lock:
            if self._holders == 0:
                self._before = [library.get_num_threads() for library in libraries]
                for library in libraries:
                    library.set_num_threads(1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    for library, threads in zip(libraries, self._before, strict=True):
                        library.set_num_threads(threads)


one_blas_thread = _BlasLimit()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return a lasting pool. A forked process has none of its parent's threads, hence the key."""
    return ThreadPoolExecutor(threads, "bayesgp")


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T], cores: int, seconds: float, splits: bool = False
) -> list[R]:
    """Apply `function`, which takes roughly `seconds` a call, to each item.

    `splits` says that a call is mostly BLAS, which could use the cores by itself.
    """
    with one_blas_thread():
        if splits and seconds > WORTH_SPLITTING and 2 * len(items) <= cores:
            with one_blas_thread.controller.limit(limits=cores):
                return [function(item) for item in items]
        if cores == 1 or len(items) < 2 or seconds < WORTH_A_THREAD:
            return [function(item) for item in items]
        return _share_out(function, items, cores)


def _share_out[T, R](function: Callable[[T], R], items: Sequence[T], cores: int) -> list[R]:
    results: dict[int, R] = {}
    pending = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while True:
                try:
                    place = pending.pop()
                except IndexError:
                    return
                results[place] = function(items[place])
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads take nothing more.

    pool = _pool(cores - 1, os.getpid())
    helpers = [pool.submit(work) for _ in range(min(cores, len(items)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[place] for place in range(len(items))]
