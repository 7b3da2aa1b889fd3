"""Rows that are copies of others, as against measurements that agree by chance.

Two rows that agree in every input and in y say that there is no noise, and a few such pairs
outweigh all other evidence. But rounded values and counts do tie. So the ties are compared with
the number that y's resolution and scatter would give, which is overestimated where in doubt.

A *site* is a distinct row of X, and a *cell* is a distinct value of y at a site.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.digits import with_digits_restored

LEVEL = 0.01
"""Ties that chance would give less often than this are copies."""

_DIGITS = 10
"""A copy that has been through a text file may differ in later digits than these."""
_NEIGHBOURS = 8
_WINDOW = 10
_TIES_PER_SPREAD = 0.7
"""Two normal values tie with chance 0.38 steps / (interquartile range). Other shapes tie more."""


def copied_rows(X: Array, y: Array) -> Mask:
    """Mark the rows of X (n, d) and y (n,) that repeat earlier ones more than chance explains."""
    restored = with_digits_restored(np.column_stack([X, y]))
    table, y = pd.DataFrame(_on_unit_range(restored)), restored[:, -1]
    if not table.duplicated().any() or np.ptp(y) == 0:
        return np.zeros(len(y), bool)
    rows = table.groupby(list(table.columns), sort=True)
    sizes = rows.size()
    cells = sizes.index.to_frame().to_numpy(float)
    counts: Indices = np.asarray(sizes)
    site = np.append(0, np.cumsum(np.diff(cells[:, :-1], axis=0).any(axis=1)))
    values = cells[:, -1]
    chance = _chance_of_a_tie(cells[:, :-1], site, _in_steps(values))
    cell = rows.ngroup().to_numpy()
    chance = np.maximum(chance, _chance_by_digits(y, site[cell]))
    at_limit = _at_limit(values)

    # A table that was stacked on itself keeps the ties that it had before.
    stacked = np.gcd.reduce(counts)
    splits = len(cells) - len(chance)
    if 0.5**splits < LEVEL or _unexplained(counts, site, chance, at_limit).any():
        counts = counts // stacked
        counts[_unexplained(counts, site, chance, at_limit)] = 1
    return np.asarray(rows.cumcount().to_numpy() >= counts[cell])


def _on_unit_range(table: Array) -> Array:
    span = np.ptp(table, axis=0)
    return np.asarray(np.round((table - table.min(axis=0)) / np.where(span, span, 1), _DIGITS))


def _at_limit(values: Array) -> Mask:
    """Mark the cells at a floor or a ceiling that several sites reach, such as no rain."""
    ends = values == values.min(), values == values.max()
    return np.any([end & (end.sum() > 1) for end in ends], axis=0)


def _in_steps(values: Array) -> Array:
    """Measure the cells' values in steps of y's resolution.

    That changes along y if, say, y is the logarithm of a count, so each gap between distinct values
    is judged by those around it: by the smallest, and by how often different sites share a value.
    """
    distinct, place, shared = np.unique(values, return_inverse=True, return_counts=True)

    def around(each: Array, beyond: float) -> Array:
        return sliding_window_view(np.pad(each, _WINDOW, constant_values=beyond), 2 * _WINDOW + 1)

    gaps, held = np.diff(distinct), around(np.maximum(shared[1:], shared[:-1]).astype(float), 0)
    by_sharing = around(gaps, 0).sum(axis=1) * (held * (held - 1)).sum(axis=1) / held.sum(1) ** 2
    resolution = np.clip(by_sharing, around(gaps, np.inf).min(axis=1), gaps)
    return np.asarray(np.append(0, np.cumsum(gaps / resolution))[place])


def _chance_of_a_tie(inputs: Array, site: Indices, steps: Array) -> Array:
    """Return, for each site, about twice the chance that two measurements there are equal."""
    from scipy.spatial import KDTree

    spread = _spread(steps, site)
    varied = spread > 0
    chance = np.zeros(len(spread))
    chance[varied] = np.minimum(1, _TIES_PER_SPREAD / spread[varied])
    # A site with one value shows no scatter, so it borrows that of other sites or its neighbours.
    alone = np.flatnonzero(~varied[site])
    _, nearest = KDTree(inputs).query(inputs[alone], range(2, min(_NEIGHBOURS, len(site)) + 1))
    nearby = np.mean((1 + np.abs(steps[nearest] - steps[alone, None])) ** -2.0, axis=1)
    chance[~varied] = np.maximum(nearby, chance[varied].mean() if varied.any() else 0)
    return chance


def _chance_by_digits(y: Array, site: Indices) -> Array:
    """Return that chance again, for sites at which some rows were written with fewer digits."""
    spread, rows = _spread(y, site), np.bincount(site)
    chance = np.zeros(len(rows))
    for step in 10 ** (np.floor(np.log10(np.ptp(y))) - np.arange(_DIGITS)):
        share = np.bincount(site, np.abs(y / step - np.round(y / step)) < 1e-6) / rows
        seen = step <= 2 * spread
        chance[seen] = np.maximum(chance[seen], share[seen] ** 2 * step / spread[seen])
    return np.asarray(np.minimum(1, _TIES_PER_SPREAD * chance))


def _spread(values: Array, site: Indices) -> Array:
    by_site = pd.Series(values).groupby(site)
    return np.asarray(by_site.quantile(0.75) - by_site.quantile(0.25))


def _unexplained(counts: Indices, site: Indices, chance: Array, at_limit: Mask) -> Mask:
    """Mark the cells whose ties are copies: none, unless the ties as a whole are too many."""
    rows, ties = (np.bincount(site, each * ~at_limit) for each in (counts, counts - 1))
    # As if each row took one of 1 / chance values at random.
    expected = rows + np.expm1(rows * np.log1p(-np.minimum(chance, 1 - 1e-12))) / chance
    trials = int(np.maximum(rows - 1, 0).sum())
    share = np.clip(expected.sum() / max(trials, 1), 0, 1)
    too_many = ties.any() and bdtrc(ties.sum() - 1, trials, share) < LEVEL
    excess = ties > np.where(expected < 1, expected, 2 * expected)
    return np.asarray(too_many & excess[site] & (counts > 1) & ~at_limit)
