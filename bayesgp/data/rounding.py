"""Whether a column's values differ only by the rounding of the arithmetic that made them."""

import numpy as np

from bayesgp.arrays import Array

_MOST_VALUES = 64
"""Rounding leaves a few values for each power of two that the arithmetic passed through."""


def differ_by_rounding(distinct: Array, rows: int) -> bool:
    """Say whether the sorted, distinct values of `rows` numbers are one value but for rounding.

    A small relative spread is not enough, as timestamps have one too.
    """
    if not 1 < len(distinct) <= _MOST_VALUES or (distinct % 1 == 0).all():
        return False
    span, size = np.ptp(distinct), np.abs(distinct).max()
    if span <= 1e-11 * size and 2 * len(distinct) <= rows:
        return True
    # A difference of large numbers, as in (t + 0.1) − t, ends in zeros where their digits ended.
    nonzero = distinct[distinct != 0]
    last_bits = _last_bit(nonzero)
    if size < 1e-9 and (np.abs(nonzero) < 2**20 * last_bits).all():
        return True  # What is left of zero: a measurement this small would have all its digits.
    errors = np.abs(nonzero - nonzero[last_bits.argmin()])
    return bool(span <= 1e-3 * min(size, 1) and (errors <= 2 * last_bits).all())


def _last_bit(values: Array) -> Array:
    """Return the greatest power of two that divides each value."""
    fractions, exponents = np.frexp(np.abs(values))
    digits = np.ldexp(fractions, 53).astype(np.int64)
    return np.asarray(np.ldexp((digits & -digits).astype(float), exponents - 53))
