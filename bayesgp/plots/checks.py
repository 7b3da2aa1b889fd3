"""Pictures of the checks: calibration and residuals."""

from collections.abc import Mapping

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayesgp.arrays import Array
from bayesgp.checks.cross_validation import rough_leave_one_out
from bayesgp.errors import quiet_arviz
from bayesgp.plots.canvas import BLUE, GREY, MOST_POINTS, name_axis, panels, shown_rows, text
from bayesgp.plots.parameters import finish, layout
from bayesgp.posterior.draws import Posterior

_MOST_COLUMNS = 8


@quiet_arviz()
def uniformity(values: Mapping[str, Array], label: str, prob: float) -> Figure:
    """Plot how far the ECDF of each set of values is from the uniform's, with ArviZ's test."""
    inside = {
        text(k).replace("/", "∕"): np.clip(v, 1e-12, 1 - 1e-12)[None] for k, v in values.items()
    }
    group = xr.Dataset({name: (("chain", "draw"), v) for name, v in inside.items()})
    collection = arviz_plots.plot_ecdf_pit(
        xr.DataTree.from_dict({"prior_sbc": group}),
        envelope_prob=prob,
        visuals={"xlabel": {"text": label}, "ylabel": {"text": "ECDF − uniform"}},
        **layout(len(values), 2.4),
    )
    return finish(collection)


def calibration(posterior: Posterior) -> Figure:
    """Plot the leave-one-out probability integral transform, which should be uniform."""
    pit = rough_leave_one_out(posterior).pit
    title = "Calibration" + (
        f" ({MOST_POINTS:,} of the observations)" if len(pit) > MOST_POINTS else ""
    )
    return uniformity(
        {title: pit[shown_rows(len(pit))]}, "Leave-one-out probability of a lower value", 0.99
    )


def residuals(posterior: Posterior) -> Figure:
    """Plot standardised leave-one-out residuals against the predictions and each input."""
    loo, data, schema = rough_leave_one_out(posterior), posterior.data, posterior.model.schema
    # A sample must not hide the outliers.
    rows = np.union1d(shown_rows(len(loo.z)), np.argsort(-np.abs(loo.z))[:20])
    columns = schema.columns[:_MOST_COLUMNS]
    figure, axes = panels(1 + len(columns), 3, 2.3, sharey=True)
    across = [data.y - loo.residual, *data.X.T]
    for panel, x in zip(axes, across, strict=False):
        panel.axhspan(*ndtri([0.025, 0.975]), color=GREY, alpha=0.15, linewidth=0)
        panel.plot(
            x[rows], loo.z[rows], ".", color=BLUE, markersize=np.clip(50 / len(rows) ** 0.5, 1.5, 5)
        )
        panel.locator_params(axis="x", nbins=4)
    if posterior.model.family.link.name == "log" and (across[0] > 0).all():
        axes[0].set_xscale("log")
        axes[0].xaxis.set_minor_formatter("")
    axes[0].set_xlabel(f"predicted {text(schema.response.name)}")
    for panel, column in zip(axes[1:], columns, strict=True):
        name_axis(panel.xaxis, column)
    figure.supylabel("residual, in sds", fontsize="medium")
    figure.suptitle(
        "Leave-one-out residuals: 95% should lie in the band, with no pattern", fontsize="medium"
    )
    return figure
