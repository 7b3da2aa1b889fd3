"""Gather a fit's results and figures, and render the page."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from bayesgp.checks.cross_validation import leave_each_out
from bayesgp.plots.canvas import shown_rows
from bayesgp.plots.grids import DRAWS
from bayesgp.report import words
from bayesgp.solvers.cores import one_blas_thread
from bayesgp.storage.atomic import replacing

if TYPE_CHECKING:
    from bayesgp.fitted import Fit

_VARIANCE_POINTS = 200


def write_report(fit: "Fit", path: Path) -> None:
    """Write the page to `path`, replacing any earlier file only once it is complete."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesgp.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = words.number
    with replacing(path) as temporary, one_blas_thread():
        temporary.write_text(templates.get_template("page.html").render(_contents(fit)), "utf-8")


def _contents(fit: "Fit") -> dict[str, Any]:
    posterior = fit._draws
    model, loo = posterior.model, leave_each_out(posterior)
    sampled = len(model.free) > 0 and posterior.theta.shape[1] >= 10
    several = len(fit.components) > 2 or bool(model.mean.columns)
    approximate = posterior.likelihood.grain is not None
    inputs = model.schema.decode(posterior.data.X[shown_rows(fit.n_obs, _VARIANCE_POINTS)])
    return {
        "fit": fit,
        "model": model,
        "record": posterior.record,
        "chains": posterior.theta.shape[0],
        "draws": posterior.theta.shape[1],
        "plotted_draws": min(DRAWS, len(posterior.thetas)),
        "diagnosis": fit.diagnose(),
        "terms": words.terms(model),
        "mean": words.mean(model),
        "noise": words.noise(model),
        "priors": words.priors(model),
        "meanings": words.meanings(model),
        "summary": fit.summary(ci_kind="eti"),
        "sampled": sampled,
        "components_left_out": several and approximate,
        "code": words.code(posterior),
        "scores": loo.scores,
        "error": float(np.sqrt(np.mean(loo.residual**2))),
        "coverage": {p: float(np.mean(np.abs(loo.pit - 0.5) < p / 200)) for p in (50, 95)},
        "variance": fit.predict_y(inputs, draws=DRAWS).variance_parts(plug_in=True).mean(),
        "figures": {
            "fit": _picture(fit.plot),
            "components": several and not approximate and _picture(fit.plot_components),
            "prior_posterior": sampled and _picture(fit.plot_prior_posterior),
            "residuals": _picture(fit.plot_residuals),
            "calibration": fit.n_obs > 2 and _picture(fit.plot_calibration),
        },
    }


def _picture(plot: Callable[[], Figure]) -> str:
    """Draw a figure off screen, and return it as a data address."""
    with plt.ioff(), warnings.catch_warnings():
        # The page's own text shows a name that Matplotlib's font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, buffer = plot(), io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
