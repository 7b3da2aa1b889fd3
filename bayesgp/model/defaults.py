"""Default priors. Each is log-normal and scales with the data, so units do not matter.

docs/model.md gives the reason for each range.
"""

import math
from collections.abc import Sequence

from bayesgp.data.columns import LARGEST, Column
from bayesgp.errors import InputError
from bayesgp.model.priors import Prior, between

MEAN_WIDTH = 10.0
"""The prior sd of a mean coefficient, in response sds (per column sd, for a slope)."""

PERIODIC_LENGTHSCALE = between(0.25, 4)
RATIONAL_QUADRATIC_ALPHA = between(0.1, 10)
NOISE_STEP = Prior("Normal", mu=0, sigma=2)
"""The change in log β from one spline coefficient to the next."""


def response_scale(response: Column, *, centred: bool) -> float:
    """Return y's sd, or its root mean square for a model with no intercept."""
    scale = response.sd if centred else math.hypot(response.mean, response.sd)
    if scale == 0 or (centred and response.is_constant):
        raise InputError(
            f"The response {response.name!r} is constant ({response.mean:g} in every row, or only "
            "one row), so default priors have nothing to scale by. Give data that vary, or use "
            'mean="zero" and set the amplitude and the noise yourself.'
        )
    if scale < 1 / LARGEST:
        raise InputError(
            f"The response {response.name!r} is too small to square. Use a smaller unit."
        )
    return scale


def amplitude(scale: float) -> Prior:
    """Allow a term far smaller than the response, or a smooth one far larger."""
    return between(scale / 20, 10 * scale)


def noise_precision(scale: float) -> Prior:
    """Put the noise sd between 1% of the response's scale and three times it."""
    return between((3 * scale) ** -2, (scale / 100) ** -2)


def lengthscale(columns: Sequence[Column], dimensions: int) -> Prior:
    """Reach from the spacing of the points to far beyond their range.

    `columns` share this lengthscale, in a kernel on `dimensions` columns in all. The short end
    follows the width that the points fill, so no stray value or distant cluster moves it.
    """
    widest = varying(max(columns, key=lambda column: column.span), "lengthscale")
    fullest = max(columns, key=width)
    filled = width(fullest)
    spacing = fullest.gap / filled if dimensions == 1 else fullest.distinct ** (-1 / dimensions)
    shortest = math.sqrt(dimensions) * min(spacing, 1 / 20)
    return between(shortest * filled, 5 * dimensions * widest.span)


def period(column: Column) -> Prior:
    """Reach from two points a cycle to two cycles in all."""
    varying(column, "period")
    return between(min(2 * column.gap, width(column) / 10), column.span / 2)


def memory(column: Column) -> Prior:
    """Let a trend's slope last from one step to the whole span."""
    return between(min(column.gap, column.span / 10), 1.5 * column.span)


def width(column: Column) -> float:
    """Return the width that a column's values fill, or their range if that was not recorded."""
    return column.filled or column.span


def varying(column: Column, purpose: str) -> Column:
    """Return `column`, unless it is constant and so gives no scale for `purpose`."""
    if column.is_constant:
        raise InputError(
            f"Column {column.name!r} is constant, so it gives no scale for a {purpose}. "
            "Leave the column out of the model, or give data in which it varies."
        )
    return column
