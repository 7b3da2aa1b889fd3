"""Use every core, and no more: threads over independent factorisations, one BLAS thread each."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache

from bayesgp.runtime import cgroups
from bayesgp.runtime.blas import blas_threads

WORTH_A_THREAD = 2e-4
"""Seconds. Shorter tasks are mostly Python, which runs on one thread at a time."""

WORTH_SPLITTING = 2e-2
"""Seconds. A longer task gains from BLAS's threads when there are too few to go round."""


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cgroups.core_quota()))


def one_blas_thread() -> AbstractContextManager[None]:
    """Keep BLAS from starting threads of its own, which would compete with ours."""
    return blas_threads(1)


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
            with blas_threads(cores):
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

    def help_out() -> None:
        with one_blas_thread():  # MKL and OpenMP keep a setting for each thread.
            work()

    pool = _pool(cores - 1, os.getpid())
    helpers = [pool.submit(help_out) for _ in range(min(cores, len(items)) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[place] for place in range(len(items))]
