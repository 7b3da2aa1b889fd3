"""Gather a fit's results and figures, and render the page."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from bayesgp.checks.cross_validation import rough_leave_one_out
from bayesgp.checks.diagnose import diagnose
from bayesgp.inference.fingerprint import Form
from bayesgp.model.code import written_model
from bayesgp.plots import checks, curves, grids, parameters
from bayesgp.plots.cases import Cases
from bayesgp.plots.design import MOST_TREATMENTS, Curve, Map, Series, find_design
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.selection import selected
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.summary import summary
from bayesgp.report import words
from bayesgp.report.answer import answer
from bayesgp.report.spread import left_out_spread
from bayesgp.report.statements import PROB
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.storage.atomic import replacing

_CHOICE = ("The model was chosen", "The plain model")
"""How the note that explains a chosen model opens."""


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
    with replacing(path) as temporary, one_blas_thread(), plt.ioff(), warnings.catch_warnings():
        # The page's own text shows a name that Matplotlib's font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        page = templates.get_template("page.html").render(_contents(posterior))
        temporary.write_text(page, "utf-8")


def _contents(posterior: Posterior) -> dict[str, Any]:
    model, whole = posterior.model, Quantity(posterior)
    # Only the user's own model knows what was observed of a latent f.
    observed = posterior.form is not Form.LATENT
    rows = len(posterior.data.y)
    sampled = len(model.free) > 0 and posterior.theta.shape[1] >= 10
    several = len(whole.components) > 2 or bool(model.mean.places)
    approximate = not posterior.likelihood.solver.is_exact
    cases, chosen = Cases(posterior, None), model.asked.kernel is None
    design = find_design(whole, cases)
    found = answer(whole, design, cases)
    # Slices and treatments already show what the terms of a chosen model would.
    several &= isinstance(design, Curve | Series | Map) or not chosen
    sliced = found.slices[: curves.MOST_SLICES]
    own_name = posterior.surroundings.own_name if posterior.surroundings else str
    return {
        "answer": found,
        "chosen": chosen,
        "reasons": [note for note in posterior.record.notes if note.startswith(_CHOICE)],
        "written": written_model(model),
        "warped": any(any(leaf.warps) for leaf in model.kernel.leaves()),
        "offset": posterior.offsets is not None,
        "columns": whole.columns,
        "rows": rows,
        "model": model,
        "record": posterior.record,
        "chains": posterior.theta.shape[0],
        "draws": posterior.theta.shape[1],
        "plotted_draws": len(selected(posterior, grids.DRAWS)),
        "diagnosis": diagnose(posterior),
        "terms": words.terms(model),
        "mean": words.mean(model),
        "observations": words.observations(model),
        "name": whole.name,
        "link": model.family.link.name and words.link_name(model),
        "priors": [row for row in words.priors(model) if observed or row[0] != "noise_sd"],
        "meanings": {own_name(name): text for name, text in words.meanings(model).items()},
        "summary": summary(posterior, latent=False, options={"ci_kind": "eti"}),
        "sampled": sampled,
        "grouped": any(len(c.levels) > MOST_TREATMENTS for c in grids.columns_of(whole)),
        "components_left_out": several and approximate,
        "code": not posterior.surroundings and words.code(posterior),
        "observed": observed,
        **(_left_out(posterior) if observed else {}),
        "figures": {
            "answer": _picture(found.figure),
            "slices": sliced and _picture(curves.slices(whole, None, PROB, sliced)),
            "components": several
            and not approximate
            and _picture(curves.components(whole, None, PROB)),
            "prior_posterior": sampled and _picture(parameters.prior_posterior(posterior, None)),
            "residuals": observed and _picture(checks.residuals(posterior)),
            "calibration": observed and rows > 2 and _picture(checks.calibration(posterior)),
        },
    }


def _left_out(posterior: Posterior) -> dict[str, Any]:
    loo = rough_leave_one_out(posterior)
    return {
        "scores": loo.scores,
        "error": float(np.sqrt(np.mean(loo.residual**2))),
        "coverage": {p: float(np.mean(np.abs(loo.pit - 0.5) < p / 200)) for p in (50, 95)},
        "variance": left_out_spread(posterior),
    }


def _picture(figure: Figure) -> str:
    """Close a figure, and return it as a data address."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
