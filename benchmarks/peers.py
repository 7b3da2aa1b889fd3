"""A resolved bayesgp model written again in `pm.gp` and in NumPyro with tinygp.

The priors are the same log-normals, and the intercept is the same constant covariance.
"""

import multiprocessing
import operator
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial, reduce

import numpy as np
from threadpoolctl import threadpool_limits

import bayesgp as bg


def _kernel(model, theta, elementary):
    """Sum the model's terms, with each factor built by `elementary(factor, values)`."""
    terms = (
        reduce(operator.mul, (elementary(f, theta[f.slots]) for f in term.factors))
        * theta[term.amplitude] ** 2
        for term in model.covariance.terms
    )
    return reduce(operator.add, terms)


def _theta(model, log_normal, concatenate):
    parts = []
    for parameter in model.parameters:
        if parameter.is_free:
            priors = [dict(prior.keywords) for prior in parameter.settings]
            mu, sigma = (np.array([prior[key] for prior in priors]) for key in ("mu", "sigma"))
            parts.append(log_normal(parameter.name, mu, sigma) + priors[0].get("shift", 0))
        else:
            parts.append(np.array(parameter.settings))
    return concatenate(parts)


def centred(X, data):
    """Shift inputs to the training mean, because `pm.gp` expands squared distances."""
    return X - data.X.mean(axis=0)


def _pymc_covariance(model, data):
    """Add the hyperpriors to the current model, and return theta and the covariance."""
    import pymc as pm
    import pytensor.tensor as pt

    d = data.X.shape[1]

    def elementary(factor, values):
        options = {"input_dim": d, "active_dims": list(factor.places)}
        match factor.kernel:
            case bg.Periodic():
                return pm.gp.cov.Periodic(period=values[1], ls=values[0] / 2, **options)
            case bg.RationalQuadratic():
                return pm.gp.cov.RatQuad(alpha=values[-1], ls=values[:-1], **options)
            case bg.Group():
                labels = data.X[:, factor.places[0]]
                return np.equal.outer(labels, labels).astype(float)
            case bg.RBF():
                return pm.gp.cov.ExpQuad(ls=values, **options)
        return getattr(pm.gp.cov, type(factor.kernel).__name__)(ls=values, **options)

    theta = _theta(model, pm.LogNormal, pt.concatenate)
    return theta, _kernel(model, theta, elementary) + model.mean.width**2


def pymc_latent(model, data):
    """Return a `pm.Model` with a `pm.gp.Latent` at the distinct inputs, and PyMC's own family."""
    import pymc as pm

    sites, index = np.unique(centred(data.X, data), axis=0, return_inverse=True)
    with pm.Model() as peer:
        theta, covariance = _pymc_covariance(model, data)
        F = model.mean.centre + pm.gp.Latent(cov_func=covariance).prior("F", sites)[index]
        noise = 1 / theta[model.noise_parameter.start] if model.noise else 0.0
        model.family.observe(F, model.given(theta, noise, data.X), observed=data.y)
    return peer


def pymc_marginal(model, data):
    """Return a `pm.Model` and its `pm.gp.Marginal`."""
    import pymc as pm

    with pm.Model() as peer:
        theta, covariance = _pymc_covariance(model, data)
        gp = pm.gp.Marginal(cov_func=covariance)
        sigma = theta[model.noise_parameter.start] ** -0.5
        gp.marginal_likelihood("Y", centred(data.X, data), data.y - model.mean.centre, sigma=sigma)
    return peer, gp


def sample_pymc(model, data, draws, seed, chains=4):
    """Run chains of nutpie on two cores, and return the posterior."""
    import pymc as pm

    peer = pymc_marginal(model, data)[0] if model.family.is_conjugate else pymc_latent(model, data)
    with peer, threadpool_limits(1):
        options = {"chains": chains, "cores": 2, "random_seed": seed, "progressbar": False}
        # By default PyMC lifts the limit again, and BLAS's threads then compete with the chains.
        idata = pm.sample(draws, tune=draws, nuts_sampler="nutpie", blas_cores=None, **options)
    return idata.posterior.dataset


@cache
def two_processes():
    """Return a pool that lasts, so that a timed run does not pay for importing JAX."""
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


def sample_numpyro(model, data, draws, seed):
    """Run four chains of NumPyro's NUTS on tinygp, two in each of two processes.

    NumPyro's own parallel chains took more memory with every gradient, until there was none left.
    """
    import xarray as xr

    halves = list(two_processes().map(partial(_two_chains, model, data, draws), [seed, seed + 100]))
    joined = {name: np.concatenate([half[name] for half in halves]) for name in halves[0]}
    return xr.Dataset({k: (("chain", "draw", f"{k}_"), v) for k, v in joined.items()})


def _two_chains(model, data, draws, seed):
    import jax
    import jax.numpy as jnp
    import numpyro
    import scipy.linalg  # noqa: F401  JAX uses this LAPACK, which must be loaded to be limited.
    from tinygp import GaussianProcess, kernels, transforms

    numpyro.enable_x64()

    def elementary(factor, values):
        euclidean = kernels.L2Distance()
        match factor.kernel:
            case bg.Periodic():
                kernel = kernels.ExpSineSquared(values[1], gamma=2 / values[0] ** 2)
            case bg.Group():
                kernel = kernels.Custom(lambda a, b: jnp.all(a == b).astype(float))
            case bg.RationalQuadratic():
                shape = kernels.RationalQuadratic(alpha=values[-1], distance=euclidean)
                kernel = transforms.Linear(1 / values[:-1], shape)
            case bg.RBF():
                kernel = transforms.Linear(1 / values, kernels.ExpSquared())
            case _:
                shape = getattr(kernels, type(factor.kernel).__name__)(distance=euclidean)
                kernel = transforms.Linear(1 / values, shape)
        if len(factor.places) == data.X.shape[1]:
            return kernel
        assert len(factor.places) == 1
        return transforms.Subspace(factor.places[0], kernel)

    def log_normal(name, mu, sigma):
        return numpyro.sample(name, numpyro.distributions.LogNormal(mu, sigma))

    def program():
        theta = _theta(model, log_normal, jnp.concatenate)
        kernel = _kernel(model, theta, elementary) + model.mean.width**2
        gp = GaussianProcess(
            kernel, centred(data.X, data), diag=1 / theta[model.noise_parameter.start]
        )
        numpyro.sample("Y", gp.numpyro_dist(), obs=data.y - model.mean.centre)

    # Its default start, near 1 whatever the units, would slow its warm-up.
    nuts = numpyro.infer.NUTS(program, init_strategy=numpyro.infer.init_to_median)
    options = {"num_chains": 2, "chain_method": "sequential", "progress_bar": False}
    mcmc = numpyro.infer.MCMC(nuts, num_warmup=draws, num_samples=draws, **options)
    with threadpool_limits(1):
        mcmc.run(jax.random.key(seed))
        return jax.device_get(mcmc.get_samples(group_by_chain=True))
