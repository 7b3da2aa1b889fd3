"""A model, its data and its posterior draws: all that a fit consists of."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayesgp.arrays import Array, Indices, starts_run
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.conditioned import Conditioned
from bayesgp.inference.fingerprint import Form
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.pseudo_data import Cavities
from bayesgp.model.model import Model
from bayesgp.model.noise import LATENT_JITTER
from bayesgp.model.parameters import Role
from bayesgp.posterior import approximation
from bayesgp.posterior.approximation import Approximation
from bayesgp.posterior.surroundings import Surroundings
from bayesgp.runtime.cores import available_cores
from bayesgp.runtime.progress import progress_bar
from bayesgp.sampling import convergence
from bayesgp.solvers.normal import ROOT_JITTER

_EXTERNAL_REMEDY = (
    "Do not rely on its results. Run pm.sample with more draws, with a higher `target_accept` if "
    "trajectories diverged, or with priors that tell similar terms apart."
)


@dataclass(frozen=True)
class Record:
    """How the draws were made. `shortfalls` are the criteria for a good fit that they fail."""

    solver: str
    sampler: str
    seed: int
    cores: int
    versions: dict[str, str]
    notes: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    progress: bool = True
    options: dict[str, Any] = field(default_factory=dict)
    """The keywords of `fit` that were not at their defaults."""
    approximation: Approximation | None = None
    mixed_draws: int | None = None
    """If set, results mix so many evenly thinned draws, as they did when the fit was saved."""

    def with_outcome(self, outcome: Approximation) -> Self:
        """Add the outcome of an approximation's self-check."""
        notes, shortfalls = [*self.notes, str(outcome)], self.shortfalls + outcome.shortfalls
        return replace(self, approximation=outcome, notes=notes, shortfalls=shortfalls)

    @property
    def remedy(self) -> str:
        """What to do about the shortfalls."""
        if self.approximation is not None and self.approximation.shortfalls:
            return approximation.REMEDY
        return self.convergence_remedy

    @property
    def convergence_remedy(self) -> str:
        """What to do if the draws fall short."""
        return _EXTERNAL_REMEDY if self.sampler == "external" else convergence.REMEDY


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws with leading dimensions (chain, draw): theta, the mean's coefficients, and maybe F.

    `latent` is F at the sites, for each chain's draws numbered `kept`, or by default for all.
    `cavities` define the Gaussian stand-in of a family that needs one. There are `surroundings` if
    the GP was sampled as one part of the user's own model.
    """

    model: Model
    data: Data
    theta: Array
    coefficients: Array
    latent: Array | None
    statistics: dict[str, Array]
    record: Record
    cavities: Cavities | None = None
    kept: Indices | None = None
    surroundings: Surroundings | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """Costly results that several checks share."""
        return {}

    @cached_property
    def likelihood(self) -> Likelihood:
        """The prepared solver, which is rebuilt after loading or unpickling."""
        cores = min(self.record.cores, available_cores())
        outcome = self.record.approximation
        solver = (outcome.grain or "dense") if outcome else self.record.solver
        return Likelihood(self.model, self.data.X, self.data.y, solver, cores, self.cavities)

    def using(self, likelihood: Likelihood) -> Self:
        """Take over a solver that is already prepared."""
        vars(self)["likelihood"] = likelihood.standing_in(self.cavities)
        return self

    @property
    def thetas(self) -> Array:
        """Theta with the chains laid end to end, (draws, size). This order numbers the draws."""
        return self.theta.reshape(-1, self.model.size)

    @property
    def form(self) -> Form:
        """How the GP stood in the model that was sampled."""
        return self.surroundings.form if self.surroundings else Form.ALONE

    @cached_property
    def offsets(self) -> Array | None:
        """What the user's model adds to f at the training rows, (draws, n), if anything."""
        offsets = self.surroundings.offsets if self.surroundings else None
        shape = len(self.thetas), len(self.data.y)
        return offsets if offsets is None else np.broadcast_to(offsets, shape)

    @property
    def shown_responses(self) -> Array | None:
        """y less any offset's mean, to draw beside the function. None if there is no y."""
        if self.offsets is None:
            return None if self.form is Form.LATENT else self.data.y
        link, given = self.model.family.link, self.model.given(np.median(self.thetas, axis=0))
        rest = link.forward(self.data.y, given) - self.offsets.mean(axis=0)
        return np.asarray(link.inverse(rest, given))

    def require_whole_model(self, task: str) -> None:
        """Refuse a `task` that would have to sample the user's own model again."""
        if self.surroundings:
            raise InputError(
                f"{task} needs the whole model, and this fit is only the GP term of one that you "
                "sampled in PyMC. Sample your model again on the rows in question."
            )

    def require_observations(self) -> None:
        """Refuse whatever needs y, if only the user's own model knows how y depends on f."""
        if self.form is Form.LATENT:
            raise InputError(
                "This needs the observations' likelihood, and a GP from gp.prior has none of its "
                "own. The fit can predict and plot f. For cross-validation use "
                "pm.compute_log_likelihood and az.loo, and for new observations "
                "pm.sample_posterior_predictive."
            )

    def thinned(self, count: int) -> Indices:
        """Return the numbers of at most `count` evenly spaced draws."""
        return evenly(np.arange(len(self.thetas)), count)

    @cached_property
    def complete(self) -> Indices:
        """The numbers of the draws that predictions can use: those whose F is kept, if any is."""
        numbers = np.arange(len(self.thetas)).reshape(self.theta.shape[:2])
        return (numbers if self.kept is None else numbers[:, self.kept]).ravel()

    def without_latent(self) -> "Posterior":
        """Return the same draws, to be conditioned on y and not on F, if there is a y."""
        if self.latent is None or self.form is Form.LATENT:
            return self
        return replace(self, latent=None, kept=None).using(self.likelihood)

    @cached_property
    def distinct(self) -> tuple[Indices, Indices]:
        """The draws at which a chain moved, and for every draw, its place among those."""
        moved = starts_run(self.thetas)
        if self.offsets is not None:
            moved |= starts_run(self.offsets)
        return np.flatnonzero(moved), np.cumsum(moved) - 1

    @cached_property
    def log_likelihood(self) -> Array:
        """log p(y | theta) for every draw, by the stand-in if there is one."""
        self.require_observations()
        # A jump's place is sampled in coordinates of its own, whose Jacobian is part of `lp`.
        has_place = self.model.free_slots(Role.PLACE)
        if self.record.sampler != "surrogate_hmc" or self.latent is not None or has_place:
            distinct, index = self.distinct
            return self.log_likelihood_by(self.likelihood, distinct)[index]
        prior = Hyperprior(self.model)
        values = self.statistics["lp"].ravel() - prior.log_density(prior.unconstrained(self.thetas))
        if self.record.approximation:  # The sampled likelihood was right only up to a constant.
            some = self.thinned(4)
            values += np.mean(self.likelihood.values(self.thetas[some]) - values[some])
        return values

    def log_likelihood_by(
        self, likelihood: Likelihood, draws: Indices, rows: Indices | slice = slice(None)
    ) -> Array:
        """Evaluate the `likelihood` of some `rows` at some `draws`, each with its own offset."""
        if (offsets := self.offsets) is None:
            return likelihood.values(self.thetas[draws])

        def value(draw: int) -> float:
            return likelihood.offset_by(offsets[draw, rows]).value(self.thetas[draw])

        return np.array(likelihood.map(value, draws.tolist()))

    def given_y(self, draw: int, likelihood: Likelihood | None = None) -> Conditioned:
        """Factorise for one draw, with its own offset. `likelihood` may have another solver."""
        self.require_observations()
        likelihood = likelihood or self.likelihood
        if self.offsets is not None:
            likelihood = likelihood.offset_by(self.offsets[draw])
        return likelihood.condition(self.thetas[draw])

    def given_all(self, draw: int) -> Conditioned:
        """Factorise for one draw, conditioning on its F instead of y if F was sampled."""
        if self.latent is None:
            return self.given_y(draw)
        theta, likelihood = self.thetas[draw], self.likelihood
        F = self.latent.reshape(len(self.complete), -1)[self.complete.searchsorted(draw)]
        # F has one value a site, so the rows there must add up to one observation of it.
        replicates = likelihood.replicates
        rows = np.bincount(replicates.site_of_row)[replicates.site_of_cell]
        share = ROOT_JITTER if self.record.sampler == "surrogate_hmc" else LATENT_JITTER
        jitter = share * likelihood.noise.signal_variance(theta)
        return likelihood.condition(
            theta, likelihood.regression(F[replicates.site_of_row], jitter * rows)
        )

    def each[R](
        self, function: Callable[[int], R], draws: Indices, task: str, work: float, batch: int = 32
    ) -> Iterator[list[R]]:
        """Apply `function` to `draws` on all cores, and yield the results a batch at a time."""
        batch = max(batch, self.likelihood.cores)
        with progress_bar(task, len(draws), self.record.progress) as bar:
            for start in range(0, len(draws), batch):
                results = self.likelihood.map(function, draws[start : start + batch].tolist(), work)
                bar.update(len(results))
                yield results

    def variables(self) -> dict[str, Array]:
        """Return the reported quantities by name."""
        return named_variables(self.model, self.theta, self.coefficients)

    def scalars(self) -> dict[str, Array]:
        """Return each reported number that varies, the user's too, as a (chain, draw) array."""
        own, others = sampled_scalars(self.model, self.theta, self.coefficients), self.surroundings
        return others.labelled(own, others.reported) if others else own


