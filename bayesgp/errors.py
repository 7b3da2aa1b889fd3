"""What bayesgp raises and warns with."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

MOST_ASKED = 1_000_000
"""The most draws that one call makes."""


class InputError(ValueError):
    """The data, the model or a file cannot be used. The message gives the cause and a remedy."""


class DataWarning(UserWarning):
    """Rows or columns were left out of a fit."""


class ConvergenceWarning(UserWarning):
    """The draws do not yet represent the posterior, so results may be wrong."""


class ReliabilityWarning(UserWarning):
    """A check could not be computed to its usual accuracy."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line, however deep the call is."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


@contextmanager
def quiet_arviz() -> Iterator[None]:
    """Hide a warning about ArviZ's own use of xarray, which our users can do nothing about."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"DataTree\.ds is deprecated", FutureWarning)
        yield


def require_count(value: object, name: str, least: int = 1, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name} can be at most {most:,}, not {int(value):,}. Ask for fewer.")
