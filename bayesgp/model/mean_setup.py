"""The mean's priors given the data, and what a rough fit of it leaves unexplained."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.families import Family, LinkScale, StudentT
from bayesgp.model.mean import Linear, Mean
from bayesgp.model.mean_terms import MeanSetting, SlopeSetting, slopes_of
from bayesgp.model.priors import Prior
from bayesgp.model.signal_setup import column_basis, roughly_fitted

MOST_EFFECTS = 200
"""Each is one more vector for every factorisation to solve."""

_LEAST_SPREAD = 0.2
"""Every combination of the columns may change the mean by this share of `width`."""
_ROUNDING = 1e-10
_FEWEST_SPARE_ROWS = 3
_OUTLYING = 6.0
"""In median absolute deviations."""
_TAMING_ROUNDS = 20
_LEAST_SHARE = 1e-7
"""Of the responses' own scale. A mean that fits exactly would leave the priors none."""


def with_terms(level: Mean, written: MeanSetting, schema: Schema, X: Array) -> Mean:
    """Add the slopes and the fixed effects, with their priors, to a mean that has an intercept."""
    slopes = slopes_of(written)
    terms = tuple(_term(schema, name, setting) for name, setting in slopes.items())
    if (count := sum(len(term.column.levels) for term in terms)) > MOST_EFFECTS:
        raise InputError(
            f"The mean would have {count:,} fixed effects, and takes at most {MOST_EFFECTS}. Use "
            "bg.Group for a column with that many labels."
        )
    mean = replace(level, terms=terms)

    mixing, is_default, start = np.eye(mean.size), np.ones(mean.size, bool), 1
    for term, setting in zip(terms, slopes.values(), strict=True):
        own = slice(start, start := start + term.size)
        if term.column.levels:
            mixing[own, own] = _centred_effects(np.bincount(X[:, term.place].astype(np.intp)))
        if isinstance(setting, Prior):
            unit = 1.0 if term.column.levels else term.column.sd
            mixing[own, own] *= dict(setting.keywords)["sigma"] * unit / mean.width
            is_default[own] = False
    mixing = mixing @ _widening(mean.design(X) @ mixing * is_default / mean.width)
    is_plain = np.array_equal(mixing, np.eye(mean.size))
    return mean if is_plain else replace(mean, mixing=tuple(map(tuple, mixing.tolist())))


def _term(schema: Schema, name: str, setting: SlopeSetting) -> Linear:
    place = schema.index(name)
    column = schema.columns[place]
    expected = dict(setting.keywords).get("mu", 0.0) if isinstance(setting, Prior) else setting
    is_fixed = not isinstance(setting, Prior | None)
    if column.levels and (is_fixed or expected):
        raise InputError(
            f"Column {name!r} holds labels, whose effects average zero, so they take only "
            'bg.Prior("Normal", mu=0, sigma=…). For known shifts, use a bg.Function.'
        )
    defaults.varying(column, "fixed effect" if column.levels else "slope")
    return Linear(column, place, expected or 0.0, is_fixed)


def _centred_effects(counts: Indices) -> Array:
    """Return a lower triangular root for independent effects, less their average over the rows."""
    shares, root = counts / counts.sum(), np.zeros((len(counts), len(counts)))
    centring = (np.eye(len(counts)) - shares)[:-1]
    root[:-1, :-1] = _lower_root(centring.T)
    root[-1] = -shares[:-1] @ root[:-1] / shares[-1]
    return root


def _widening(design: Array) -> Array:
    """Return a root that widens the prior along each combination of columns that hardly varies.

    Columns that nearly repeat each other need large slopes that nearly cancel, which independent
    priors rule out. A combination that does not vary at all is left alone.
    """
    _, spreads, directions = np.linalg.svd(design / len(design) ** 0.5, full_matrices=False)
    narrow, identity = (spreads < _LEAST_SPREAD) & (spreads > _ROUNDING), np.eye(design.shape[1])
    if not narrow.any():
        return identity
    extra = directions[narrow] * np.sqrt((_LEAST_SPREAD / spreads[narrow, None]) ** 2 - 1)
    return _lower_root(np.vstack([identity, extra * design.any(axis=0)]))


def _lower_root(rows: Array) -> Array:
    """Return the lower triangular L with LLᵀ = rowsᵀ·rows."""
    upper = np.linalg.qr(rows, mode="r")
    return np.asarray(upper.T * np.sign(upper.diagonal()))


def tamed(z: Array, H: Array, family: Family) -> Array:
    """Pull outliers in towards a fit on H, if the family expects them. They would drag it away."""
    if not isinstance(family, StudentT):
        return z
    basis, result = column_basis(H), z
    for _ in range(_TAMING_ROUNDS):
        fitted = basis @ (result @ basis)
        fitted += np.median(z - fitted)
        reach = _OUTLYING * np.median(np.abs(z - fitted)) or np.inf
        result = np.clip(z, fitted - reach, fitted + reach)
    return result


@dataclass(frozen=True, eq=False)
class RoughFit:
    """A mean whose signal is near its best, each row's residual, and their typical size."""

    mean: Mean
    residuals: Array
    scale: float


def rough_fit(
    mean: Mean, X: Array, z: Array, link: LinkScale, family: Family, fitted_already: int = 0
) -> RoughFit:
    """Fit the mean by least squares to z, the responses on the scale of f.

    `fitted_already` counts the parameters of anything else that was fitted and taken from z.
    """
    whole = link.sd if mean.size else math.hypot(link.centre, link.sd)
    # Counts are blurred by more than their scatter shows, and that stays in the scale.
    blur = math.sqrt(max(link.sd**2 - z.var(), 0)) if family.is_discrete else 0.0

    H, z, signal = mean.design(X), z - mean.centre - mean.tilt(X), mean.signal
    if signal:
        signal = roughly_fitted(signal, X, tamed(z, H, family), H)
        mean, z = replace(mean, signal=signal), z - signal.at(X)(np.array(signal.typical))
    basis, z = column_basis(H), tamed(z, H, family)
    spare = len(z) - fitted_already - basis.shape[1] - (len(signal.free) if signal else 0)
    if spare < _FEWEST_SPARE_ROWS:
        return RoughFit(mean, z, whole or float(np.linalg.norm(z)) or 1.0)

    # A tight prior can keep a slope from explaining what least squares would.
    prior = np.linalg.norm(z - basis @ (z @ basis)) / math.sqrt(spare) * np.eye(mean.size)
    b = np.linalg.lstsq(np.vstack([H, prior]), np.append(z, np.zeros(mean.size)))[0]
    residuals = (z - H @ b) * math.sqrt(len(z) / spare)
    scale = math.sqrt(np.mean(residuals**2) + blur**2)
    return RoughFit(mean, residuals, max(scale, _LEAST_SHARE * (whole or 1.0)))