def evenly[T: np.generic](values: NDArray[T], count: int) -> NDArray[T]:
    """Return at most `count` evenly spaced rows."""
    count = min(count, len(values))
    return values[np.arange(count) * len(values) // count]


def named_variables(model: Model, theta: Array, coefficients: Array) -> dict[str, Array]:
    """Split (chain, draw, ...) arrays by name. Fixed parameters appear only if all are fixed."""
    variables = {}
    for parameter in model.parameters:
        if parameter.is_free or not len(model.free):
            values = theta[..., parameter.slots]
            variables[parameter.name] = values if parameter.dimension else values[..., 0]
            if parameter is model.noise_parameter:
                variables |= model.derived(values[..., 0])
    variables |= model.implied(theta)
    return variables | model.noise_by_label(theta) | model.named_coefficients(coefficients)


def sampled_scalars(model: Model, theta: Array, coefficients: Array) -> dict[str, Array]:
    """Return each reported number that varies between draws, as a (chain, draw) array."""
    if not len(model.free):  # Then only a sampled F makes the coefficients vary.
        varying = theta.shape[1] > 1
        return dict(
            zip(model.coefficients * varying, np.moveaxis(coefficients, -1, 0), strict=False)
        )
    labelled = {variable.name: variable.labels for variable in model.variables if variable.levels}
    scalars: dict[str, Array] = {}
    # What the kernel's parameters imply may be constant, and converges when they do.
    implied = model.implied(theta[:, :1])
    for name, values in named_variables(model, theta, coefficients).items():
        if name in labelled and name not in implied:
            scalars |= dict(zip(labelled[name], np.moveaxis(values, -1, 0), strict=True))
        elif values.ndim == 2:
            scalars[name] = values
    return {model.labels[slot]: theta[..., slot] for slot in model.free} | scalars
