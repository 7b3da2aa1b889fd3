"""Refusing at once what would otherwise fill the memory."""

import sys

import psutil

from bayesgp.errors import InputError
from bayesgp.runtime import cgroups
from bayesgp.runtime.cores import available_cores

_TOO_SMALL_TO_ASK = 1e8

_MAPPED_FOR_A_CORE = 1.5e8
"""Bytes of address space that a thread's stack, its heap and its BLAS buffers reserve."""


def free_memory() -> float:
    """Return the bytes that this process can still take, under its own limits and the machine's."""
    free = [psutil.virtual_memory().available, cgroups.memory_left()]
    if sys.platform == "linux":  # Other systems do not enforce these limits.
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free.append(limit - taken - _MAPPED_FOR_A_CORE * available_cores())
    return float(max(min(free), 0))


def fits_in_memory(needed: float) -> bool:
    """Say whether that many bytes are free."""
    return needed < _TOO_SMALL_TO_ASK or needed < free_memory()


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more bytes than are free."""
    if not fits_in_memory(needed):
        raise InputError(
            f"{job} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{free_memory() / 1e9:.1f} GB is free. {remedy}"
        )
