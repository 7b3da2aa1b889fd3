"""Findings about the leave-one-out residuals.

Each check has a small false-alarm rate, and also ignores an effect too small to matter, which a
large data set would otherwise always show.
"""

from collections.abc import Iterator

import numpy as np
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from bayesgp.arrays import Array, Indices
from bayesgp.checks.cross_validation import LeaveOneOut
from bayesgp.checks.findings import Finding
from bayesgp.checks.parameters import imitates_noise
from bayesgp.model.families import Binomial, Marginals, NegativeBinomial, Normal, Poisson
from bayesgp.model.noise import MOST_NOISE_LEVELS
from bayesgp.posterior.draws import Posterior
from bayesgp.solvers.replicates import distinct_rows

FALSE_ALARMS = 0.012
"""The chance that one check fires on a model that is right."""

FEWEST_ROWS = 12
_LEAST_SD_RATIO = 1.4
_LEAST_COVERAGE_ERROR = 0.025
_LEAST_CORRELATION = 0.1


def reliability(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Say if the other checks were skipped, or rest on unreliable leave-one-out estimates."""
    if len(loo.z) < FEWEST_ROWS:
        yield Finding(
            "too_few_rows",
            "note",
            f"With fewer than {FEWEST_ROWS} rows, calibration, uneven noise and structure in the "
            "residuals were not checked.",
            "The priors matter more than usual, so look at fit.plot_prior_posterior().",
        )
    if count := loo.scores.doubtful.sum():
        yield Finding(
            "loo_unreliable",
            "note",
            f"{count} observations are so influential that their leave-one-out checks are rough.",
            "fit.loo(refits=...) with a larger number fits again without each of them.",
        )


def outliers(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Report observations further from their predictions than the largest of n should be."""
    size = np.abs(loo.z)
    far = np.flatnonzero(size > -ndtri(FALSE_ALARMS / (2 * len(size))))
    if len(far):
        worst = far[np.argsort(-size[far])][:5]
        data, schema = posterior.data.subset(worst), posterior.model.schema
        cells = zip(data.rows, schema.decode(data.X).iloc[:, 0], data.y, strict=True)
        listed = ", ".join(
            f"row {row} ({schema.names[0]} = {_briefly(x)}, {schema.response.name} = {y:.6g})"
            for row, x, y in cells
        )
        count = "One observation is" if len(far) == 1 else f"{len(far)} observations are"
        yield Finding(
            "outliers",
            "warning",
            f"{count} far from what the others predict, counting rows from 0: {listed}"
            f"{', …' * (len(far) > 5)}. Outliers bend the curve and widen its intervals.",
            f"Check them for errors. If they are real, {_wider_tails(posterior)}.",
        )


def _wider_tails(posterior: Posterior) -> str:
    """Say how this family's model can allow for values further out."""
    family = posterior.model.family
    if isinstance(family, Normal):
        return 'use family=bg.StudentT(), a transform such as bg.Normal("log"), or a changing noise'
    if isinstance(family, Poisson):
        return f"use family={NegativeBinomial(exposure=family.exposure)!r}"
    if family.is_discrete:
        return "add the column that explains them, or a Group term with a label for each row"
    return "transform the response, or let the noise vary"


def overdispersion(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Report counts that scatter more than a family with no parameter for that allows.

    The scatter shows in the residuals, unless a term with a tiny lengthscale has soaked it up.
    """
    model, data = posterior.model, posterior.data
    if not isinstance(model.family, Poisson | Binomial):
        return
    given = model.given(posterior.thetas[0], X=data.X)
    link, expected = model.family.link, (data.y - loo.residual) / model.family.size(given)
    f = link.forward(link.within(expected), given)
    variances = Marginals(model.family, f, 0 * f, given).moments()[1]
    ratio = float(np.mean(loo.residual**2) / np.mean(variances))
    squares = np.minimum(loo.z**2, 16)
    shown = squares.mean() > 1.2 and stats.chi2.sf(squares.sum(), len(squares)) < FALSE_ALARMS
    if shown or (ratio > 2 and imitates_noise(posterior)):
        yield Finding(
            "overdispersion",
            "warning",
            f"The counts vary about {max(ratio, squares.mean()):.1f} times as much as "
            f"{type(model.family).__name__} allows, so "
            f"{'intervals are too narrow' if shown else 'the curve follows their scatter'}.",
            f"To allow for that, {_wider_tails(posterior)}.",
        )


def _briefly(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def uneven_noise(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Regress the residuals' size on each column, and on the predicted value."""
    schema, data = posterior.model.schema, posterior.data
    if (noise := posterior.model.noise) is None:
        return
    size = np.minimum(np.abs(loo.z), 3.5)
    candidates = [
        (column.name, _basis(x, len(column.levels)), x)
        for column, x in zip(schema.columns, data.X.T, strict=True)
        if len(column.levels) <= MOST_NOISE_LEVELS
        and not column.is_constant
        and column.name != posterior.model.family.column
    ]
    predicted = data.y - loo.residual
    # With little signal, leaving a high value out lowers its prediction, which mimics a pattern.
    if predicted.var() > loo.residual.var():
        candidates.append(("", _basis(predicted, 0), predicted))
    tests = [(*_size_test(size, basis, x), name) for name, basis, x in candidates]
    found = sorted(
        test for test in tests if test[0] < FALSE_ALARMS / len(tests) and test[1] > _LEAST_SD_RATIO
    )
    if found:
        names = [name for _, _, name in found if name]
        new = [name for name in names if name not in (noise.varies_with or ())][:3]
        where = f"along {', '.join(map(repr, names))}" if names else "with the predicted value"
        varying = f"Use noise=bg.Noise(varies_with={new!r}), or transform" if new else "Transform"
        yield Finding(
            "uneven_noise",
            "warning",
            f"The size of the residuals changes {where}, so intervals are too wide in some places "
            "and too narrow in others.",
            f"{varying} the response: bg.Normal('log') suits noise that grows with it.",
        )


def _basis(x: Array, levels: int) -> Array:
    if levels:
        return np.equal.outer(x, np.arange(levels)).astype(float)
    return np.vander(2 * stats.rankdata(x) / (len(x) + 1) - 1, 4).astype(float)


def _in_order(x: Array) -> Indices:
    """Sort by x, with ties shuffled: a table's own order often follows the response."""
    return np.lexsort([np.random.default_rng(0).random(len(x)), x])


def _size_test(size: Array, basis: Array, x: Array) -> tuple[float, float]:
    """Return an F test's p-value, and about how many times larger the largest sd is."""
    coefficients, _, rank, _ = np.linalg.lstsq(basis, size)
    fitted, spare = basis @ coefficients, len(size) - rank
    left = (size - fitted)[_in_order(x)]
    if rank < 2 or spare < 5 or not left.any():
        return 1.0, 1.0
    # Neighbours predict each other, so their residuals are alike in size under any model.
    inflation = 1 + 2 * max(0.0, float(left[1:] @ left[:-1] / (left @ left)))
    f = len(size) * fitted.var() / (rank - 1) / (left @ left / spare * inflation)
    low, high = np.quantile(fitted, [0.02, 0.98])
    return float(stats.f.sf(f, rank - 1, spare)), high / max(low, 1e-9)


def calibration(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Count how many observations their 50%, 80% and 95% leave-one-out intervals hold."""
    n, probabilities = len(loo.pit), (0.5, 0.8, 0.95)
    tests = []
    for probability in probabilities:
        held = int(np.sum(np.abs(loo.pit - 0.5) < probability / 2))
        if abs(held / n - probability) > _LEAST_COVERAGE_ERROR:
            tests.append((stats.binomtest(held, n, probability).pvalue, probability, held / n))
    level = posterior.model.noise_parameter
    if tests and min(tests)[0] < FALSE_ALARMS / len(probabilities):
        _, probability, share = min(tests)
        yield Finding(
            "miscalibrated",
            "warning",
            f"{probability:.0%} leave-one-out intervals hold {share:.0%} of the observations, "
            f"so they are too {'wide' if share > probability else 'narrow'}.",
            "The errors may not be normal: deal with any outliers or uneven noise, or transform a "
            "skewed response. If you report another level, see fit.plot_calibration()."
            if level and level.is_free
            else "Leave the noise free."
            if level
            else "The family may not suit the data: see fit.plot_calibration().",
        )


def structure(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Look for residuals that agree with their neighbours', along each column and in space.

    Under the right model neighbouring leave-one-out residuals are, if anything, opposed.
    """
    schema, X = posterior.model.schema, posterior.data.X
    score = np.clip(loo.z - loo.z.mean(), -3, 3)
    tests = []
    numeric = [
        place for place in posterior.model.function_places if not schema.columns[place].levels
    ]
    for place in numeric:
        ordered = score[_in_order(X[:, place])]
        for reach in (1, 6):
            products = np.concatenate(
                [ordered[lag:] * ordered[:-lag] for lag in range(1, reach + 1)]
            )
            tests.append((products.mean(), len(products), f"along {schema.names[place]!r}"))
    if len(numeric) > 1:
        spans = [schema.columns[place].span or 1 for place in numeric]
        if len(products := _nearest_products(X[:, numeric] / spans, score)):
            tests.append((products.mean(), len(products), "at nearby points"))
    variance = max(np.mean(score**2), 1e-300)
    found = [
        (product / variance * count**0.5, product / variance, where)
        for product, count, where in tests
    ]
    strength, correlation, where = max(found, default=(0.0, 0.0, ""))
    if correlation > _LEAST_CORRELATION and ndtr(-strength) < FALSE_ALARMS / len(tests):
        yield Finding(
            "residual_structure",
            "warning",
            f"The residuals {where} are correlated ({correlation:.2f}), so there is a pattern that "
            "the model cannot express.",
            "Add a term: one with a shorter lengthscale, a periodic one, or a missing column.",
        )


def _nearest_products(points: Array, score: Array) -> Array:
    """Multiply the scores of each pair of nearest neighbours, with coinciding points pooled."""
    examples, site = distinct_rows(points)
    if len(examples) < 2:
        return np.empty(0)
    pooled = np.bincount(site, score) / np.sqrt(np.bincount(site))
    nearest = KDTree(points[examples]).query(points[examples], k=2)[1]
    return np.asarray(pooled[np.unique(np.sort(nearest, axis=1), axis=0)].prod(axis=1))
