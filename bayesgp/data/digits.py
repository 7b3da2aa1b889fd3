"""Rows that repeat others with fewer digits, as when two exports of one table are merged."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bayesgp.arrays import Array, Mask

type Rounding = Callable[[Array], Array]

_LEAST_SHARE = 0.02
"""Fewer short rows could be chance, and are too few to outweigh the rest."""
_SAMPLE = 2000


def with_digits_restored(table: Array) -> Array:
    """Replace each row that is a rounded form of another by that one. y is the last column."""
    y = table[:, -1]
    some = y[:: 1 + len(y) // _SAMPLE]
    for rounded, finer in _roundings(y):
        if np.mean(_is_kept(rounded, some)) < _LEAST_SHARE or _is_kept(finer, some).all():
            continue
        short, long = _is_kept(rounded, table).all(axis=1), ~_is_kept(finer, y)
        originals = table[long & ~short & np.isin(rounded(y), rounded(y[short]))]
        known = dict(zip(map(tuple, rounded(originals)), originals, strict=True))
        table = table.copy()
        for row in np.flatnonzero(short & np.isin(rounded(y), rounded(originals[:, -1]))):
            table[row] = known.get(tuple(rounded(table[row])), table[row])
    return table


def _roundings(y: Array) -> Iterator[tuple[Rounding, Rounding]]:
    """Yield roundings to a thousandth of y's range or finer, each with one two digits finer."""
    if not (span := np.ptp(y)):
        return
    yield _single, partial(_significant, digits=9)
    decimals = int(np.ceil(-np.log10(span))) + 3
    digits = int(np.ceil(np.log10(np.abs(y).max()))) + decimals
    for more in range(6):
        for way, count in ((_decimal, decimals + more), (_significant, digits + more)):
            yield partial(way, digits=count), partial(way, digits=count + 2)


def _single(values: Array) -> Array:
    return np.clip(values, -3e38, 3e38).astype(np.float32).astype(float)


def _decimal(values: Array, digits: int) -> Array:
    return np.round(values, digits)


def _significant(values: Array, digits: int) -> Array:
    scale = 10 ** (digits - np.ceil(np.log10(np.maximum(np.abs(values), 1e-250))))
    return np.asarray(np.round(values * scale) / scale)


def _is_kept(rounded: Rounding, values: Array) -> Mask:
    return np.asarray(np.abs(rounded(values) - values) <= 1e-14 * np.abs(values))
