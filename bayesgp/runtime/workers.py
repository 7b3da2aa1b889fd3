"""Worker processes that end with the process they work for, however that one ends."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import psutil

_SECONDS_BETWEEN_LOOKS = 0.2


@cache
def end_with(parent: int) -> None:
    """Make this process exit once `parent` has.

    The worker watches, because a signal handler in the parent would take the user's place, could
    be set only from the main thread, and would miss SIGKILL.
    """

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    threading.Thread(target=watch, name="bayesgp-parent", daemon=True).start()


def run_for[R](parent: int, job: Callable[[], R]) -> R:
    """Run a job in a process of the user's own pool, which would otherwise outlive `parent`."""
    end_with(parent)
    return job()
