"""One run of a sampler on one likelihood, judged and recorded."""

from functools import cache, lru_cache
from importlib.metadata import version

import numpy as np

from bayesgp import __version__
from bayesgp.arrays import Array
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.anchors import anchored
from bayesgp.inference.coefficients import draw_coefficients
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.latent_chains import LatentDraws
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.places import sampling_prior
from bayesgp.inference.sample import Options, Outcome, sample
from bayesgp.inference.shear import sheared
from bayesgp.inference.stand_in import density_of
from bayesgp.model.function import FunctionError
from bayesgp.model.model import Model
from bayesgp.posterior.draws import Posterior, Record, evenly, sampled_scalars
from bayesgp.runtime.progress import progress_bar
from bayesgp.sampling.chains import Draws
from bayesgp.sampling.convergence import divergences, shortfalls
from bayesgp.sampling.hints import Start
from bayesgp.solvers.choice import CAP_REMEDY

_EDGE_TRIALS = 200


def run_once(
    likelihood: Likelihood,
    data: Data,
    options: Options,
    seed: int,
    notes: list[str],
    starts: list[Start] | None = None,
) -> Posterior:
    """Sample until the draws are good. `starts` replaces the search for modes."""
    by_pymc = options.sampler == "nuts" or options.latent
    prior = (
        Hyperprior(likelihood.model) if by_pymc else sheared(sampling_prior(likelihood), likelihood)
    )
    starts, rng = starts if prior.is_as_in_pymc else None, np.random.default_rng(seed)
    if likelihood.needs_latent:
        with (
            progress_bar("Finding modes", None, options.progress) as bar,
            np.errstate(all="ignore"),
        ):
            likelihood, starts = anchored(likelihood, rng, lambda: bar.update(0), starts, prior)

    @lru_cache(1)
    def judge(draws: Draws) -> tuple[Array, Array, list[str]]:
        chains, length, d = draws.u.shape
        theta = prior.theta(draws.u.reshape(chains * length, d)).reshape(chains, length, -1)
        return theta, *_judged(likelihood, theta, draws, seed)

    def is_good(draws: Draws) -> bool:
        if not likelihood.remembers:  # Its coefficients cost a factorisation a draw, so wait.
            scalars = {str(place): draws.u[..., place] for place in range(prior.size)}
            if shortfalls(scalars):
                return False
        return not judge(draws)[2]

    if prior.size or options.latent or likelihood.needs_latent:
        density = density_of(prior, likelihood)
        outcome = sample(density, options, rng, is_good, starts)
    else:
        outcome = Outcome(Draws(np.empty((1, 1, 0)), {}), "none", [])
    draws = outcome.draws
    theta, coefficients, failed = judge(draws)
    _require_room(likelihood, theta)
    _require_defined(likelihood, prior, draws.u)
    if outcome.sampler == "nuts":
        failed += divergences(draws.statistics["diverging"])
    record = Record(
        likelihood.solver.name,
        outcome.sampler,
        seed,
        likelihood.cores,
        versions(),
        notes + outcome.notes + _naming_notes(likelihood.model) + floor_notes(likelihood, theta),
        failed,
        options.progress,
        options.changed(),
    )
    return Posterior(
        likelihood.model,
        data,
        theta,
        coefficients,
        _at_sites(likelihood, draws),
        draws.statistics,
        record,
        likelihood.cavities,
        draws.kept if isinstance(draws, LatentDraws) else None,
    ).using(likelihood)


def _at_sites(likelihood: Likelihood, draws: Draws) -> Array | None:
    """Return any draws of F at the sites. PyMC gives them for each row."""
    if draws.latent is None or isinstance(draws, LatentDraws):
        return draws.latent
    return draws.latent[..., likelihood.replicates.row_of_site]


def _judged(
    likelihood: Likelihood, theta: Array, draws: Draws, seed: int
) -> tuple[Array, list[str]]:
    if not isinstance(draws, LatentDraws):
        return completed(likelihood, theta, _at_sites(likelihood, draws), seed)
    scalars = sampled_scalars(likelihood.model, theta, draws.coefficients)
    rows = likelihood.replicates.row_of_site[draws.traced]
    scalars |= {f"F[{rows[place]}]": draws.trace[..., place] for place in draws.slowest()}
    return draws.coefficients, shortfalls(scalars)


