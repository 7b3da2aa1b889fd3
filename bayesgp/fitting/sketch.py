"""A quick posterior for checks that fit many times: the modes, and weighted draws about them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from bayesgp.data.table import Data
from bayesgp.fitting.infer import infer, prepare
from bayesgp.inference.anchors import anchored
from bayesgp.inference.density import Density
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.landmarks import landmarks
from bayesgp.inference.sample import Options
from bayesgp.inference.stand_in import density_of
from bayesgp.model.model import Model
from bayesgp.posterior.balance import resampled
from bayesgp.posterior.draws import Posterior, Record
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.sampling.hints import Landmarks
from bayesgp.sampling.mixture import Mixture
from bayesgp.sampling.modes import find_modes
from bayesgp.sampling.search import Search

DRAWS = 40
_PROPOSALS = 160
_STARTS = 3
_FARTHEST = 6.0
"""In sds beyond the typical distance from a mode. Far out, a stand-in can have any height."""


@dataclass(frozen=True)
class Sketch:
    """A few draws, and log p(y), which is NaN under an approximate solver.

    A family that is not conjugate is represented by its Gaussian stand-in.
    """

    posterior: Posterior
    log_evidence: float


def sketch(model: Model, data: Data, solver: str, seed: int, cores: int = 1) -> Sketch:
    """Search for the modes from a few starts, and resample weighted draws from around them."""
    likelihood, prior = prepare(model, data, solver, cores), Hyperprior(model)
    if not likelihood.solver.is_exact:  # Only a whole fit checks an approximation.
        options = Options(draws=DRAWS, progress=False)
        return Sketch(infer(likelihood, data, options, seed, []), np.nan)
    rng = np.random.default_rng(seed)
    with one_blas_thread(), np.errstate(all="ignore"):
        starts = None
        if likelihood.needs_latent:
            likelihood, starts = anchored(likelihood, rng, _no_progress)
        density = density_of(prior, likelihood)
        if prior.size:
            modes = (
                find_modes(density, starts, [], _no_progress)
                if starts
                else Search(density, _best_landmarks(density, rng), _no_progress).modes
            )
            proposal = Mixture([*modes], softmax([mode.log_mass for mode in modes]))
            u = proposal.draw(_PROPOSALS, rng)
            log_weights = density.values(u) - proposal.log_density(u)
            if likelihood.cavities is not None:
                distances = np.array([min(mode.distance(each) for mode in modes) for each in u])
                log_weights[distances > _FARTHEST + np.sqrt(prior.size)] = -np.inf
        else:
            u, log_weights = np.empty((1, 0)), likelihood.values(model.fixed[None])
    log_evidence = float(logsumexp(log_weights) - np.log(len(u)))
    # Capping the weights at √n times their mean keeps one lucky draw from taking over.
    weights = softmax(np.minimum(log_weights, log_evidence + np.log(len(u)) / 2))
    theta = prior.theta(u[resampled(weights, min(DRAWS, len(u)))])[None]
    record = Record(likelihood.solver.name, "importance", seed, cores, {}, progress=False)
    posterior = Posterior(model, data, theta, theta[..., :0], None, {}, record, likelihood.cavities)
    return Sketch(posterior.using(likelihood), log_evidence)


def _best_landmarks(density: Density, rng: np.random.Generator) -> Landmarks:
    """Keep the highest starts. A period's starts are all kept, since a near miss looks hopeless."""
    marks = landmarks(density, rng)
    if marks.combs:
        return marks
    heights = [density.values(start.candidates).max() for start in marks.starts]
    return replace(marks, starts=[marks.starts[i] for i in np.argsort(heights)[-_STARTS:]])


def _no_progress() -> None:
    pass
