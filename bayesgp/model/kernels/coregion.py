"""Several outputs that share a function, each on its own scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import Any, Self

import numpy as np

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.model.kernels.base import Elementary, Implied, Kernel, Pullback
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Prior, Setting, between

MOST_OUTPUTS = 12
"""There is a correlation for each pair of them."""

CORRELATION = Prior("Uniform", lower=-1, upper=1)
_SCALE_DOUBT = 10.0
"""A scale's prior reaches this factor either side of what the outputs' own sds suggest."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Coregion(Elementary):
    """Several outputs in long form, told apart by one column: k = scale · scale′ · correlation.

    Times a kernel, it gives each label a curve, and lets each curve inform the others. Unless the
    `GP` is given a mean or a noise, each label also has a level and a noise of its own.

    Parameters
    ----------
    scale
        Each label's size as a multiple of the amplitude, in the labels' sorted order. By default it
        is 1 for the label that varies most, and learnt for the others.
    correlations
        A number for every pair of labels or a matrix, or for two labels a prior within [−1, 1].
    partial
        For more than two labels, this is what is sampled: for each pair, its correlation given the
        labels before the first of the two. Any values within [−1, 1] make a valid matrix.
    """

    scale: Setting | Sequence[Setting] = None
    correlations: Any = None
    partial: Setting | Sequence[Setting] = None

    shape = ("scale", "partial")
    signed = ("partial",)
    roles = Elementary.roles | {
        "scale": (Role.SHAPE, "size of this output's curve, as a multiple of the amplitude"),
        "partial": (Role.CORRELATION, "how two outputs move together, given any named after |"),
    }
    one_column = True
    takes_labels = True
    smoothness = 0
    formula = "scale · scale′ · correlation"
    meaning = "a scale for, and correlations between, the levels of"

    def __post_init__(self) -> None:
        for name in ("scale", "correlations", "partial"):
            if isinstance(given := getattr(self, name), list | tuple | np.ndarray):
                object.__setattr__(self, name, tuple(np.array(given, object).flat))
        super().__post_init__()
        if self.correlations is not None and self.partial is not None:
            raise InputError("Give Coregion either correlations or partial, not both.")
        for setting in (*self.settings("correlations"), *self.settings("partial")):
            if setting is not None and not _is_correlation(setting):
                raise InputError(
                    "Coregion's correlations must be numbers within [−1, 1], or priors with a "
                    f"lower and an upper limit there, not {setting!r}."
                )

    def per_column(self, parameter: str) -> bool:
        return parameter in self.shape

    def with_data(self, columns: Sequence[Column], points: Array, z: Array) -> Self:
        count, codes = _count(columns[0]), points[:, 0].astype(int)
        if self.scale is not None:
            return self
        sds = np.array([z[codes == code].std() if code in codes else 0 for code in range(count)])
        # An output that does not vary says nothing about its scale.
        ratios = np.where(sds > 1e-12 * sds.max(), sds, sds.max() or 1) / (sds.max() or 1)
        return replace(self, scale=_scales(ratios))

    def with_defaults(self, columns: Sequence[Column]) -> Self:
        count = _count(columns[0])
        pairs, scale = count * (count - 1) // 2, self.scale or _scales(np.ones(count))
        partial = CORRELATION if self.partial is None else self.partial
        if self.correlations is not None:
            partial = _as_partial(self.correlations, count)
        filled: dict[str, Any] = {
            "scale": _each(scale, count, "scales"),
            "partial": _each(partial, pairs, "partials"),
        }
        return replace(self, correlations=None, **filled)

    def reported_as(self, parameter: str) -> str:
        if parameter != "partial":
            return parameter
        return "correlation" if len(self.settings("partial")) == 1 else "partial_correlation"

    def elements(self, parameter: str, columns: Sequence[Column]) -> tuple[str, ...]:
        labels = columns[0].levels
        if parameter == "scale":
            return labels
        given = [f" | {', '.join(labels[:first])}" * (first > 0) for first in range(len(labels))]
        return tuple(f"{labels[i]}, {labels[j]}{given[i]}" for i, j in _pairs(len(labels)))

    def implied(self, columns: Sequence[Column]) -> list[Implied]:
        labels = columns[0].levels
        if (count := len(labels)) == 2:
            return []
        names = tuple(f"{labels[i]}, {labels[j]}" for i, j in _pairs(count))
        return [Implied("correlation", "how two outputs move together", names, self._correlations)]

    def _correlations(self, values: Array) -> Array:
        count = len(self.settings("scale"))
        root = _root(values[..., count:], count)
        return np.asarray((root @ root.mT)[..., *np.triu_indices(count, 1)])

    def only_rescales(self, parameter: str) -> bool:
        return False

    @staticmethod
    def separation(a: Array, b: Array, columns: Sequence[Column]) -> Array:
        return np.asarray(
            _codes(a, columns[0]) * len(columns[0].levels) + _codes(b, columns[0]), float
        )

    def correlation(self, separation: Array, values: Array) -> tuple[Array, Pullback]:
        count, pairs = len(self.settings("scale")), separation[0].astype(np.intp)
        scales, partials = values[:count], np.clip(values[count:], -1, 1)
        root = _root(partials, count)
        loadings = scales[:, None] * root

        def pullback(weights: Array) -> Array:
            totals = np.bincount(pairs, weights, count**2).reshape(count, count)
            by_loadings = (totals + totals.T) @ loadings
            by_partials = []
            for partial, (i, j) in zip(partials, _pairs(count), strict=True):
                # It sets one entry of its row, and shrinks those after it.
                later = by_loadings[j, i + 1 :] @ root[j, i + 1 :] / max(1 - partial**2, 1e-16)
                by_partials.append(
                    by_loadings[j, i] * np.linalg.norm(root[j, i:]) - partial * later
                )
            by_scales = np.vecdot(by_loadings, root)
            return np.append(by_scales, by_partials * scales[np.triu_indices(count, 1)[1]])

        return (loadings @ loadings.T).take(pairs), pullback

    def has_basis(self, columns: Sequence[Column]) -> bool:
        return True

    def basis_sds(self, columns: Sequence[Column], values: Array, visible: float) -> Array:
        return np.ones(len(columns[0].levels))

    def basis(
        self, a: Array, columns: Sequence[Column], values: Array, along: tuple[int, ...], count: int
    ) -> Array:
        loadings = values[:count, None] * _root(values[count:], count)
        return np.asarray(loadings[_codes(a[0], columns[0])])

    def coordinates(self, a: Array, columns: Sequence[Column], values: Array) -> Array:
        count = len(columns[0].levels)
        root = _root(values[count:], count)
        # An output that mirrors another is as informative as one that follows it.
        root[root[:, 0] < 0] *= -1
        return np.asarray(root[_codes(a[0], columns[0])].T)


