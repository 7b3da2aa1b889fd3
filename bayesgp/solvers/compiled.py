"""Compiling with Numba, through its cache on disk where there can be one."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(*variant: int, **options: Any) -> Callable[[Any], Any]:
    """Return a decorator that compiles a function, which then runs without the GIL.

    `variant` lists the constants that a closure captures. Numba names its cache files after the
    function alone, and two processes that write different closures there can mix them up.
    """

    def decorate(function: Any) -> Any:
        function.__qualname__ = "_".join([function.__qualname__, *map(str, variant)])
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # No folder for the cache is writable.
            return numba.njit(nogil=True, **options)(function)

    return decorate
