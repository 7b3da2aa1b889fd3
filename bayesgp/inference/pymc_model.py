"""The model in PyMC.

θ, β  ~ hyperpriors
F | X ~ N(mean, K)
Y | F ~ N(F, β⁻¹I), or another family
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesgp.errors import InputError
from bayesgp.inference import ops
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.marked_model import MarkedModel
from bayesgp.inference.process import Process
from bayesgp.inference.pymc_priors import hyperpriors, in_float64, white_coefficients
from bayesgp.model.noise import LATENT_JITTER
from bayesgp.solvers.dense import Dense

ROWS = "observation"


@in_float64
def latent_model(likelihood: Likelihood) -> pm.Model:
    """Return the literal model, with F as a named variable."""
    gp, X, y = likelihood.model, likelihood.X, likelihood.y
    _require_noise(likelihood)
    with _empty_model(likelihood) as model:
        theta = hyperpriors(gp)
        F = latent("F", likelihood, theta, dims=ROWS)
        given = gp.given(theta, gp.noise_at(X).stated(theta, pt.exp), X)
        gp.family.observe(F, given, observed=y, dims=ROWS)
    return model


@in_float64
def marginal_model(likelihood: Likelihood) -> pm.Model:
    """Return the model with F integrated out."""
    with _empty_model(likelihood) as model:
        theta = hyperpriors(likelihood.model)
        marginal("Y", likelihood, theta, dims=ROWS)
    return model


def latent(name: str, process: Process, theta: Any, *, dims: str, prefix: str = "") -> Any:
    """Add F ~ N(mean, K) at each row, as mean + root(K) · white noise."""
    gp, sites = process.model, process.replicates.sites
    mean = process.expected + process.linear.mean_design @ white_coefficients(gp, prefix)
    if gp.mean.signal:
        mean += ops.MeanFunctions(process)(theta)

    if isinstance(process.solver, Dense):
        jitter = LATENT_JITTER * gp.noise_at(sites).signal_variance(theta)
        K = ops.CovarianceMatrix(process.solver)(theta) + jitter * pt.eye(len(sites))
        deviation = pt.linalg.cholesky(K) @ pm.Normal(f"{name}_white", shape=len(sites))
    else:
        root = ops.RootTimes(process)
        deviation = root(theta, pm.Normal(f"{name}_white", shape=root.columns))
    return pm.Deterministic(name, (mean + deviation)[process.replicates.site_of_row], dims=dims)


def marginal(name: str, likelihood: Likelihood, theta: Any, *, dims: str, offset: Any = 0.0) -> Any:
    """Add the observed Y ~ N(offset + mean, K + β⁻¹I), and its replicate around the fitted F."""
    offset = offset + np.zeros(len(likelihood.y))

    def logp(y: Any, theta: Any, offset: Any) -> Any:
        return ops.LogLikelihood(likelihood)(theta, offset, y)[0]

    def draw(theta: Any, offset: Any, size: Any) -> Any:
        simulate = pt.vectorize(ops.Simulate(likelihood), signature="(p),(n),()->(n)")
        return simulate(theta, offset, _seed(size))

    Y = pm.CustomDist(
        name,
        theta,
        offset,
        dist=draw,
        logp=logp,
        signature="(p),(n)->(n)",
        class_name="MarginalGP",
        observed=likelihood.y,
        dims=dims,
    )
    # Named, but neither free nor deterministic: it costs nothing until it is asked for.
    replicate = ops.Replicate(likelihood)(theta, offset, _seed(None))
    replicate.name = f"{Y.name}_replicate"
    pm.modelcontext(None).add_named_variable(replicate, dims)
    return Y


def _seed(size: Any) -> Any:
    return pm.Uniform.dist(0, 2.0**53, size=size)


def _empty_model(likelihood: Likelihood) -> pm.Model:
    return MarkedModel(coords={ROWS: np.arange(len(likelihood.y))}, model=None)


def _require_noise(likelihood: Likelihood) -> None:
    gp = likelihood.model
    known = gp.known_place is not None and likelihood.X[:, gp.known_place].all()
    if gp.noise and gp.noise.setting == 0 and not known:
        raise InputError("With no noise, Y equals F and F cannot be sampled. Use latent=False.")
