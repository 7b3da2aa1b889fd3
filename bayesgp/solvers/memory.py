"""Refusing at once what would otherwise fill the memory."""

import psutil

from bayesgp.errors import InputError


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more bytes than the machine has free."""
    if needed > 1e8 and needed > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{job} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{available / 1e9:.1f} GB is free. {remedy}"
        )
