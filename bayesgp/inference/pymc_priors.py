"""A model's priors as named variables of the current PyMC model.

Every name and dimension starts with a `prefix`, which keeps two GPs in one model apart.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayesgp.model.model import Model
from bayesgp.model.names import identifier
from bayesgp.model.parameters import Parameter
from bayesgp.model.priors import Prior


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Override PyTensor's floatX while a function runs. K needs every digit."""

    @wraps(function)
    def wrapped(*arguments: P.args, **keywords: P.kwargs) -> R:
        with pytensor.config.change_flags(floatX="float64"):
            return function(*arguments, **keywords)

    return wrapped


def hyperpriors(gp: Model, prefix: str = "") -> Any:
    """Add a named variable for each free parameter, and return theta."""
    variables = {p.name: _variable(gp, p, prefix) for p in gp.parameters}
    if gp.noise_parameter and gp.noise_parameter.is_free:
        for name, value in gp.derived(variables[gp.noise_parameter.name]).items():
            pm.Deterministic(prefix + name, value)
    theta = pt.concatenate([pt.atleast_1d(variable) for variable in variables.values()])
    for name, sds in gp.noise_by_label(theta, pt.exp).items():
        pm.Deterministic(prefix + name, sds, dims=_dimension_of(gp, name, prefix))
    return theta


def white_coefficients(gp: Model, prefix: str = "") -> Any:
    """Add the mean's coefficients, each given those before it, and return them whitened."""
    white, centres, root = pt.zeros(gp.mean.size), gp.mean.prior[0], gp.mean.root
    for name, own in gp.named_coefficients(np.arange(gp.mean.size)).items():
        expected = centres[own] + root[own] @ white
        if own.ndim == 0:
            sd = root[own, own]
            white = white[own].set((pm.Normal(prefix + name, expected, sd) - expected) / sd)
        else:  # The effects of labels average zero, so the last follows from the others.
            white = white[own[:-1]].set(pm.Normal(f"{prefix}{name}_white", shape=len(own) - 1))
            effects = centres[own] + root[own] @ white
            pm.Deterministic(prefix + name, effects, dims=_dimension_of(gp, name, prefix))
    return white


def _dimension_of(gp: Model, name: str, prefix: str) -> str:
    return dimension(prefix + gp.dimensions[name], gp.coordinates[gp.dimensions[name]])


def dimension(name: str, labels: Any) -> str:
    """Add a dimension, and return its name, which a nested model lengthens as a variable's."""
    model = pm.modelcontext(None)
    model.add_coord(whole := str(model.name_for(name)), labels)
    return whole


def _variable(gp: Model, parameter: Parameter, prefix: str) -> Any:
    name, settings = prefix + parameter.name, parameter.settings
    if parameter.dimension is None:
        return scalar_variable(name, settings[0])
    if not parameter.is_free:
        return pt.as_tensor(np.array(settings))
    labels, dims = gp.coordinates[parameter.dimension], _dimension_of(gp, parameter.name, prefix)
    priors = [setting for setting in settings if isinstance(setting, Prior)]
    forms = {(prior.distribution, tuple(dict(prior.keywords))) for prior in priors}
    if len(priors) == len(settings) and len(forms) == 1:
        distribution, keys = forms.pop()
        keywords = {key: np.array([dict(p.keywords)[key] for p in priors]) for key in keys}
        return _distributed(distribution, name, **keywords, dims=dims)
    names = [f"{name}_{i}_{identifier(label)}" for i, label in enumerate(labels)]
    return pm.Deterministic(name, pt.stack(list(map(scalar_variable, names, settings))), dims=dims)


def scalar_variable(name: str, setting: Prior | float) -> Any:
    """Return a constant, or add a variable with this prior to the current model."""
    if not isinstance(setting, Prior):
        return pt.as_tensor(np.float64(setting))
    keywords = {key: np.float64(value) for key, value in setting.keywords}
    return _distributed(setting.distribution, name, **keywords)


def _distributed(distribution: str, name: str, **keywords: Any) -> Any:
    if distribution == "LogitNormal":  # PyMC gives it no transform, so samplers would leave (0, 1).
        keywords["default_transform"] = pm.distributions.transforms.logodds
    if distribution == "LogNormal" and "shift" in keywords:
        shift, excess = keywords.pop("shift"), f"{name}_excess"
        return pm.Deterministic(
            name, shift + pm.LogNormal(excess, **keywords), dims=keywords.get("dims")
        )
    return getattr(pm, distribution)(name, **keywords)