def completed(
    likelihood: Likelihood, theta: Array, latent: Array | None, seed: int
) -> tuple[Array, list[str]]:
    """Draw the mean's coefficients, and check the convergence of all that will be reported."""
    model, thetas = likelihood.model, theta.reshape(-1, theta.shape[-1])
    # A lone draw stands for the whole posterior, so it is the coefficients' mean.
    rng = np.random.default_rng([seed, 1]) if len(thetas) > 1 else None
    coefficients = draw_coefficients(likelihood, thetas, rng).reshape(
        *theta.shape[:2], model.mean.size
    )
    scalars = sampled_scalars(model, theta, coefficients)
    if latent is not None:
        scalars |= {
            f"F[{row}]": latent[..., site]
            for site, row in enumerate(likelihood.replicates.row_of_site)
        }
    return coefficients, shortfalls(scalars)


def _require_room(likelihood: Likelihood, theta: Array) -> None:
    """Refuse draws that come near a solver's cap on harmonics, which would have cut them short."""
    shorter = theta.min(axis=(0, 1))
    shorter[likelihood.model.free] *= 0.85
    if reason := likelihood.beyond_cap(shorter):
        raise InputError(f"The posterior reaches the limit of this solver. {reason} {CAP_REMEDY}")


def _require_defined(likelihood: Likelihood, prior: Hyperprior, u: Array) -> None:
    """Refuse a posterior that presses against values at which the mean function fails.

    The sampler rejected those, so they would act as a prior that the user never stated.
    """
    if likelihood.signal_at is None or not prior.size:
        return
    points = evenly(u.reshape(-1, prior.size), _EDGE_TRIALS)
    steps = points - np.random.default_rng(0).permutation(points)
    failures = []
    for theta in prior.theta(points + 0.3 * steps):
        try:
            likelihood.signal_at.is_finite(theta)
        except FunctionError as error:
            failures.append(error)
    if len(failures) > 0.02 * len(points):
        raise InputError(f"The posterior reaches values where the mean fails. {failures[0]}")


def _naming_notes(model: Model) -> list[str]:
    """Say which of a lone mean function's parameters could not keep their names."""
    functions = model.mean.signal.functions if model.mean.signal else ()
    given = [name for name, _ in functions[0].parameters] if len(functions) == 1 else []
    return [
        f"The mean function's {name} is reported as {label}, because {name} means something else."
        for name, label in zip(given, model.labels, strict=False)
        if name != label
    ]


def floor_notes(likelihood: Likelihood, theta: Array) -> list[str]:
    """Say if the noise is at its numerical floor, and refuse one that was fixed below it."""
    if (level := likelihood.model.noise_parameter) is None:
        return []
    thetas = theta.reshape(-1, theta.shape[-1])
    thetas = thetas[:: 1 + len(thetas) // 50]
    floor = likelihood.noise.floor(thetas)[:, 0]
    least = np.array([likelihood.noise.stated(one).min() for one in thetas])
    if np.mean(least < 3 * floor) < 0.05:
        return []
    model = likelihood.model
    forced = not level.is_free and np.isin(likelihood.noise.amplitudes, model.free).any()
    if forced and np.median(floor) ** 0.5 > 1e-3 * model.scale.sd > 0:
        raise InputError(
            "No curve passes through these data with so little noise: rows with the same, or "
            "nearly the same, inputs have different responses. Leave the noise free."
        )
    return [
        f"The noise is at its numerical floor, an sd of about {np.median(floor) ** 0.5:.2g} (a "
        "millionth of the amplitude). The fit interpolates, and smaller noise cannot be resolved."
    ]


@cache
def versions() -> dict[str, str]:
    """Return the versions of the libraries that decide the draws."""
    return {"bayesgp": __version__} | {
        name: version(name) for name in ("numpy", "scipy", "pymc", "arviz")
    }
