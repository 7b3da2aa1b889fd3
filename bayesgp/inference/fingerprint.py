"""A short label that says which model and data some draws belong to.

It has a digest for each thing that can differ, so that a refusal can name the one that does.
"""

import hashlib
import math
from dataclasses import astuple, dataclass, fields
from enum import StrEnum
from typing import Self

import numpy as np
import pandas as pd

from bayesgp.data.table import Data
from bayesgp.model.covariance import Factor
from bayesgp.model.function import FunctionError
from bayesgp.model.model import Model
from bayesgp.model.offset_sizes import Unexplained
from bayesgp.model.parameters import Role
from bayesgp.model.priors import Prior
from bayesgp.model.signal_setup import usual_values

VARIABLE = "fingerprint"
DIMENSION = "bayesgp_model"
"""The name under which draws carry the label: as a coordinate of `VARIABLE`, or an attribute."""

PARTS = ("inputs", "responses", "kernel", "mean", "noise", "priors", "order")
"""Causes come before their effects: other data also change the default priors."""


class Form(StrEnum):
    """How a GP stands in a PyMC model."""

    ALONE = ""
    """It is the whole model."""
    MARGINAL = "marginal"
    """It is integrated out of one likelihood in the user's model."""
    OFFSET = "offset"
    """The same, with an offset that the draws must hold."""
    LATENT = "latent"
    """It is a latent f, and only the user's model knows what was observed."""


@dataclass(frozen=True)
class Fingerprint:
    """A digest for each of `PARTS`, and the names of anything `added` to the model's density.

    With an offset, the default priors go by what that left `unexplained`, which only the user's
    model could tell. So those numbers travel here too.
    """

    digests: dict[str, str]
    approximate: bool = False
    form: Form = Form.ALONE
    added: tuple[str, ...] = ()
    unexplained: Unexplained | None = None

    def __str__(self) -> str:
        own = ".".join(self.digests.values()) + "~" * self.approximate
        sizes = map(repr, astuple(self.unexplained)) if self.unexplained else ()
        form = ",".join([self.form, *sizes])
        # PyMC allows no slash in a variable's name.
        return "/".join([f"{own}@{form}" if form else own, *self.added])

    @classmethod
    def parse(cls, label: str) -> Self:
        """Undo `str`."""
        own, *added = label.split("/")
        own, _, rest = own.partition("@")
        form, *sizes = rest.split(",")
        unexplained = Unexplained(*map(float, sizes)) if sizes else None
        digests = dict(zip(PARTS, own.removesuffix("~").split("."), strict=False))
        return cls(digests, own.endswith("~"), Form(form), tuple(added), unexplained)

    @classmethod
    def of(cls, model: Model, data: Data, approximate: bool, form: Form = Form.ALONE) -> Self:
        """Digest a model and its data. Only "order" depends on the order of the rows."""
        # The same columns in another order are the same inputs.
        names = sorted(model.schema.names)
        X = data.X[:, list(map(model.schema.index, names))]
        inputs, rows = (
            pd.util.hash_pandas_object(pd.DataFrame(table), index=False).to_numpy()
            for table in (X, np.column_stack([X, data.y]))
        )
        terms = [
            sorted(_form(factor, names) for factor in term.factors)
            for term in model.covariance.terms
        ]
        parts = {
            "inputs": int(inputs.sum()),
            "responses": int(rows.sum()),
            "kernel": sorted(terms),
            "mean": _mean(model, data, names),
            "noise": _observation(model, names),
            "priors": _priors(model),
            "order": hashlib.sha256(rows.tobytes()).hexdigest(),
        }
        digests = {part: hashlib.sha256(repr(parts[part]).encode()).hexdigest() for part in PARTS}
        return cls({part: digest[:5] for part, digest in digests.items()}, approximate, form)


def _mean(model: Model, data: Data, names: list[str]) -> tuple[object, ...]:
    """Describe the linear term. Functions and fixed slopes are known only by their values."""
    mean = model.mean
    linear = mean.size, sorted(names.index(column.name) for column in mean.columns)
    if not mean.has_offset:
        return linear
    # Not the priors' medians, at which many a function is zero.
    _, parameters = usual_values(mean.signal.settings if mean.signal else [], 2)
    try:
        values = mean.offset(data.X, parameters)
    except FunctionError:
        return (*linear, "undefined")
    size = np.abs(values).max() or 1.0
    shape = np.quantile(2 + values / size, [0, 0.2, 0.4, 0.6, 0.8, 1])
    return (*linear, f"{size:.6g}", f"{shape.sum():.6g}")


def _observation(model: Model, names: list[str]) -> tuple[object, ...]:
    family, noise = model.family, model.noise
    columns = [*(noise.columns if noise else ()), *filter(None, [family.column])]
    return (
        type(family).__name__,
        family.link.name,
        noise and noise.quantity,
        *map(names.index, columns),
    )


def _form(factor: Factor, names: list[str]) -> str:
    """Describe a factor apart from its parameters. Its name ties those to it."""
    kernel = factor.kernel
    apart = ("columns", "amplitude", *kernel.shape)
    # Options at their defaults are left out, so that a new option does not disown older draws.
    options = [
        (field.name, getattr(kernel, field.name))
        for field in fields(kernel)
        if field.name not in apart and getattr(kernel, field.name) != field.default
    ]
    places = sorted(names.index(column.name) for column in factor.columns)
    return repr((type(kernel).__name__, places, options))


def _priors(model: Model) -> list[tuple[str, str]]:
    """List every prior and fixed value, without the last digits, which depend on the machine."""
    own = [
        (parameter.name if parameter.role is not Role.NOISE_STEP else "", _rounded(setting))
        for parameter in model.parameters
        for _, setting in sorted(zip(parameter.labels, parameter.settings, strict=True))
    ]
    coefficients = [
        ("", f"{1 + centre / sd:.8g} {sd:.8g}")
        for centre, sd in zip(*model.mean.prior, strict=True)
    ]
    return sorted(own + coefficients, key=lambda pair: pair[0] or pair[1])


def _rounded(setting: Prior | float) -> str:
    if not isinstance(setting, Prior):
        return f"{setting:.12g}"
    keywords = dict(setting.keywords)
    if setting.distribution == "LogNormal" and abs(keywords.get("mu", math.inf)) < 1:
        keywords["mu"] = round(keywords["mu"], 8) + 0.0  # Near zero, every digit may be rounding.
    return " ".join([setting.distribution, *(f"{k}={v:.8g}" for k, v in keywords.items())])
