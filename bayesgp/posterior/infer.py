"""From a resolved model to a `Posterior`: by sampling, or from the user's own draws."""

import secrets
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from bayesgp import __version__
from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.errors import InputError, require_count
from bayesgp.joint.density import Density
from bayesgp.joint.hyperprior import Hyperprior
from bayesgp.model.resolved import Model
from bayesgp.posterior.draws import Posterior, Record, read_theta, read_variable, sampled_scalars
from bayesgp.sampling.chains import Draws
from bayesgp.sampling.convergence import divergences, shortfalls
from bayesgp.sampling.run import Options, Outcome, sample
from bayesgp.solvers.choice import CAP_REMEDY, beyond_cap
from bayesgp.solvers.cores import available_cores, one_blas_thread
from bayesgp.solvers.likelihood import Likelihood


def whole_seed(seed: int | np.random.Generator | None) -> int:
    """Return a seed that can be recorded, making one up if there is none."""
    if seed is None:
        return secrets.randbits(32)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    require_count(seed, "seed", least=0)
    return int(seed)


def prepare(model: Model, data: Data, solver: str, cores: int | None) -> Likelihood:
    """Set up the solver for `data`."""
    if cores is not None:
        require_count(cores, "cores")
    with one_blas_thread():
        return Likelihood(model, data.X, data.y, solver, int(cores or available_cores()))


def infer(
    likelihood: Likelihood, data: Data, options: Options, seed: int, notes: list[str]
) -> Posterior:
    """Sample the posterior, or with every parameter fixed, wrap those values as one draw."""
    prior = Hyperprior(likelihood.model)
    judged: dict[int, tuple[Array, Array, list[str]]] = {}

    def judge(draws: Draws) -> tuple[Array, Array, list[str]]:
        chains, length, d = draws.u.shape
        if length not in judged:
            theta = prior.theta(draws.u.reshape(chains * length, d)).reshape(chains, length, -1)
            judged[length] = theta, *_complete(likelihood, theta, draws.latent, seed)
        return judged[length]

    with one_blas_thread():
        if prior.size or options.latent:
            density, rng = Density(prior, likelihood), np.random.default_rng(seed)
            outcome = sample(density, options, rng, lambda draws: not judge(draws)[2])
        else:
            outcome = Outcome(Draws(np.empty((1, 1, 0)), {}), "none", [])
        theta, coefficients, failed = judge(outcome.draws)
    _require_room(likelihood, theta)
    statistics = outcome.draws.statistics
    if outcome.sampler == "nuts":
        failed += divergences(statistics["diverging"])
    notes = notes + outcome.notes + _floor_notes(likelihood, theta)
    record = Record(
        likelihood.solver.name,
        outcome.sampler,
        seed,
        likelihood.cores,
        _versions(),
        notes,
        failed,
        options.progress,
        options.changed(),
    )
    posterior = Posterior(
        likelihood.model, data, theta, coefficients, outcome.draws.latent, statistics, record
    )
    vars(posterior)["likelihood"] = likelihood.observing(likelihood.y)
    return posterior


def adopt(likelihood: Likelihood, data: Data, idata: Any, notes: list[str]) -> Posterior:
    """Wrap draws that the user made from one of this model's PyMC forms."""
    model = likelihood.model
    groups = getattr(idata, "children", {})
    draws = groups.get("posterior", idata)
    if not {"chain", "draw"} <= set(getattr(draws, "dims", ())):
        raise InputError("from_posterior needs the result of pm.sample, or its posterior group.")
    if not np.array_equal(groups.get("observed_data", {}).get("Y", data.y), data.y):
        raise InputError("These draws were fitted to other responses. Pass the same X and y.")

    for parameter in (parameter for parameter in model.parameters if not parameter.is_free):
        if parameter.name in draws and not np.allclose(
            draws[parameter.name], model.fixed[parameter.slots]
        ):
            raise InputError(
                f"This GP fixes {parameter.name}, but the draws differ. Use the GP that made them."
            )
    theta = read_theta(model, draws)
    latent = read_variable(draws, "F", len(data.y)) if "F" in draws else None
    stats = groups["sample_stats"].data_vars if "sample_stats" in groups else {}
    statistics = {
        k: v.values
        for k, v in stats.items()
        if v.shape == theta.shape[:2] and v.dtype.kind in "bif"
    }
    coefficients, failed = _complete(likelihood, theta, latent, 0)
    failed += divergences(statistics["diverging"]) if "diverging" in statistics else []
    notes = notes + _floor_notes(likelihood, theta)
    record = Record(
        likelihood.solver.name, "external", 0, likelihood.cores, _versions(), notes, failed
    )
    return Posterior(model, data, theta, coefficients, latent, statistics, record)


def _complete(
    likelihood: Likelihood, theta: Array, latent: Array | None, seed: int
) -> tuple[Array, list[str]]:
    """Draw the mean's coefficients, and check the convergence of all that will be reported."""
    model, thetas = likelihood.model, theta.reshape(-1, theta.shape[-1])
    # A lone draw stands for the whole posterior, so it is the coefficients' mean.
    rng = np.random.default_rng([seed, 1]) if len(thetas) > 1 else None
    coefficients = likelihood.draw_coefficients(thetas, rng).reshape(
        *theta.shape[:2], model.mean.size
    )
    scalars = sampled_scalars(model, theta, coefficients)
    if latent is not None:
        scalars |= {f"F[{row}]": latent[..., row] for row in range(latent.shape[-1])}
    return coefficients, shortfalls(scalars)


def _require_room(likelihood: Likelihood, theta: Array) -> None:
    """Refuse draws that come near a solver's cap on harmonics, which would have cut them short."""
    model = likelihood.model
    if likelihood.solver.name == "dense":
        return
    shorter = theta.min(axis=(0, 1))
    shorter[model.free] *= 0.85
    if reason := beyond_cap(model.covariance, shorter):
        raise InputError(
            f"The posterior reaches the limit of the state-space solver. {reason} {CAP_REMEDY}"
        )


def _floor_notes(likelihood: Likelihood, theta: Array) -> list[str]:
    thetas = theta.reshape(-1, theta.shape[-1])
    thetas = thetas[:: 1 + len(thetas) // 50]
    floor = likelihood.noise.floor(thetas)[:, 0]
    least = np.array([likelihood.noise.stated(one).min() for one in thetas])
    if np.mean(least < 3 * floor) < 0.05:
        return []
    model = likelihood.model
    forced = (
        not model.noise_parameter.is_free and np.isin(likelihood.noise.amplitudes, model.free).any()
    )
    if forced and np.median(floor) ** 0.5 > 1e-3 * model.schema.response.sd > 0:
        raise InputError(
            "No curve passes through these data with so little noise: rows with the same, or "
            "nearly the same, inputs have different responses. Leave the noise free."
        )
    return [
        f"The noise is at its numerical floor, an sd of about {np.median(floor) ** 0.5:.2g} (a "
        "millionth of the amplitude). The fit interpolates, and smaller noise cannot be resolved."
    ]


@cache
def _versions() -> dict[str, str]:
    return {"bayesgp": __version__} | {
        name: version(name) for name in ("numpy", "scipy", "pymc", "arviz")
    }
