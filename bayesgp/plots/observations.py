"""The data, as they are drawn under a curve: per unit of exposure, with limits and error bars."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.data.columns import Column
from bayesgp.inference.fingerprint import Form
from bayesgp.plots.canvas import INK, observed_label, shown_rows
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.quantity import Quantity


@dataclass(frozen=True)
class Observations:
    """Some rows' responses on the scale of `predict`.

    `side` is −1 or 1 where the value is only a limit. `ends` (2, rows) are one known sd either way.
    """

    y: Array
    side: Array
    ends: Array | None


def has_observations(quantity: Quantity) -> bool:
    """Say whether there are data on a quantity's own scale."""
    return quantity.is_on_data_scale and quantity.posterior.form is not Form.LATENT


def observations(posterior: Posterior, rows: Indices) -> Observations:
    """Return the responses in some training rows."""
    model, X = posterior.model, posterior.data.X[rows]
    family, given = model.family, model.given(np.median(posterior.thetas, axis=0), X=X)
    y = np.asarray(posterior.shown_responses)[rows] / family.size(given)
    censored = family.column and family.has_noise
    side = np.asarray(given.column) if censored else np.zeros(len(y))
    if model.known_place is None:
        return Observations(y, side, None)
    # Like all noise, known errors are on the scale of f.
    steps = np.outer([-1, 1], X[:, model.known_place])
    return Observations(y, side, family.link.inverse(family.link.forward(y, given) + steps, given))


def codes(posterior: Posterior, name: str) -> Array:
    """Return one column of the training inputs."""
    return posterior.data.X[:, posterior.model.schema.index(name)]


def draw_along(
    axes: Axes,
    posterior: Posterior,
    column: Column,
    ends: tuple[float, float],
    own: Mask | bool = True,
    colour: str = INK,
) -> None:
    """Draw those of the rows `own` that lie between the `ends` of a column."""
    x = codes(posterior, column.name)
    draw(axes, posterior, x, own & (ends[0] <= x) & (x <= ends[1]), colour)


def draw(axes: Axes, posterior: Posterior, x: Array, wanted: Mask, colour: str = INK) -> None:
    """Draw the `wanted` rows, or a sample of them. `x` has a position for every training row."""
    if not (count := int(wanted.sum())):
        return
    rows = np.flatnonzero(wanted)[shown_rows(count)]
    x, seen = x[rows], observations(posterior, rows)
    # Groups that are told apart by colour get marks of one size.
    size = np.clip(60 / (len(rows) if colour == INK else len(wanted)) ** 0.5, 1.5, 5)
    size *= 1 if colour == INK else 1.3
    if seen.ends is not None:
        lengths = np.abs(seen.ends - seen.y)
        bars: dict[str, Any] = {"fmt": "none", "elinewidth": size / 7, "alpha": 0.5}
        axes.errorbar(x, seen.y, lengths, ecolor=colour, label="known error, ± 1 sd", **bars)
    marks = (
        (0, ".", observed_label(count) + ", less the offset" * (posterior.offsets is not None)),
        (-1, "v", "below this limit"),
        (1, "^", "above this limit"),
    )
    for side, marker, label in marks:
        if (own := seen.side == side).any():
            style: dict[str, Any] = {
                "markersize": size,
                "markerfacecolor": "none" if side else None,
            }
            axes.plot(x[own], seen.y[own], marker, color=colour, label=label, **style)
