"""Signs in a model's residuals that make a costly trial worth while."""

import numpy as np
from scipy.special import log_ndtr

from bayesgp.arrays import Array
from bayesgp.choosing.evidence import Summit
from bayesgp.model.noise import step_basis

_MOST_LEVELS = 8
"""A noise for each of more labels is slow to sample, and heavy tails do much the same."""
_HEAVY = 5.0
"""The log likelihood that heavy tails must seem to gain."""
_UNEVEN = 4.0
"""The same for a change in the noise, beyond what its parameters would gain by chance."""
_NEGLIGIBLE = 1e-3
"""A typical error below this share of the response's sd is the curve's, and not noise."""


def is_noise_free(summit: Summit) -> bool:
    """Say whether most rows are predicted all but exactly from the others."""
    errors, _ = summit.left_out
    spread = summit.density.likelihood.unexplained.std()
    return bool(np.median(np.abs(errors)) < _NEGLIGIBLE * spread)


def has_outliers(summit: Summit) -> bool:
    """Say whether a Student-t fits the leave-one-out residuals far better than a normal."""
    errors, sds = summit.left_out
    r = errors / sds / (1.2 * np.median(np.abs(errors / sds)) + 1e-300)
    heavy = np.log(3 / 8) - 2.5 * np.log1p(r**2 / 4)
    normal = -(1 + np.log(2 * np.pi * np.mean(r**2) + 1e-300)) / 2
    return bool((heavy - normal).sum() > _HEAVY)


def most_uneven(summit: Summit, names: list[str]) -> str | None:
    """Return the column along which the residuals' size changes most, if it clearly does."""
    likelihood, (errors, sds) = summit.density.likelihood, summit.left_out
    # A root of the size is nearly normal, and no outlier dominates it.
    sizes = np.sqrt(np.abs(errors / sds))
    gains = {}
    for name in sorted(names):
        place = likelihood.model.schema.index(name)
        column = likelihood.model.schema.columns[place]
        if len(column.levels) <= _MOST_LEVELS and not column.is_constant:
            gains[name] = _gain(step_basis(column, likelihood.X[:, place]), sizes)
    best = max(gains, key=gains.__getitem__, default=None)
    return best if best and gains[best] > _UNEVEN else None


def _gain(basis: Array, values: Array) -> float:
    basis, values = basis - basis.mean(axis=0), values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(basis, values, rcond=1e-6)
    left = np.sum((values - basis @ coefficients) ** 2) / (values @ values + 1e-300)
    return float(-len(values) / 2 * np.log(np.maximum(left, 1e-9)) - rank / 2)


def rounding_correction(summit: Summit) -> float:
    """Return what turns the log density of whole numbers into a log mass, to compare with counts'.

    It is small unless the predictions are narrower than the gap between two numbers.
    """
    likelihood, (errors, sds) = summit.density.likelihood, summit.left_out
    link, given = likelihood.model.family.link, likelihood.model.given(summit.theta)
    width, r = np.exp(link.log_jacobian(likelihood.y, given)) / sds, -np.abs(errors / sds)
    upper, lower = log_ndtr(r + width / 2), log_ndtr(r - width / 2)
    masses = upper + np.log1p(-np.exp(lower - upper))
    return float(np.sum(masses + r**2 / 2 - np.log(width / np.sqrt(2 * np.pi))))
