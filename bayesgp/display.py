"""How models, fits and predictions look in a terminal and in a notebook.

Notebooks and debuggers ask for a display unbidden, so nothing here starts a long computation.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import pandas as pd

from bayesgp.model.kernels.base import Kernel, Sum
from bayesgp.posterior.draws import Posterior, sampled_scalars
from bayesgp.report.words import number

if TYPE_CHECKING:
    from bayesgp.fitted import Fit
    from bayesgp.gp import GP
    from bayesgp.many import Fits
    from bayesgp.posterior.prediction import Prediction

ROWS = 10
"""The most points or groups that are listed."""

_PARAMETERS = 40
_WIDTH = 88

# Colours are left to the notebook's theme, apart from a rule that shows on light and dark alike.
_PAGE = """<div>
<p><strong>{{ title }}</strong></p>
{% for note in notes %}
<p style="border-left: 4px solid #e69f00; padding-left: 0.6em">{{ note }}</p>
{% endfor %}
{{ table | safe }}
{% if footer %}<p><small>{{ footer }}</small></p>{% endif %}
</div>"""


@dataclass(frozen=True)
class Card:
    """A title, notes that must be seen, a table, and a footer, as text or as HTML."""

    title: str
    notes: Sequence[str]
    table: pd.DataFrame
    footer: str = ""

    def heading(self) -> str:
        """Return the title and the notes."""
        return "\n".join([f"<{self.title}>", *self.notes])

    def text(self) -> str:
        """Return the whole card for a terminal."""
        table = "" if self.table.empty else self.table.to_string(max_cols=12)
        return "\n".join(filter(None, [self.heading(), table, self.footer]))

    def html(self) -> str:
        """Return the whole card for a notebook, with all text escaped."""
        table = "" if self.table.empty else self.table.to_html(max_cols=12, border=0)
        return _template().render(vars(self), table=table)


@cache
def _template() -> jinja2.Template:
    return jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_PAGE)


def as_code(gp: "GP") -> str:
    """Return the call that makes a model, with a line for each term if it is long."""
    kernel = [repr(term) for term in _terms(gp)]
    keywords = [f"mean={list(gp.trend) or gp.mean!r}"] if gp.mean != "constant" else []
    keywords += [f"noise={gp.noise!r}"] if gp.noise else []
    line = ", ".join(filter(None, [" + ".join(kernel), *keywords]))
    if len(line) <= _WIDTH:
        return f"GP({line})"
    arguments = filter(None, ["\n    + ".join(kernel), *keywords])
    return "GP(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def _terms(gp: "GP") -> tuple[Kernel, ...]:
    if gp.kernel is None:
        return ()
    return gp.kernel.parts if isinstance(gp.kernel, Sum) else (gp.kernel,)


def of_gp(gp: "GP") -> Card:
    """List a model's terms, its mean and its noise."""
    default = "Matern52 on numbers and dates, plus a Group for each column of labels"
    terms = [repr(term) for term in _terms(gp)] or [default]
    rows = [
        *terms,
        f"linear in {', '.join(gp.trend)}" if gp.trend else gp.mean,
        repr(gp.noise) if gp.noise else "the same everywhere",
    ]
    parts = ["kernel", *["+"] * (len(terms) - 1), "mean", "noise"]
    footer = "A parameter that is not given gets a prior scaled to the data."
    return Card("GP, not fitted", [], pd.DataFrame({"model": rows}, parts), footer)


def of_fit(fit: "Fit") -> Card:
    """Say what was fitted and how, and tabulate the parameters."""
    posterior = fit._draws
    chains, draws, _ = posterior.theta.shape
    state = "converged" if fit.converged else "NOT CONVERGED"
    sampled = f"{chains} × {draws:,} draws by {fit.sampler}, {state}"
    how = "fixed parameters" if fit.sampler == "none" else sampled
    what = f"{fit.name} on {', '.join(fit.columns)}"
    title = f"Fit of {what}: {fit.n_obs:,} rows, {fit.solver} solver, {how}"
    failed = "; ".join(posterior.record.shortfalls)
    notes = [*([f"Do not rely on this fit: {failed}."] if failed else []), *fit.notes]
    table = _parameters(posterior)
    hidden = len(table) - _PARAMETERS
    footer = f"summary() lists {hidden} more." if hidden > 0 else ""
    return Card(title, notes, table.head(_PARAMETERS), footer)


def _parameters(posterior: Posterior) -> pd.DataFrame:
    """Summarise the draws without ArviZ, whose import alone takes seconds."""
    model = posterior.model
    scalars = sampled_scalars(model, posterior.theta, posterior.coefficients)
    if not scalars:
        return pd.DataFrame({"value": [f"{value:.8g}" for value in model.fixed]}, model.labels)
    rows = [
        [number(value, x.std()) for value in (x.mean(), x.std(), *np.quantile(x, [0.025, 0.975]))]
        for x in scalars.values()
    ]
    return pd.DataFrame(rows, list(scalars), ["mean", "sd", "lower_95", "upper_95"])


def of_prediction(prediction: "Prediction") -> Card:
    """List the first points, with their means and sds if those are known or cost little."""
    conditionals, points = prediction._conditionals, len(prediction)
    noise = "" if conditionals.noisy_at is None else " with noise"
    title = (
        f"Prediction of {prediction.name}{noise} at {_count(points, 'point')}, "
        f"mixed over {_count(len(conditionals.draws), 'draw')}"
    )
    notes = ["The fit did NOT CONVERGE."] if conditionals.posterior.record.shortfalls else []
    table = prediction.inputs.head(ROWS)
    footer = f"The first {ROWS} points. " if points > ROWS else ""
    if (known := prediction._preview(ROWS)) is None:
        footer += "Values are computed when asked for, as by .mean or .to_dataframe()."
    else:
        values = pd.DataFrame(np.transpose(known), table.index, ["mean", "sd"])
        table = pd.concat([table, values], axis=1)
    return Card(title, notes, table, footer.strip())


def of_fits(fits: "Fits") -> Card:
    """List the first groups and failures, without reading any fit that is in a file."""
    paths, failures = fits.paths, fits.failures

    def state(group: Hashable) -> str:
        if group in paths:
            return f"saved as {paths[group].name}"
        fit = fits[group]
        verdict = "converged" if fit.converged else "NOT CONVERGED"
        return " ".join([f"{fit.n_obs:,} rows, {verdict}.", *fit.notes])

    title = f"Fits of {_count(len(fits), 'group')}; {len(failures):,} failed"
    notes = [f"{group} failed: {error}" for group, error in islice(failures.items(), ROWS)]
    if doubtful := sum(not fits[group].converged for group in fits if group not in paths):
        notes.append(f"{_count(doubtful, 'group')} did NOT CONVERGE.")
    shown = list(islice(fits, ROWS))
    table = pd.DataFrame({"fit": list(map(state, shown))}, list(map(str, shown)))
    return Card(title, notes, table, f"The first {ROWS} groups." if len(fits) > ROWS else "")


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
