"""The model in PyMC.

θ, β  ~ hyperpriors
F | X ~ N(mean, K)
Y | F ~ N(F, β⁻¹I), or another family
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.marked_model import MarkedModel
from bayesgp.inference.ops import CovarianceMatrix, LogLikelihood, Simulate
from bayesgp.model.model import Model
from bayesgp.model.names import identifier
from bayesgp.model.noise import LATENT_JITTER
from bayesgp.model.parameters import Parameter
from bayesgp.model.priors import Prior
from bayesgp.solvers.dense import Dense


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Override PyTensor's floatX while a function runs. K needs every digit."""

    @wraps(function)
    def wrapped(*arguments: P.args, **keywords: P.kwargs) -> R:
        with pytensor.config.change_flags(floatX="float64"):
            return function(*arguments, **keywords)

    return wrapped


@in_float64
def marginal_model(likelihood: Likelihood) -> pm.Model:
    """Return the model with F integrated out: Y ~ N(mean, K + β⁻¹I)."""

    def draw(theta: Any, size: Any) -> Any:
        seed = pm.Uniform.dist(0, 2.0**53, size=size)
        return pt.vectorize(Simulate(likelihood), signature="(p),()->(n)")(theta, seed)

    def logp(y: Any, theta: Any) -> Any:
        return LogLikelihood(likelihood)(theta, y)[0]

    with _empty_model(likelihood) as model:
        theta = _hyperpriors(likelihood.model)
        pm.CustomDist(
            "Y",
            theta,
            dist=draw,
            logp=logp,
            signature="(p)->(n)",
            class_name="MarginalGP",
            observed=likelihood.y,
            dims="observation",
        )
    return model


@in_float64
def latent_model(likelihood: Likelihood) -> pm.Model:
    """Return the literal model, with F as a named variable in non-centred form."""
    gp, replicates = likelihood.model, likelihood.replicates
    assert isinstance(likelihood.solver, Dense)
    if (
        gp.noise
        and gp.noise.setting == 0
        and (gp.known_place is None or not likelihood.X[:, gp.known_place].all())
    ):
        raise InputError("With no noise, Y equals F and F cannot be sampled. Use latent=False.")
    noise, sites = gp.noise_at(likelihood.X), len(replicates.sites)

    with _empty_model(likelihood) as model:
        theta = _hyperpriors(gp)
        mean = gp.mean.centre + _mean(gp, likelihood.linear.mean_design)

        jitter = LATENT_JITTER * noise.signal_variance(theta) * np.eye(sites)
        K = CovarianceMatrix(likelihood.solver)(theta) + jitter
        white = pm.Normal("F_white", shape=sites)
        at_sites = mean + pt.linalg.cholesky(K) @ white
        F = pm.Deterministic("F", at_sites[replicates.site_of_row], dims="observation")
        given = gp.given(theta, noise.stated(theta, pt.exp), likelihood.X)
        gp.family.observe(F, given, observed=likelihood.y, dims="observation")
    return model


def _mean(gp: Model, design: Array) -> Any:
    """Add the mean's coefficients, each given those before it, and return their effect."""
    white: list[Any] = []
    for name, centre, row in zip(gp.coefficients, gp.mean.prior[0], gp.mean.root, strict=True):
        sd = row[len(white)]
        expected = centre + sum(weight * b for weight, b in zip(row, white, strict=False) if weight)
        white.append((pm.Normal(name, expected, sd) - expected) / sd)
    return sum(b * column for b, column in zip(white, design.T, strict=True))


def _empty_model(likelihood: Likelihood) -> pm.Model:
    observations = np.arange(len(likelihood.y))
    return MarkedModel(
        coords={**likelihood.model.coordinates, "observation": observations}, model=None
    )


def _hyperpriors(gp: Model) -> Any:
    """Add a named variable for each free parameter, and return theta."""
    variables = {parameter.name: _variable(parameter) for parameter in gp.parameters}
    if gp.noise_parameter and gp.noise_parameter.is_free:
        for name, value in gp.derived(variables[gp.noise_parameter.name]).items():
            pm.Deterministic(name, value)
    return pt.concatenate([pt.atleast_1d(variable) for variable in variables.values()])


def _variable(parameter: Parameter) -> Any:
    name, settings = parameter.name, parameter.settings
    if parameter.dimension is None:
        return scalar_variable(name, settings[0])
    if not parameter.is_free:
        return pt.as_tensor(np.array(settings))
    priors = [setting for setting in settings if isinstance(setting, Prior)]
    forms = {(prior.distribution, tuple(dict(prior.keywords))) for prior in priors}
    if len(priors) == len(settings) and len(forms) == 1:
        distribution, keys = forms.pop()
        keywords = {key: np.array([dict(p.keywords)[key] for p in priors]) for key in keys}
        return _distributed(distribution, name, **keywords, dims=parameter.dimension)
    names = [f"{name}_{i}_{identifier(c.name)}" for i, c in enumerate(parameter.columns)]
    elements = list(map(scalar_variable, names, settings))
    return pm.Deterministic(name, pt.stack(elements), dims=parameter.dimension)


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
