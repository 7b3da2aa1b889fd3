"""Sobol's indices of each posterior draw of the function.

Two tables of inputs, A and B, are drawn. An input's total share is how much the function changes
when that column alone is taken from B (Jansen's estimator), and its main share is how much of that
change goes with the function at B (Saltelli's).
"""

import numpy as np
import pandas as pd
from scipy.stats import qmc

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.posterior.draws import evenly
from bayesgp.prediction.paths import Paths, require_paths
from bayesgp.prediction.prediction import tails
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.surface import CentralSurface, central_draw, in_units
from bayesgp.solvers.replicates import distinct_rows

_POINTS = 24_000
_FEWEST_ROWS, _BLOCKS, _BINS = 256, 4, 16
_PATHS, _THETAS, _THETAS_WITH_F = 400, 50, 200
_SITE_ANCHORS, _OTHER_ANCHORS = 384, 256
_TRIAL_POINTS, _TRIAL_PAIRS = 512, 32
_ROUNDING = 1e-12
_KOLMOGOROV = 1.63
"""√n times the distance from its own distribution that a sample exceeds once in a hundred."""


def importance(quantity: Quantity, prob: float = 0.95) -> pd.DataFrame:
    """Return each input's main and total share, with intervals, and the largest total first."""
    ends, memo = tails(prob), quantity.posterior.memo
    key = "importance", quantity.part, quantity.along, quantity.is_past_link, quantity.left_out
    if key not in memo:
        memo[key] = _shares(quantity)
    shares = dict(zip(("main", "total"), memo[key], strict=True))
    table = {name: draws.mean(axis=1) for name, draws in shares.items()}
    for name, draws in shares.items():
        lower, upper = np.quantile(draws, ends, axis=1)
        table |= {f"{name}_lower_{100 * prob:g}": lower, f"{name}_upper_{100 * prob:g}": upper}
    frame = pd.DataFrame(table, pd.Index(quantity.columns, name="input"))
    return frame.sort_values("total", ascending=False, kind="stable")


def _shares(quantity: Quantity) -> Array:
    """Return draws of the main and the total shares, (2, inputs, draws)."""
    require_paths(quantity, "importance of inputs")
    if len(quantity.places) == 1:
        return np.ones((2, 1, 1))
    posterior, inputs = quantity.posterior, len(quantity.places)
    rows = max(_FEWEST_ROWS, 2 ** int(np.log2(_POINTS / (inputs + 2))))
    shares = np.array(np.hsplit(qmc.Sobol(2 * inputs, seed=0).random(rows), 2))
    design = _design(quantity, shares)
    points = design.reshape(-1, design.shape[-1])
    sites = posterior.likelihood.replicates.sites
    anchors = np.vstack([evenly(sites, _SITE_ANCHORS), design[0, -_OTHER_ANCHORS:]])
    anchors = anchors[distinct_rows(anchors[:, quantity.places])[0]]
    # Where F is sampled, draws that share a theta are nearly the same.
    thetas = _THETAS if posterior.latent is None else _THETAS_WITH_F
    paths = Paths(CentralSurface(quantity), anchors, _PATHS, thetas)

    def values(f: Array, thetas: Array) -> Array:
        return in_units(quantity, f, thetas).reshape(len(f), len(design), -1)

    examples, index = distinct_rows(points)
    drawn = values(paths(points[examples])[:, index], paths.thetas)
    if np.ptp(drawn[:, 0], axis=1).mean() <= _ROUNDING * np.abs(drawn[:, 0]).mean():
        raise InputError("This does not vary over the inputs, so there is nothing to share out.")
    parts = _with_sampling_error(drawn, shares)
    # The paths lack the finest part of the uncertainty, such as that of each of many labels.
    few = design[:, : max(8, _TRIAL_POINTS // len(design))].reshape(-1, points.shape[1])
    exact, interpolated = (
        _variances(values(f, posterior.thetas[central_draw(posterior)]), 0.0)
        for f in paths.trial(few, _TRIAL_PAIRS)
    )
    whole, *rest = parts + (exact - interpolated).mean(axis=(1, 2))[:, None]
    main, total = np.split(np.clip(rest / np.maximum(whole, 1e-300), 0, 1), 2)
    return np.array([np.minimum(main, total), total])


def _variances(values: Array, others: Array | float) -> Array:
    """Return the terms of the whole variance, each main part and each total part.

    `values` is (functions, inputs + 2, rows), and the result (1 + 2 inputs, functions, rows).
    `others` is, for each input, anything of mean zero that depends on B's other columns alone.
    """
    values = values - values[:, :2].mean(axis=(1, 2), keepdims=True)
    changes = values[:, 2:] - values[:, :1]
    whole = (values[:, :2] ** 2).mean(axis=1, keepdims=True)
    return np.hstack([whole, (values[:, 1:2] - others) * changes, changes**2 / 2]).swapaxes(0, 1)


def _with_sampling_error(values: Array, shares: Array) -> Array:
    """Average `_variances` over the rows, and spread the results by the error in doing that.

    Precise data leave little other doubt, so intervals would be too narrow without it.
    """
    # Taking out the other inputs' rough effects steadies each main share.
    at_b = values[:, 1].mean(axis=0) - values[:, 1].mean()
    bins = (shares[1].T * _BINS).astype(int)
    effects = np.array([(np.bincount(own, at_b) / np.bincount(own))[own] for own in bins])
    others, blocks = effects.sum(axis=0) - effects, []
    for some in np.array_split(values, _PATHS // 50):
        terms = _variances(some, others)
        blocks.append(terms.reshape(*terms.shape[:2], _BLOCKS, -1).mean(axis=-1))
    means = np.hstack(blocks)
    noise = np.random.default_rng(0).standard_normal((len(values), _BLOCKS))
    noise = (noise - noise.mean(axis=1, keepdims=True)) / np.sqrt(_BLOCKS * (_BLOCKS - 1))
    return np.asarray(np.vecdot(means, 1 / _BLOCKS + noise))


def _design(quantity: Quantity, shares: Array) -> Array:
    """Return A, B, and A with each column in turn from B, as (inputs + 2, rows, d)."""
    posterior, places = quantity.posterior, quantity.places
    design = np.tile(posterior.data.X[0], (len(places) + 2, shares.shape[1], 1))
    for number, place in enumerate(places):
        column = posterior.model.schema.columns[place]
        a, b = _quantiles(column, posterior.data.X[:, place], shares[..., number])
        design[..., place] = a
        design[[1, number + 2], :, place] = b
    return design


def _quantiles(column: Column, values: Array, shares: Array) -> Array:
    """Return quantiles of a column's training values, or of its range if they fill that evenly.

    The accidents of a uniform sample would otherwise move the shares by a few hundredths.
    """
    values, count = np.sort(values), len(values)
    # A lattice, such as days, doses or labels, has no values in between.
    if column.span and np.diff(np.unique(values)).min() < column.gap / 5:
        distance = np.abs((values - column.low) / column.span - np.linspace(0, 1, count)).max()
        if distance * count**0.5 < _KOLMOGOROV:
            return column.low + shares * column.span
    return np.asarray(values[(shares * count).astype(int)])