def output_columns(kernel: Kernel) -> tuple[str, ...]:
    """Return the columns whose labels are different outputs."""
    leaves = (leaf for leaf in kernel.leaves() if isinstance(leaf, Coregion))
    return tuple(dict.fromkeys(name for leaf in leaves for name in leaf.columns or ()))


def _count(column: Column) -> int:
    if not 2 <= len(column.levels) <= MOST_OUTPUTS:
        found = f"has {len(column.levels)}" if column.levels else "is also used as a number"
        raise InputError(
            f"Coregion needs a column with 2 to {MOST_OUTPUTS} labels, but {column.name!r} {found}."
            " For many labels that are alike, use bg.Group."
        )
    return len(column.levels)


def _codes(values: Array, column: Column) -> Indices:
    if values.size and values.max() >= len(column.levels):
        raise InputError(
            f"Coregion has no scale for a new label of {column.name!r}. Use one of "
            f"{list(column.levels)}."
        )
    return values.astype(np.intp)


def _pairs(count: int) -> list[tuple[int, int]]:
    return list(combinations(range(count), 2))


def _scales(ratios: Array) -> tuple[Prior | float, ...]:
    """Hold the largest at one, so that the amplitude is that output's size."""
    priors = [between(ratio / _SCALE_DOUBT, ratio * _SCALE_DOUBT) for ratio in ratios]
    return tuple(1.0 if label == ratios.argmax() else p for label, p in enumerate(priors))


def _each(setting: Any, count: int, what: str) -> tuple[Any, ...]:
    settings = setting if isinstance(setting, tuple) else (setting,) * count
    if len(settings) != count or None in settings:
        raise InputError(f"This Coregion needs {count} {what}, or one for all. Got {setting!r}.")
    return settings


def _is_correlation(setting: Any) -> bool:
    if not isinstance(setting, Prior):
        return isinstance(setting, Real) and -1 <= float(setting) <= 1
    limits = dict(setting.keywords)
    is_bounded = limits.get("lower", -np.inf) >= -1 and limits.get("upper", np.inf) <= 1
    return is_bounded or setting.distribution == "Beta"


def _root(partials: Array, count: int) -> Array:
    """Return the Cholesky factor of the correlation matrix, for (..., pairs) partial ones."""
    shares = np.zeros((*partials.shape[:-1], count, count)) + np.eye(count)
    earlier, later = np.triu_indices(count, 1)
    shares[..., later, earlier] = np.clip(partials, -1, 1)
    shares[..., 1:] *= np.sqrt(np.cumprod(1 - shares**2, axis=-1))[..., :-1]
    return shares


def _as_partial(given: Any, count: int) -> Any:
    """Restate a number for every pair, or a flattened matrix, as partial correlations."""
    if count == 2 and not isinstance(given, tuple):
        return given
    if any(isinstance(each, Prior) for each in np.atleast_1d(given)):
        raise InputError("With more than two labels, give Coregion's prior as partial=.")
    try:
        matrix = (
            np.where(np.eye(count), 1.0, given) if np.ndim(given) == 0 else np.array(given, float)
        )
        matrix = matrix.reshape(count, count)
        if not np.allclose(matrix, matrix.T) or not np.allclose(matrix.diagonal(), 1):
            raise ValueError
        root = np.linalg.cholesky(matrix)
    except ValueError as error:
        raise InputError(
            f"Coregion's correlations must make a positive definite {count} × {count} matrix with "
            "ones on its diagonal."
        ) from error
    return tuple(float(root[j, i] / np.linalg.norm(root[j, i:])) for i, j in _pairs(count))
