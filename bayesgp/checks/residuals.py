"""Findings about the leave-one-out residuals.

A fault is reported if chance does not explain it. It is a warning only if it is also large enough
to change the answer, since enough real data show a fault in any model.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from bayesgp.arrays import Array, Indices
from bayesgp.checks import remedies
from bayesgp.checks.afresh import inputs_at
from bayesgp.checks.findings import Finding, severity
from bayesgp.checks.parameters import imitates_noise
from bayesgp.checks.remedies import as_code
from bayesgp.checks.scores import LeaveOneOut
from bayesgp.model.families import Binomial, Marginals, Poisson
from bayesgp.model.kernels import Matern32
from bayesgp.model.noise import MOST_NOISE_LEVELS
from bayesgp.posterior.draws import Posterior
from bayesgp.solvers.replicates import distinct_rows

FALSE_ALARMS = 0.012
"""The chance that one check fires on a model that is right."""

FEWEST_ROWS = 12

# Below these sizes a fault is not mentioned.
_LEAST_SD_RATIO = 1.4
_LEAST_COVERAGE_ERROR = 0.025
_LEAST_CORRELATION = 0.1

# From these on it is a warning.
_WIDTH_THAT_MATTERS = 1.2
"""The factor by which intervals are wrong. Narrower by this, a 95% interval holds 90%."""
_EXCESS_THAT_MATTERS = 1.5
_COVERAGE_THAT_MATTERS = 0.9
_LOSS_THAT_MATTERS = 0.1
"""In log density for each observation."""
_CORRELATION_THAT_MATTERS = 0.25

_NEGLIGIBLE_ERROR, _NEGLIGIBLE_INTERPOLATION = 0.01, 0.05
"""As shares of the response's sd. Without noise, the few points at an edge make most of it."""
_FEW_ROWS = 200
_MOSTLY_NOISE = 0.1
"""The least share of the errors' variance for which a remedy for the noise could help."""


def is_nearly_exact(posterior: Posterior, loo: LeaveOneOut) -> bool:
    """Say whether the errors are so small beside y's spread that their pattern hardly matters."""
    share = _NEGLIGIBLE_INTERPOLATION if interpolates(posterior) else _NEGLIGIBLE_ERROR
    return bool(_rms(loo.residual) < share * posterior.data.y.std())


def interpolates(posterior: Posterior) -> bool:
    """Say whether errors come from the gaps between points, not from noise, as in an emulator."""
    if posterior.model.noise is None:
        return False
    if "interpolates" not in posterior.memo:
        # On few rows the noise is so uncertain that a few draws would make this a matter of luck.
        shares, count = [], 5 if len(posterior.data.y) > _FEW_ROWS else 41
        for conditioned in map(posterior.given_y, posterior.thinned(count)):
            shares.append(1 - conditioned.cavities()[1] / conditioned.leave_one_out()[1])
        posterior.memo["interpolates"] = np.median(shares) < _MOSTLY_NOISE
    return bool(posterior.memo["interpolates"])


