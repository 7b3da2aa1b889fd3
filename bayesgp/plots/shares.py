"""Which inputs matter: each one's share of the function's variation."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesgp.plots.canvas import BLUE, INK, legend, panels, percent, text
from bayesgp.prediction.importance import importance
from bayesgp.prediction.quantity import Quantity

MOST_INPUTS = 20


def shares(quantity: Quantity, prob: float) -> Figure:
    """Plot each input's main and total share as bars, the largest first."""
    table = importance(quantity, prob).head(MOST_INPUTS)
    figure, (axes,) = panels(1, 1, 0.9 + 0.25 * len(table))
    y = np.arange(len(table))
    axes.barh(y, table["main"], 0.7, color=BLUE, alpha=0.8, label="on its own")
    joint = table["total"] - table["main"]
    axes.barh(y, joint, 0.7, table["main"], color=BLUE, alpha=0.3, label="together with others")
    lower, upper = (table[f"total_{end}_{100 * prob:g}"] for end in ("lower", "upper"))
    axes.hlines(y, lower, upper, INK, linewidth=1.2, label=f"{percent(prob)} interval of the total")
    axes.set_yticks(y, list(map(text, table.index)))
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel(f"share of the variance of {text(quantity.name)}")
    if len(table) < len(quantity.columns):
        axes.set_title(f"{len(table)} of {len(quantity.columns)} inputs", fontsize="medium")
    legend(figure, [axes])
    return figure
