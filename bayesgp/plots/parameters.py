"""ArviZ's plots of the parameters, with positive ones on a logarithmic scale."""

from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from bayesgp.arrays import Array
from bayesgp.errors import InputError, quiet_arviz
from bayesgp.model.parameters import Role
from bayesgp.plots.canvas import BLUE, GREY, text
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import dataset, posterior_dataset, prior_dataset

MOST_PANELS = 12
MOST_PAIRED = 5


def _on_plot_scale(
    posterior: Posterior, draws: xr.Dataset, names: Sequence[str] | None, most: int
) -> xr.Dataset:
    """Return one scalar variable for each chosen parameter: its log10, unless it has a sign."""
    model, scalars = posterior.model, {}
    if not len(model.free):
        raise InputError("Every parameter is fixed, so there are no draws to plot.")
    # The noise's sd is easier to read than its precision, and it must survive the cut to `most`.
    parameters = sorted(model.parameters, key=lambda p: (p.role is not Role.NOISE, p.is_signed))
    for parameter in (parameter for parameter in parameters if parameter.is_free):
        name = "noise_sd" if parameter.role is Role.NOISE else parameter.name
        values = draws[name].values.reshape(*draws[name].shape[:2], -1)
        labels = parameter.labels if parameter.dimension else [name]
        for i, label in enumerate(labels):
            chosen = names is None or {label, name, parameter.name} & set(np.atleast_1d(names))
            if chosen and parameter.start + i in model.free:
                signed = parameter.is_signed
                title = _title(label, signed)
                title = f"({i + 1}) {title}" if title in scalars else title
                scalars[title] = values[..., i] if signed else np.log10(values[..., i])
    if not scalars:
        raise InputError(f"None of {names} is a sampled parameter. Choose from {model.labels}.")
    return dataset(model, dict(list(scalars.items())[: most if names is None else None]))


def _title(label: str, signed: bool) -> str:
    # A DataTree reads "/" as a path. A trailing space marks a variable that is not a logarithm.
    return text(label).replace("/", "∕").replace("[", "\n[", 1) + " " * signed


def _natural_ticks(axis: Any, name: object) -> None:
    """Put round values of the parameter itself along an axis that shows its log10."""
    if str(name).endswith(" "):
        return
    low, high = axis.get_view_interval()
    digits = max(1, int(np.ceil(-np.log10(high - low) + 0.8)))
    wanted = np.linspace(low, high, 7)[1::2]
    rounded = [
        np.round(v) if high - low > 3 else np.log10(float(f"{10**v:.{digits}g}")) for v in wanted
    ]
    axis.set_ticks(sorted({tick for tick in rounded if low <= tick <= high}))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{10**value:.{max(digits, 5)}g}"))


def layout(count: int, height: float) -> dict[str, Any]:
    """Return ArviZ's keywords for a page-wide grid of `count` panels."""
    across = min(count, 3)
    size = (8, 0.4 + height * -(-count // across))
    return {
        "col_wrap": across,
        "backend": "matplotlib",
        "figure_kwargs": {"figsize": size, "layout": "constrained"},
    }


def finish(collection: Any) -> Figure:
    """Return an ArviZ plot's figure, with text sized like that of the others."""
    figure: Figure = collection.viz["figure"].item()
    for axes in figure.axes:
        axes.tick_params(labelsize="small")
        axes.spines[["top", "right"]].set_visible(False)
        for label in (axes.title, axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize("medium")
    return figure


@quiet_arviz()
def prior_posterior(posterior: Posterior, names: Sequence[str] | None) -> Figure:
    """Plot each posterior over its prior, zoomed to the posterior."""
    after, before = (
        _on_plot_scale(posterior, draws, names, MOST_PANELS)
        for draws in (posterior_dataset(posterior), prior_dataset(posterior))
    )
    tree = xr.DataTree.from_dict({"posterior": after, "prior": before})
    collection = arviz_plots.plot_prior_posterior(
        tree, kind="kde", color=[GREY, BLUE], **layout(len(after), 1.8)
    )
    for name, values in after.items():
        axes, ends = collection.viz["plot"][name].item(), np.quantile(values, [0.002, 0.998])
        axes.set_xlim(*_widened(ends))
        _natural_ticks(axes.xaxis, name)
    figure = finish(collection)
    figure.legends.clear()
    figure.supxlabel(
        "Blue: posterior. Grey: prior, of which only a part may show.", fontsize="small"
    )
    return figure


def _widened(ends: Array) -> tuple[float, float]:
    margin = 0.6 * (ends[1] - ends[0]) + 1e-9
    return ends[0] - margin, ends[1] + margin


@quiet_arviz()
def trace(posterior: Posterior, names: Sequence[str] | None) -> Figure:
    """Plot each chain's path."""
    scalars = _on_plot_scale(posterior, posterior_dataset(posterior), names, MOST_PANELS)
    shown = scalars.thin(draw=1 + (scalars.sizes["draw"] - 1) // 1000)
    visuals = {"trace": {"linewidth": 0.4, "alpha": 0.7}}
    tree = xr.DataTree.from_dict({"posterior": shown})
    collection = arviz_plots.plot_trace(tree, visuals=visuals, **layout(len(scalars), 1.8))
    for name in scalars:
        _natural_ticks(collection.viz["plot"][name].item().yaxis, name)
    return finish(collection)


@quiet_arviz()
def pairs(posterior: Posterior, names: Sequence[str] | None) -> Figure:
    """Plot the parameters against each other."""
    scalars = _on_plot_scale(posterior, posterior_dataset(posterior), names, MOST_PAIRED)
    if len(scalars) < 2:
        raise InputError("A pair plot needs at least two sampled parameters.")
    matrix = arviz_plots.plot_pair(
        xr.DataTree.from_dict({"posterior": scalars}),
        backend="matplotlib",
        visuals={"scatter": {"size": 4, "alpha": 0.3, "color": BLUE}},
        figure_kwargs={"figsize": (8, 7.5), "layout": "constrained"},
    )
    grid = matrix.viz["plot"].values
    for axes in [*grid.diagonal(), *grid[:, 1:].flat]:
        if axes is not None:
            axes.set_yticks([])
    for i, name in enumerate(scalars):
        _natural_ticks(grid[-1, i].xaxis, name)
        if i:
            _natural_ticks(grid[i, 0].yaxis, name)
    return finish(matrix)