def _is_noisy(posterior: Posterior, loo: LeaveOneOut) -> bool:
    return not (is_nearly_exact(posterior, loo) or interpolates(posterior))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def reliability(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Say if the other checks were skipped, or rest on unreliable leave-one-out estimates."""
    if len(loo.z) < FEWEST_ROWS:
        yield Finding(
            "too_few_rows",
            "note",
            f"With fewer than {FEWEST_ROWS} rows, most checks of the residuals were not made.",
            "The priors matter more than usual, so look at fit.plot_prior_posterior().",
        )
    if (count := np.sum(loo.scores.pareto_k > 1)) > max(1, 0.05 * len(loo.z)):
        yield Finding(
            "loo_unreliable",
            "note",
            f"{count} observations are so influential that their leave-one-out checks are rough.",
            "fit.loo() fits again without each of them, for a score that can be trusted.",
        )


def outliers(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Report observations further from their predictions than the largest of n should be."""
    size = np.abs(loo.z)
    is_far = size > -ndtri(FALSE_ALARMS / (2 * len(size)))
    if not (count := int(is_far.sum())):
        return
    listed = ", ".join(_row_in_words(posterior, row) for row in np.argsort(-size)[: min(count, 5)])
    widening = _rms(size) / _rms(size[~is_far]) if count < len(size) else np.inf
    found = "One observation is" if count == 1 else f"{count} observations are"
    effect = (
        f"The other rows' errors alone would ask for intervals {1 - 1 / widening:.0%} narrower."
    )
    is_noisy, mended = _is_noisy(posterior, loo), remedies.with_wider_tails(posterior.model)
    yield Finding(
        "outliers",
        severity(is_noisy and widening > _WIDTH_THAT_MATTERS),
        f"{found} far from what the others predict, counting rows from 0: {listed}"
        f"{', …' * (count > 5)}. {effect if is_noisy else 'The function changes quickly there.'}",
        f"Check them for errors. If they are real, {_wider_tails(posterior)}"
        if is_noisy
        else "Trust predictions near them less, or add points there.",
        as_code(mended) if is_noisy else "",
    )


def _row_in_words(posterior: Posterior, row: int) -> str:
    data, schema = posterior.data.subset(np.array([row])), posterior.model.schema
    cells = {name: values.iloc[0] for name, values in inputs_at(posterior, np.array([row])).items()}
    cells[schema.response.name] = data.y[0]
    return f"row {data.rows[0]} ({', '.join(f'{k} = {_briefly(v)}' for k, v in cells.items())})"


def _briefly(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _wider_tails(posterior: Posterior) -> str:
    """Say how this family's model can allow for values further out."""
    if remedies.with_wider_tails(posterior.model):
        return "use a family with wider tails:"
    if posterior.model.family.is_discrete:
        return "add the column that explains them, or a Group term with a label for each row."
    return "transform the response, or let the noise vary."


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
    is_soaked_up = ratio > 2 and imitates_noise(posterior)
    if shown or is_soaked_up:
        yield Finding(
            "overdispersion",
            severity(is_soaked_up or squares.mean() > _WIDTH_THAT_MATTERS**2),
            f"The counts vary about {max(ratio, squares.mean()):.1f} times as much as "
            f"{type(model.family).__name__} allows, so "
            f"{'intervals are too narrow' if shown else 'the curve follows their scatter'}.",
            f"To allow for that, {_wider_tails(posterior)}",
            as_code(remedies.with_wider_tails(model)),
        )


@dataclass(frozen=True, order=True)
class SizeChange:
    """How the residuals' size changes along the column `name`, or with no name, the prediction.

    `ratio` is about the largest sd over the smallest. `loss` is the log density that an
    observation loses because the model takes them to be equal.
    """

    p_value: float
    ratio: float
    loss: float
    name: str


def size_changes(posterior: Posterior, loo: LeaveOneOut) -> list[SizeChange]:
    """Regress the residuals' size on each column and on the prediction. Return the clear cases."""
    schema, data = posterior.model.schema, posterior.data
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
    tests = [SizeChange(*_size_test(size, basis, x), name) for name, basis, x in candidates]
    least = FALSE_ALARMS / max(len(tests), 1)
    return sorted(test for test in tests if test.p_value < least and test.ratio > _LEAST_SD_RATIO)


def uneven_noise(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Report residuals whose size changes along a column, or with the predicted value."""
    model = posterior.model
    if model.noise is None or not (found := size_changes(posterior, loo)):
        return
    names = [change.name for change in found if change.name]
    new = [name for name in names if name not in (model.noise.varies_with or ())][:2]
    where = f"along {', '.join(map(repr, names))}" if names else "with the predicted value"
    worst = max(found, key=lambda change: change.loss)
    advice, mended = "Transform the response, as bg.Normal('boxcox') does.", None
    if not (is_noisy := _is_noisy(posterior, loo)):
        advice = "Add points where the errors are largest, or try warp=True on the kernel."
    elif new:
        advice = f"Let the noise sd vary, with bg.Noise(varies_with={new!r}):"
        mended = remedies.with_changing_noise(model, new)
    yield Finding(
        "uneven_noise",
        severity(is_noisy and worst.loss > _LOSS_THAT_MATTERS),
        f"The size of the errors changes about {worst.ratio:.1f}-fold {where}, so intervals are "
        "too wide in some places and too narrow in others.",
        advice,
        as_code(mended),
    )


def _basis(x: Array, levels: int) -> Array:
    if levels:
        return np.equal.outer(x, np.arange(levels)).astype(float)
    return np.vander(2 * stats.rankdata(x) / (len(x) + 1) - 1, 4).astype(float)


def _in_order(x: Array) -> Indices:
    """Sort by x, with ties shuffled: a table's own order often follows the response."""
    return np.lexsort([np.random.default_rng(0).random(len(x)), x])


def _size_test(size: Array, basis: Array, x: Array) -> tuple[float, float, float]:
    """Return an F test's p-value, and the `ratio` and `loss` of a `SizeChange`."""
    coefficients, _, rank, _ = np.linalg.lstsq(basis, size)
    fitted, spare = basis @ coefficients, len(size) - rank
    left = (size - fitted)[_in_order(x)]
    if rank < 2 or spare < 5 or not left.any():
        return 1.0, 1.0, 0.0
    # Neighbours predict each other, so their residuals are alike in size under any model.
    inflation = 1 + 2 * max(0.0, float(left[1:] @ left[:-1] / (left @ left)))
    f = len(size) * fitted.var() / (rank - 1) / (left @ left / spare * inflation)
    sds = np.maximum(fitted, size.mean() / 5)
    low, high = np.quantile(sds, [0.02, 0.98])
    loss = np.log(_rms(sds)) - np.log(sds).mean() - (rank - 1) / (2 * len(size))
    return float(stats.f.sf(f, rank - 1, spare)), high / low, float(loss)


def calibration(posterior: Posterior, loo: LeaveOneOut) -> Iterator[Finding]:
    """Count how many observations their 50%, 80% and 95% leave-one-out intervals hold."""
    n, model = len(loo.pit), posterior.model
    shares = {level: np.mean(np.abs(loo.pit - 0.5) < level / 2) for level in (0.5, 0.8, 0.95)}
    tests = [
        (stats.binomtest(round(share * n), n, level).pvalue, level)
        for level, share in shares.items()
        if abs(share - level) > _LEAST_COVERAGE_ERROR
    ]
    if not tests or min(tests)[0] >= FALSE_ALARMS / len(shares):
        return
    is_narrow = shares[0.95] < _COVERAGE_THAT_MATTERS
    is_wide = _rms(loo.z) < 1 / _EXCESS_THAT_MATTERS and not interpolates(posterior)
    level = 0.95 if is_narrow else min(tests)[1]
    freed = remedies.with_free_noise(model)
    advice, code = "The errors are not shaped as the family says: see fit.plot_calibration().", ""
    if freed != model.written:
        advice, code = "Leave the noise sd to the data:", as_code(freed)
    elif interpolates(posterior) and not is_narrow:
        advice = "Nothing is needed. Between points without noise, intervals are often cautious."
    yield Finding(
        "miscalibrated",
        severity((is_narrow or is_wide) and not is_nearly_exact(posterior, loo)),
        f"{level:.0%} leave-one-out intervals hold {shares[level]:.0%} of the observations, "
        f"so they are too {'wide' if shares[level] > level else 'narrow'}.",
        advice,
        code,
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
            tests.append((products.mean(), len(products), [schema.names[place]]))
    if len(numeric) > 1:
        spans = [schema.columns[place].span or 1 for place in numeric]
        if len(products := _nearest_products(X[:, numeric] / spans, score)):
            tests.append((products.mean(), len(products), [schema.names[p] for p in numeric]))
    variance = max(np.mean(score**2), 1e-300)
    found = [
        (product / variance * count**0.5, product / variance, names)
        for product, count, names in tests
    ]
    strength, correlation, names = max(found, default=(0.0, 0.0, []))
    if correlation > _LEAST_CORRELATION and ndtr(-strength) < FALSE_ALARMS / len(tests):
        where = f"along {names[0]!r}" if len(names) == 1 else "at nearby points"
        yield Finding(
            "residual_structure",
            severity(
                correlation > _CORRELATION_THAT_MATTERS and not is_nearly_exact(posterior, loo)
            ),
            f"The residuals {where} are correlated ({correlation:.2f}), so there is a pattern that "
            "the model cannot express.",
            "Add a missing column, or a term that is free to follow the pattern:",
            as_code(remedies.with_term(posterior.model.written, Matern32(names))),
        )


def _nearest_products(points: Array, score: Array) -> Array:
    """Multiply the scores of each pair of nearest neighbours, with coinciding points pooled."""
    examples, site = distinct_rows(points)
    if len(examples) < 2:
        return np.empty(0)
    pooled = np.bincount(site, score) / np.sqrt(np.bincount(site))
    nearest = KDTree(points[examples]).query(points[examples], k=2)[1]
    return np.asarray(pooled[np.unique(np.sort(nearest, axis=1), axis=0)].prod(axis=1))
