"""A model, its priors and its numbers, in words."""

from dataclasses import dataclass

import numpy as np

from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.model.covariance import Factor
from bayesgp.model.kernels import Elementary, Periodic, Radial
from bayesgp.model.mean_terms import mean_as_code
from bayesgp.model.model import NOISE_MEANINGS, Model
from bayesgp.model.parameters import IN_UNIT, Parameter, Role
from bayesgp.model.priors import Prior
from bayesgp.posterior.draws import Posterior


def number(value: float, precision: float | None = None) -> str:
    """Write a number with three significant digits, or with enough to resolve `precision`."""
    digits = 3
    if precision and value and np.isfinite(value / precision):
        digits = int(np.clip(np.log10(abs(value) / precision) + 3, 3, 12))
    rounded = float(f"{value:.{digits}g}")
    plain = (
        f"{rounded:,.{max(digits, 7)}g}" if 1e-4 <= abs(rounded) < 1e7 else f"{value:.{digits}g}"
    )
    return plain.replace("-", "−", 1) if value < 0 else plain


@dataclass(frozen=True)
class TermInWords:
    """One additive term."""

    name: str
    sentence: str
    formula: str


def terms(model: Model) -> list[TermInWords]:
    """Describe each additive term of the kernel, as it was written."""
    leaves, described = list(model.kernel.leaves()), []
    for term in model.covariance.terms:
        if not all(any(f.kernel is leaf for leaf in leaves) for f in term.factors):
            continue  # A companion, such as a trend's line, is in its kernel's own formula.
        parts = [f"[{_formula(factor.kernel)}]" for factor in term.factors]
        has_parts = any(factor.kernel.companions() for factor in term.factors)
        formula = " × ".join([f"{model.labels[term.amplitude]}²"] * (not has_parts) + parts)
        sentence = ", multiplied by ".join(map(_factor, term.factors))
        described.append(TermInWords(term.name, sentence, formula))
    return described


def _formula(kernel: Elementary) -> str:
    if isinstance(kernel, Periodic) and kernel.harmonics:
        return f"the first {kernel.harmonics} harmonics of {kernel.formula}"
    return kernel.formula


def _factor(factor: Factor) -> str:
    kernel, details = factor.kernel, [type(factor.kernel).__name__]
    warps = list(zip(factor.columns, kernel.warps, strict=True))
    if logged := [column.name for column, warp in warps if warp == "log"]:
        details.append(f"on the logarithm of {', '.join(logged)}")
    if bent := [column.name for column, warp in warps if warp and warp != "log"]:
        details.append("warped" if len(bent) == len(warps) else f"warped in {', '.join(bent)}")
    if isinstance(kernel, Radial) and kernel.geographic:
        details.append("by distance on the globe")
    if isinstance(kernel, Radial) and kernel.rotate:
        details.append("stretched along one direction")
    return f"{kernel.meaning} {', '.join(c.name for c in factor.columns)} ({'; '.join(details)})"


def mean(model: Model) -> str:
    """Describe the mean."""
    columns, signal = model.mean.columns, model.mean.signal
    numbers = ", ".join(column.name for column in columns if not column.levels)
    parts = [f"a straight-line trend in {numbers}"] if numbers else []
    parts += [f"a level for each {column.name}" for column in columns if column.levels]
    parts = parts or (["a constant level"] if model.mean.size else [])
    parts += [f"the function {signal.name}"] if signal else []
    return " plus ".join(parts) or "zero"


def observations(model: Model) -> str:
    """Say how the observations depend on the function."""
    if model.noise is None:
        return model.family.meaning
    varies, known = model.noise.varies_with, model.noise.known_sd
    size = f"its size changes with {', '.join(varies)}" if varies else "of the same size everywhere"
    errors = f" The known errors in {known} are added to it." if known else ""
    return f"{model.family.meaning} The noise is independent, and {size}.{errors}"


def meanings(model: Model) -> dict[str, str]:
    """Say what each row of the summary table measures."""
    own = {
        label: _meaning(parameter, i)
        for parameter in model.parameters
        for i, label in enumerate(parameter.labels)
    }
    others = {label: variable.meaning for variable in model.variables for label in variable.labels}
    texts = NOISE_MEANINGS | own | others
    scale = f"on the scale of {link_name(model)}" if model.family.link.name else IN_UNIT
    return {name: text.replace(IN_UNIT, scale) for name, text in texts.items()}


def link_name(model: Model) -> str:
    """Say what the function f is of."""
    return model.family.link.words.format(model.family.value_name(model.schema.response))


def _meaning(parameter: Parameter, element: int) -> str:
    if not parameter.columns or parameter.role is Role.WARP:
        return parameter.meaning
    column = parameter.columns[element]
    if parameter.elements and not column.in_days:  # A rotated axis runs along no one column.
        names = " and ".join(column.name for column in parameter.columns)
        return f"{parameter.meaning}, in units of {names}"
    unit = f"units of {column.name}" if column.unit == column.name else column.unit
    return f"{parameter.meaning}, in {'days' if column.in_days else unit}"


def priors(model: Model) -> list[tuple[str, str, str]]:
    """Return each parameter's name, its prior, and the range that holds 95% of that."""
    prior = Hyperprior(model)
    low, high = prior.interval()
    rows = []
    for slot, (label, setting) in enumerate(zip(model.labels, model.settings, strict=True)):
        if isinstance(setting, Prior):
            keywords = ", ".join(f"{key} = {number(value)}" for key, value in setting.keywords)
            rows.append(
                (
                    label,
                    f"{setting.distribution}({keywords})",
                    f"{number(low[slot])} to {number(high[slot])}",
                )
            )
        else:
            rows.append((label, "fixed", f"{setting:.8g}"))
    for name, centre, sd in zip(model.coefficients, *model.mean.prior, strict=True):
        ends = " to ".join(number(centre + z * sd, sd) for z in (-1.96, 1.96))
        rows.append((name, f"Normal(mu = {number(centre, sd)}, sigma = {number(sd)})", ends))
    return rows


def code(posterior: Posterior) -> str:
    """Return Python that fits the same model, with every prior spelt out, to a frame `data`."""
    model, record = posterior.model, posterior.record
    kernels = {type(leaf).__name__ for leaf in model.kernel.leaves()}
    kernels |= {"Function"} if model.mean.signal else set()
    names = sorted({"GP", "Noise", "Prior", "between", type(model.family).__name__, *kernels})
    options = {
        "seed": record.seed,
        "cores": record.cores,
        "solver": record.solver,
        **record.options,
    }
    keywords = ", ".join(f"{key}={value!r}" for key, value in options.items())
    return (
        f"from bayesgp import {', '.join(names)}\n\n"
        f"kernel = {model.kernel!r}\n"
        f"mean = {mean_as_code(model.written.mean)}\n"
        f"gp = GP(kernel, mean=mean, noise={model.noise!r}, family={model.family!r})\n"
        f"fit = gp.fit(data, {model.schema.response.name!r}, {keywords})"
    )
