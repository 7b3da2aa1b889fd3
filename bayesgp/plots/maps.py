"""The function over two columns."""

from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesgp.arrays import Array, Indices
from bayesgp.data.columns import Column
from bayesgp.errors import InputError
from bayesgp.plots import grids
from bayesgp.plots.canvas import INK, name_axis, observed_label, panels, shown_rows, text
from bayesgp.plots.cases import Cases
from bayesgp.plots.covariates import Covariates
from bayesgp.plots.design import Map, has_outputs
from bayesgp.plots.estimates import Estimate
from bayesgp.plots.observations import codes, has_observations, observations
from bayesgp.prediction.quantity import Quantity

_CELLS = 32
"""The side of a square grid. An oblong one has about as many cells."""
_PLACE_CELLS = 40
_WIDE = 0.7
"""Maps whose height is less than this share of their width go one above the other."""


class Surface:
    """A quantity on a grid over two columns. `remarks` say what becomes of the other inputs.

    Over places, covariates that change from place to place are interpolated, from the training
    data or from the frame `known`. All else is held still.
    """

    def __init__(self, quantity: Quantity, design: Map, cases: Cases, known: Any = None) -> None:
        posterior, self.quantity, self.design = quantity.posterior, quantity, design
        self._columns = design.across, design.up
        places = np.array([codes(posterior, column.name) for column in self._columns])
        self.aspect = self._aspect(places)
        self.shape = self.aspect * np.ptp(places[1]) / np.ptp(places[0]) if self.aspect else 1.0
        """The map's height as a share of its width."""

        cells = _PLACE_CELLS if design.unit else _CELLS
        counts = (np.clip(self.shape, 0.1, 10) ** np.array([-0.5, 0.5]) * cells).astype(int)
        sides = [np.linspace(x.min(), x.max(), n) for x, n in zip(places, counts, strict=True)]
        self._grid = np.array(np.meshgrid(*sides))
        frame, self.remarks = self._inputs(self._grid.reshape(2, -1), cases, known)
        # A map of one output, or of a group that the user named, shows only its own observations.
        labels = [column.name for column in grids.columns_of(quantity) if column.levels]
        own = [name for name in labels if name in cases.at or has_outputs(quantity)]
        belongs = cases.matching({name: frame[name].iloc[0] for name in own})
        rows = np.flatnonzero(belongs | ~belongs.any())
        self.count, self._rows = len(rows), rows[shown_rows(len(rows))]
        self._sites = places[:, self._rows]
        self.prediction = quantity.predict(frame, grids.DRAWS)
        self.far |= self.prediction.extrapolation

    def _aspect(self, places: Array) -> float | None:
        """Return how much longer a unit is up the page than across it, if that is known."""
        if self.design.unit == "degrees":
            return float(1 / np.cos(np.radians((places[1].min() + places[1].max()) / 2)))
        return 1.0 if self.design.unit else None

    def _inputs(self, cells: Array, cases: Cases, known: Any) -> tuple[pd.DataFrame, list[str]]:
        varied = {c.name: x for c, x in zip(self._columns, cells, strict=True)}
        others = [name for name in self.quantity.columns if name not in varied]
        following: dict[str, Array] = {}
        self.far = np.zeros(cells.shape[1], bool)
        if self.design.unit or known is not None:
            outputs = [c.name for c in grids.columns_of(self.quantity) if c.levels]
            fixed = [*cases.at, *outputs * has_outputs(self.quantity)]
            wanted = [name for name in others if name not in fixed]
            source = Covariates(self.quantity.posterior, list(varied), wanted, known)
            spans = np.array([column.span for column in self._columns])
            stretch = np.array([1, self.aspect]) if self.aspect else 1 / spans
            following, self.far = source.at(cells, stretch)
        case = cases.typical({}, [*varied, *following])
        remarks = []
        still = [name for name in others if name in case]
        self.held = cases.plain_words(case, still)
        if still:
            remarks.append(f"At {cases.words(case, still, 80)}")
        if following:
            origin = "between the observations" if known is None else "from the values given"
            remarks.append(f"With {', '.join(map(text, following))} interpolated {origin}")
        self.interpolated = list(following)
        frame = cases.inputs(varied, case)
        schema = self.quantity.posterior.model.schema
        for name, values in following.items():
            frame[name] = schema.columns[schema.index(name)].decode(values)
        return frame, remarks

    @property
    def sampled(self) -> Indices:
        """The cells that are nearest to an observation."""
        sides = self._grid[0, 0], self._grid[1, :, 0]
        across, up = (
            np.abs(side[:, None] - sites).argmin(axis=0)
            for side, sites in zip(sides, self._sites, strict=True)
        )
        return np.unique(np.ravel_multi_index((up, across), self._grid[0].shape))

    def draw(
        self, panel: Axes, values: Array, colours: str, label: str, side: str, levels: Any = None
    ) -> ContourSet:
        """Fill contours, with a colour bar on one `side`, and mark the data and extrapolation."""
        far, (x, y) = self.far, self._grid
        # An empty corner's extremes would squeeze everything among the data into two shades.
        trusted = values if far.all() else values[~far]
        extend: Literal["both", "neither"] = "both" if levels is None else "neither"
        if levels is None:
            levels = _levels(trusted, self.quantity.is_past_link and not self.quantity.along)
        shades = BoundaryNorm(levels, 256, extend=extend)
        filled = panel.contourf(
            x, y, values.reshape(x.shape), levels, cmap=colours, norm=shades, extend=extend
        )
        bar = panel.figure.colorbar(filled, ax=panel, location=side, label=label, shrink=0.9)
        ticks = levels[:: 1 + (len(levels) - 1) // 6]
        bar.set_ticks(ticks, labels=[f"{tick:.10g}" for tick in ticks])
        bar.minorticks_off()
        self.mark_sites(panel, color="white", edgecolor="black")
        if far.any():
            veil = panel.contourf(
                x, y, far.reshape(x.shape), [0.5, 1.5], colors=[(1, 1, 1, 0.6)], hatches=["//"]
            )
            veil.set(edgecolor=(0.5, 0.5, 0.5, 0.4), linewidth=0)
        panel.locator_params(nbins=4)
        for axis, column in zip((panel.xaxis, panel.yaxis), self._columns, strict=True):
            name_axis(axis, column)
        if self.aspect:
            panel.set_aspect(self.aspect)
            panel.ticklabel_format(useOffset=False, scilimits=(-4, 8))
        return filled

    def mark_sites(self, panel: Axes, **colour: Any) -> None:
        """Put a dot at each observation."""
        size = min(16, 3000 / self._sites.shape[1])
        across, up = self._sites
        panel.scatter(across, up, s=size, linewidth=size / 35, zorder=3, **colour)

    def mark_values(self, panel: Axes, filled: ContourSet) -> None:
        """Colour those dots by what was observed, on the scale of the contours."""
        seen = observations(self.quantity.posterior, self._rows)
        self.mark_sites(panel, c=seen.y, cmap=filled.cmap, norm=filled.norm, edgecolor="white")

    def outline(self, panel: Axes, values: Array, level: float) -> None:
        """Draw one contour, if the values cross it."""
        if values.min() < level < values.max():
            x, y = self._grid
            panel.contour(x, y, values.reshape(x.shape), [level], colors=INK, linewidths=0.8)


def _levels(values: Array, may_be_skewed: bool) -> Array:
    """Return round contour levels, in equal ratios if a few large values would take most shades."""
    low, high = values.min(), values.max()
    if may_be_skewed and 0 < 8 * low < high and np.median(values) < low + (high - low) / 3:
        low = max(low, high / 1e4)
        steps = [1, 1.5, 2, 3, 5, 7] if high < 100 * low else [1, 2, 5]
        levels = np.outer(10 ** np.arange(np.floor(np.log10(low)), np.log10(high)), steps).ravel()
        return np.asarray(levels[(low < levels) & (levels < high)])
    levels = np.asarray(MaxNLocator(14, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    return np.where(np.abs(levels) < 1e-9 * np.ptp(levels), 0, levels)


def can_map(columns: list[Column]) -> bool:
    """Say whether these are two numeric columns that both vary."""
    return len(columns) == 2 and not any(c.levels or c.is_constant for c in columns)


def maps(surface: Surface, above: float | None = None) -> Figure:
    """Plot the estimate, and beside it its uncertainty or its probability of being `above`."""
    if above is not None and not (isinstance(above, Real) and np.isfinite(above)):
        raise InputError(f"above must be one number, in the response's unit, not {above!r}.")
    quantity, prediction, name = surface.quantity, surface.prediction, text(surface.quantity.name)
    if surface.shape < _WIDE:
        figure, (first, second) = panels(2, 1, 0.5 + 6 * max(surface.shape, 0.2), sharex=True)
    else:
        figure, (first, second) = panels(2, 2, 0.9 + 3.3 * min(surface.shape, 2), sharey=True)
    side = "right" if surface.shape < _WIDE else "top"
    between = "\n" if side == "right" else " "

    estimate = Estimate.of(quantity, prediction, 0.68)
    filled = surface.draw(
        first, estimate.centre, "viridis", f"{estimate.kind} of{between}{name}", side
    )
    if above is not None:
        chance, label = prediction.prob_above(above), f"probability that{between}{name} > {above:g}"
        surface.draw(second, np.clip(chance, 0, 1), "RdBu_r", label, side, np.linspace(0, 1, 11))
        surface.outline(first, estimate.centre, above)
    elif quantity.is_past_link:
        half = (estimate.upper - estimate.lower) / 2
        surface.draw(second, half, "magma", f"uncertainty (about 1 sd) of{between}{name}", side)
    else:
        surface.draw(second, prediction.sd, "magma", f"posterior sd of{between}{name}", side)
    if side == "top":
        second.set_ylabel("")

    dots = f"Dots: {observed_label(surface.count)}"
    if has_observations(quantity):
        surface.mark_values(first, filled)
        dots += ", and on the first map coloured by their values"
    if surface.remarks:
        figure.suptitle("\n".join(surface.remarks), fontsize="medium")
    hatched = " Hatched: extrapolation." * bool(surface.far.any())
    figure.supxlabel(f"{dots}.{hatched}", fontsize="small")
    return figure
