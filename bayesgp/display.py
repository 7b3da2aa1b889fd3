"""How models and fits look in a terminal and in a notebook.

Notebooks and debuggers ask for a display unbidden, so nothing here starts a long computation.
"""

from collections.abc import Hashable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgp.card import ROWS, Card, counted
from bayesgp.model.code import term_codes, written_model
from bayesgp.model.families import Family, Normal
from bayesgp.model.kernels.base import Kernel
from bayesgp.model.mean_terms import MeanSetting, mean_as_code
from bayesgp.model.noise import Noise
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.quantity import Quantity
from bayesgp.report.words import number

_PARAMETERS = 40


def _mean_in_brief(mean: MeanSetting) -> str:
    if isinstance(mean, tuple) and all(isinstance(term, str) for term in mean):
        return f"linear in {', '.join(mean)}"
    return mean if isinstance(mean, str) else mean_as_code(mean)


def of_gp(
    kernel: Kernel | None, mean: MeanSetting, noise: Noise | None, family: Family | None
) -> Card:
    """List a model's terms, its mean and its noise."""
    default = "chosen from the data: the fit's gp will show it"
    terms = term_codes(kernel) or [default]
    others = {"mean": _mean_in_brief(mean)}
    if family is None or family.has_noise:
        plain = "the same everywhere" if kernel else "chosen from the data"
        others["noise"] = repr(noise) if noise else plain
    others |= {"family": repr(family)} if family else {}
    rows, parts = [*terms, *others.values()], ["kernel", *["+"] * (len(terms) - 1), *others]
    footer = "A parameter that is not given gets a prior scaled to the data."
    return Card("GP, not fitted", [], pd.DataFrame({"model": rows}, parts), footer)


def of_fit(posterior: Posterior) -> Card:
    """Say what was fitted and how, and tabulate the parameters."""
    whole, record = Quantity(posterior), posterior.record
    chains, draws, _ = posterior.theta.shape
    sampled = f"{chains} × {draws:,} draws by {record.sampler}, {_verdict(posterior)}"
    how = "fixed parameters" if record.sampler == "none" else sampled
    family = (
        "" if posterior.model.family == Normal() else f" ({type(posterior.model.family).__name__})"
    )
    what = f"{whole.name}{family} on {', '.join(whole.columns)}"
    title = f"Fit of {what}: {len(posterior.data.y):,} rows, {record.solver} solver, {how}"
    failed = "; ".join(record.shortfalls)
    notes = [*([f"Do not rely on this fit: {failed}."] if failed else []), *record.notes]
    table = _parameters(posterior)
    hidden = len(table) - _PARAMETERS
    footer = f"summary() lists {hidden} more." if hidden > 0 else ""
    chosen = written_model(posterior.model) if posterior.model.asked.kernel is None else ""
    return Card(title, notes, table.head(_PARAMETERS), footer, chosen and f"fit.gp = {chosen}")


def _parameters(posterior: Posterior) -> pd.DataFrame:
    """Summarise the draws without ArviZ, whose import alone takes seconds."""
    model = posterior.model
    scalars = posterior.scalars()
    if not scalars:
        return pd.DataFrame({"value": [f"{value:.8g}" for value in model.fixed]}, model.labels)
    rows = [
        [number(value, x.std()) for value in (x.mean(), x.std(), *np.quantile(x, [0.025, 0.975]))]
        for x in scalars.values()
    ]
    return pd.DataFrame(rows, list(scalars), ["mean", "sd", "lower_95", "upper_95"])


def of_fits(
    fits: Mapping[Hashable, Posterior | Path], failures: Mapping[Hashable, BaseException]
) -> Card:
    """List the first groups and failures, without reading any fit that is in a file."""

    def state(fit: Posterior | Path) -> str:
        if isinstance(fit, Path):
            return f"saved as {fit.name}"
        return " ".join([f"{len(fit.data.y):,} rows, {_verdict(fit)}.", *fit.record.notes])

    title = f"Fits of {counted(len(fits), 'group')}; {len(failures):,} failed"
    notes = [f"{group} failed: {error}" for group, error in islice(failures.items(), ROWS)]
    in_memory = (fit for fit in fits.values() if isinstance(fit, Posterior))
    if doubtful := sum(bool(fit.record.shortfalls) for fit in in_memory):
        notes.append(f"{counted(doubtful, 'group')} did NOT CONVERGE.")
    shown = dict(islice(fits.items(), ROWS))
    table = pd.DataFrame({"fit": list(map(state, shown.values()))}, list(map(str, shown)))
    return Card(title, notes, table, f"The first {ROWS} groups." if len(fits) > ROWS else "")


def _verdict(posterior: Posterior) -> str:
    return "NOT CONVERGED" if posterior.record.shortfalls else "converged"
