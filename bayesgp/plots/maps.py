"""The function over two columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesgp.data.columns import Column
from bayesgp.plots import grids
from bayesgp.plots.canvas import name_axis, observed_label, panels, shown_rows, text
from bayesgp.posterior.quantity import Quantity

_CELLS = 32


def maps(quantity: Quantity, across: Column, up: Column, at: Mapping[str, Any] | None) -> Figure:
    """Plot the posterior mean and sd side by side, with the places of the observations."""
    posterior = quantity.posterior
    x, y = np.meshgrid(*(np.linspace(c.low, c.high, _CELLS) for c in (across, up)))
    frame = grids.inputs(posterior, {across.name: x.ravel(), up.name: y.ravel()}, at)
    prediction = quantity.predict(frame, grids.DRAWS)
    places = [posterior.model.schema.index(column.name) for column in (across, up)]
    sites = posterior.data.X[shown_rows(len(posterior.data.y))][:, places]
    far = prediction.extrapolation.reshape(x.shape)

    figure, axes = panels(2, 2, 4.0, sharey=True)
    surfaces = (("mean", prediction.mean, "viridis"), ("sd", prediction.sd, "magma"))
    for panel, (name, values, colours) in zip(axes, surfaces, strict=True):
        filled = panel.contourf(x, y, values.reshape(x.shape), levels=14, cmap=colours)
        label = f"posterior {name} of {text(quantity.name)}"
        figure.colorbar(filled, ax=panel, location="top", label=label).ax.locator_params(nbins=5)
        panel.scatter(
            sites[:, 0],
            sites[:, 1],
            s=min(10, 3000 / len(sites)),
            color="white",
            edgecolor="black",
            linewidth=0.3,
        )
        if far.any():
            veil = panel.contourf(
                x, y, far, levels=[0.5, 1.5], colors=[(1, 1, 1, 0.35)], hatches=["//"]
            )
            veil.set(edgecolor=(1, 1, 1, 0.6), linewidth=0)
        panel.locator_params(nbins=4)
        name_axis(panel.xaxis, across)
    name_axis(axes[0].yaxis, up)
    remarks = [
        f"Dots: {observed_label(len(posterior.data.y))}.",
        "Hatched: extrapolation." * bool(far.any()),
    ]
    remarks.append("Other inputs are held fixed." * (len(quantity.columns) > 2))
    figure.supxlabel(" ".join(remarks), fontsize="small")
    return figure
