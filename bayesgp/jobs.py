"""Independent jobs on any `concurrent.futures.Executor`, or by default on this machine's cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

from bayesgp.errors import InputError
from bayesgp.progress import progress_bar
from bayesgp.solvers.cores import available_cores

_IN_FLIGHT = 512
"""Jobs submitted at once: enough for a cluster, without queueing everyone's data."""


class _Inline(Executor):
    """Runs each job at once, in this process."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*args, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def _local(workers: int) -> Iterator[Executor]:
    if workers == 1:
        yield _Inline()
        return
    # Unlike the standard library's, these processes work in notebooks and in unguarded scripts.
    from loky import get_reusable_executor

    executor = get_reusable_executor(max_workers=workers, timeout=60)
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


def run_jobs[K, R](
    function: Callable[..., R],
    jobs: Iterable[tuple[K, tuple[Any, ...]]],
    count: int,
    *,
    executor: Any,
    cores: int | None,
    progress: bool,
) -> Iterator[tuple[K, Future[R]]]:
    """Call `function` on each of `count` (key, arguments) jobs. Yield each as it finishes."""
    if executor is None:
        with _local(max(1, min(cores or available_cores(), count))) as local:
            yield from run_jobs(
                function, jobs, count, executor=local, cores=None, progress=progress
            )
        return
    if hasattr(executor, "get_executor"):  # A Dask client.
        executor = executor.get_executor(pure=False)
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}."
        )
    waiting, running = iter(jobs), dict[Future[R], K]()
    limit = 1 if isinstance(executor, _Inline) else _IN_FLIGHT
    try:
        with progress_bar("Fitting", count, progress) as bar:
            while True:
                for key, arguments in islice(waiting, limit - len(running)):
                    running[executor.submit(function, *arguments)] = key
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future
                    bar.update()
    finally:
        for future in running:
            future.cancel()
