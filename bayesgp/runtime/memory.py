"""Refusing at once what would otherwise fill the memory."""

import psutil

from bayesgp.errors import InputError


def fits_in_memory(needed: float) -> bool:
    """Say whether the machine has that many bytes free."""
    return needed < 1e8 or needed < psutil.virtual_memory().available


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more bytes than the machine has free."""
    if not fits_in_memory(needed):
        available = psutil.virtual_memory().available
        raise InputError(
            f"{job} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is free. {remedy}"
        )
