"""The function over two columns."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.plots import grids
from bayesgp.plots.canvas import name_axis, observed_label, panels, shown_rows, text
from bayesgp.plots.cases import Cases
from bayesgp.prediction.quantity import Quantity

_CELLS = 32


class Surface:
    """A quantity on a grid over two columns. `held` names the values of any others."""

    def __init__(self, quantity: Quantity, across: Column, up: Column, cases: Cases) -> None:
        posterior, self._columns = quantity.posterior, (across, up)
        x, y = self._grid = np.meshgrid(*(np.linspace(c.low, c.high, _CELLS) for c in (across, up)))
        varied = {across.name: x.ravel(), up.name: y.ravel()}
        case = cases.typical({}, varied)
        self.held = cases.words(case, [name for name in quantity.columns if name in case], 80)
        frame = cases.inputs(varied, case)
        self.prediction = quantity.predict(frame, grids.DRAWS)
        places = [posterior.model.schema.index(column.name) for column in (across, up)]
        self._sites = posterior.data.X[shown_rows(len(posterior.data.y))][:, places]

    def draw(self, panel: Axes, values: Array, colours: str, label: str, side: str) -> None:
        """Fill contours, with a colour bar on one `side`, and mark the data and extrapolation."""
        far, (x, y) = self.prediction.extrapolation, self._grid
        # An empty corner's extremes would squeeze everything among the data into two shades.
        trusted = values if far.all() else values[~far]
        levels = MaxNLocator(14).tick_values(trusted.min(), trusted.max())
        filled = panel.contourf(x, y, values.reshape(x.shape), levels, cmap=colours, extend="both")
        bar = panel.figure.colorbar(filled, ax=panel, location=side, label=label, shrink=0.9)
        bar.ax.locator_params(nbins=5)
        size, (across, up) = min(10, 3000 / len(self._sites)), self._sites.T
        panel.scatter(across, up, s=size, color="white", edgecolor="black", linewidth=0.3)
        if far.any():
            veil = panel.contourf(
                x, y, far.reshape(x.shape), [0.5, 1.5], colors=[(1, 1, 1, 0.35)], hatches=["//"]
            )
            veil.set(edgecolor=(1, 1, 1, 0.6), linewidth=0)
        panel.locator_params(nbins=4)
        for axis, column in zip((panel.xaxis, panel.yaxis), self._columns, strict=True):
            name_axis(axis, column)


def can_map(columns: list[Column]) -> bool:
    """Say whether these are two numeric columns that both vary."""
    return len(columns) == 2 and not any(c.levels or c.is_constant for c in columns)


def maps(quantity: Quantity, across: Column, up: Column, cases: Cases) -> Figure:
    """Plot the estimate and its uncertainty side by side, with the places of the observations."""
    surface, name = Surface(quantity, across, up, cases), text(quantity.name)
    figure, (left, right) = panels(2, 2, 4.0, sharey=True)
    for panel, summary, colours in (
        (left, grids.centre, "viridis"),
        (right, grids.spread, "magma"),
    ):
        values, label = summary(quantity, surface.prediction)
        surface.draw(panel, values, colours, f"{label} of {name}", "top")
    right.set_ylabel("")
    if surface.held:
        figure.suptitle(f"At {surface.held}", fontsize="medium")
    remarks = [
        f"Dots: {observed_label(len(quantity.posterior.data.y))}.",
        "Hatched: extrapolation." * bool(surface.prediction.extrapolation.any()),
    ]
    figure.supxlabel(" ".join(remarks), fontsize="small")
    return figure
