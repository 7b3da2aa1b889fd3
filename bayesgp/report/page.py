"""Gather a fit's results and figures, and render the page."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from bayesgp.checks.cross_validation import leave_each_out
from bayesgp.checks.diagnose import diagnose
from bayesgp.plots import checks, curves, function, grids, parameters
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.summary import summary
from bayesgp.report import words
from bayesgp.report.spread import left_out_spread
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.storage.atomic import replacing

_PROB = 0.95
"""The intervals' probability, which the page's captions state."""


def write_report(posterior: Posterior, path: Path) -> None:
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
        page = templates.get_template("page.html").render(_contents(posterior))
        temporary.write_text(page, "utf-8")


def _contents(posterior: Posterior) -> dict[str, Any]:
    model, whole, loo = posterior.model, Quantity(posterior), leave_each_out(posterior)
    rows = len(posterior.data.y)
    sampled = len(model.free) > 0 and posterior.theta.shape[1] >= 10
    several = len(whole.components) > 2 or bool(model.mean.columns)
    approximate = not posterior.likelihood.solver.is_exact
    separate = several and not approximate
    return {
        "columns": whole.columns,
        "rows": rows,
        "model": model,
        "record": posterior.record,
        "chains": posterior.theta.shape[0],
        "draws": posterior.theta.shape[1],
        "plotted_draws": min(grids.DRAWS, len(posterior.thetas)),
        "diagnosis": diagnose(posterior),
        "terms": words.terms(model),
        "mean": words.mean(model),
        "observations": words.observations(model),
        "name": whole.name,
        "link": model.family.link.name and words.link_name(model),
        "priors": words.priors(model),
        "meanings": words.meanings(model),
        "summary": summary(posterior, latent=False, options={"ci_kind": "eti"}),
        "sampled": sampled,
        "grouped": any(column.levels for column in grids.columns_of(whole)),
        "components_left_out": several and approximate,
        "code": words.code(posterior),
        "scores": loo.scores,
        "error": float(np.sqrt(np.mean(loo.residual**2))),
        "coverage": {p: float(np.mean(np.abs(loo.pit - 0.5) < p / 200)) for p in (50, 95)},
        "variance": left_out_spread(posterior),
        "figures": {
            "fit": _picture(function.plot, whole, None, None, None, _PROB),
            "components": separate and _picture(curves.components, whole, None, _PROB),
            "prior_posterior": sampled and _picture(parameters.prior_posterior, posterior, None),
            "residuals": _picture(checks.residuals, posterior),
            "calibration": rows > 2 and _picture(checks.calibration, posterior),
        },
    }


def _picture[*Arguments](plot: Callable[[*Arguments], Figure], *arguments: *Arguments) -> str:
    """Draw a figure off screen, and return it as a data address."""
    with plt.ioff(), warnings.catch_warnings():
        # The page's own text shows a name that Matplotlib's font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, buffer = plot(*arguments), io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
