"""Independent jobs on any `concurrent.futures.Executor`, or by default on this machine's cores."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

from bayesgp.errors import InputError
from bayesgp.runtime.cores import available_cores
from bayesgp.runtime.progress import progress_bar
from bayesgp.runtime.workers import end_with, run_for

_IN_FLIGHT = 512
"""Jobs submitted at once: enough for a cluster, without queueing everyone's data."""

type Jobs[K, R] = Mapping[K, Callable[[], R]]
type Finished[K, R] = Iterator[tuple[K, Future[R]]]


def run_jobs[K, R](
    jobs: Jobs[K, R], executor: Any, cores: int | None, progress: bool
) -> Finished[K, R]:
    """Run each job, and yield its key and its future as it finishes, fails or is cancelled."""
    workers = min(cores or available_cores(), len(jobs))
    if hasattr(executor, "get_executor"):  # A Dask client.
        executor = executor.get_executor(pure=False)
    if isinstance(executor, ProcessPoolExecutor):
        jobs = {key: partial(run_for, os.getpid(), job) for key, job in jobs.items()}
    if isinstance(executor, Executor):
        finished = _on(executor, jobs, iter(jobs), _IN_FLIGHT)
    elif executor is None:
        finished = _on_processes(jobs, workers) if workers > 1 else _here(jobs)
    else:
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}."
        )
    with progress_bar("Fitting", len(jobs), progress) as bar:
        for item in finished:
            yield item
            bar.update()


def _attempt[R](action: Callable[[], R]) -> Future[R]:
    future: Future[R] = Future()
    try:
        future.set_result(action())
    except Exception as error:
        future.set_exception(error)
    return future


def _cancelled() -> Any:
    raise CancelledError("The job was cancelled on its executor before it finished. Run it again.")


def _here[K, R](jobs: Jobs[K, R]) -> Finished[K, R]:
    return ((key, _attempt(job)) for key, job in jobs.items())


def _on[K, R](
    executor: Executor, jobs: Jobs[K, R], keys: Iterator[K], limit: int
) -> Finished[K, R]:
    running: dict[Future[Any], K] = {}
    # `concurrent.futures.wait` never returns for a job that an executor's shutdown has cancelled.
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        while True:
            for key in islice(keys, limit - len(running)):
                # A broken executor refuses the job, which is then that job's failure.
                submitted = _attempt(lambda: executor.submit(jobs[key]))  # noqa: B023
                future: Future[Any] = submitted if submitted.exception() else submitted.result()
                running[future] = key
                future.add_done_callback(ended.put)
            if not running:
                return
            future = ended.get()
            yield running.pop(future), _attempt(_cancelled) if future.cancelled() else future
    finally:
        for future in running:
            future.cancel()


def _on_processes[K, R](jobs: Jobs[K, R], workers: int) -> Finished[K, R]:
    """Run on local processes. If one dies, the jobs lost with it are tried again one at a time."""
    # Unlike the standard library's, these processes work in notebooks and in unguarded scripts.
    from loky import get_reusable_executor

    pool = partial(get_reusable_executor, workers, initializer=end_with, initargs=(os.getpid(),))
    waiting, lost = list(jobs)[::-1], list[K]()

    def until_a_loss() -> Iterator[K]:
        while waiting and not lost:
            yield waiting.pop()

    try:
        while waiting:
            for key, future in _on(pool(), jobs, until_a_loss(), 3 * workers):
                if isinstance(future.exception(), BrokenExecutor):
                    lost.append(key)
                else:
                    yield key, future
            while lost:
                yield from _on(pool(), jobs, iter([lost.pop()]), 1)
    except BaseException:
        pool().shutdown(kill_workers=True)
        raise
