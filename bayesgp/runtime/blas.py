"""Limits on BLAS's own threads, which hold in whichever thread asks and are always undone."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before it can be limited.
from threadpoolctl import OpenBLASController, ThreadpoolController


class BlasLimit:
    """Each thread's wish for a number of BLAS threads.

    A library with one setting for the process gets the least of the wishes, and its earlier
    setting once there are none. threadpoolctl's own `limit` cannot overlap across threads, and
    costs as much as a small factorisation.
    """

    def __init__(self, libraries: Sequence[Any]) -> None:
        self._by_thread = [library for library in libraries if _is_set_by_thread(library)]
        self._shared = [library for library in libraries if not _is_set_by_thread(library)]
        self._lock = threading.Lock()
        self._wishes: dict[int, int] = {}
        self._before: list[int] = []

    @contextmanager
    def __call__(self, threads: int = 1) -> Iterator[None]:
        """Hold BLAS to `threads`, then go back to what this thread had."""
        outer = self._wishes.get(threading.get_ident())
        if threads == outer:
            yield
            return
        own = [library.get_num_threads() for library in self._by_thread]
        try:
            _set(self._by_thread, [threads] * len(own))
            self._wish(threads)
            yield
        finally:
            self._wish(outer)
            _set(self._by_thread, own)

    def _wish(self, threads: int | None) -> None:
        with self._lock:
            if not self._wishes:
                self._before = [library.get_num_threads() for library in self._shared]
            if threads is None:
                self._wishes.pop(threading.get_ident(), None)
            else:
                self._wishes[threading.get_ident()] = threads
            least = min(self._wishes.values(), default=None)
            _set(self._shared, [least or before for before in self._before])


def _is_set_by_thread(library: Any) -> bool:
    uses_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return library.internal_api == "mkl" or (uses_openmp and sys.platform != "win32")


def _set(libraries: Sequence[Any], counts: Sequence[int]) -> None:
    for library, count in zip(libraries, counts, strict=True):
        if library.get_num_threads() != count:
            # threadpoolctl gives OpenBLAS to the first thread that sets it, and silently ignores
            # the others. We must neither be ignored, nor leave the user's threads to be.
            OpenBLASController.clear_controlling_thread(force=True)
            library.set_num_threads(count)
            OpenBLASController.clear_controlling_thread()


blas_threads = BlasLimit(ThreadpoolController().select(user_api="blas").lib_controllers)
