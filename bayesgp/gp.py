"""The model as users describe it, and the one call that fits it."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesgp.arrays import Array, Seed
from bayesgp.choosing.choose import settle
from bayesgp.data.table import Data
from bayesgp.errors import (
    MOST_ASKED,
    ConvergenceWarning,
    DataWarning,
    InputError,
    require_count,
    warn,
)
from bayesgp.fitted import Fit
from bayesgp.fitting.adoption import adopt, ready_to_sample
from bayesgp.fitting.infer import infer, prepare, whole_seed
from bayesgp.fitting.parts import prepare_latent, prepare_marginal, resolve_latent, resolve_marginal
from bayesgp.inference.fingerprint import Fingerprint, Form
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.inference.process import Process
from bayesgp.inference.sample import Options
from bayesgp.model.families import Family
from bayesgp.model.kernels import Kernel
from bayesgp.model.mean_terms import MeanSetting, checked_mean, slopes_of
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.offset_sizes import Unexplained
from bayesgp.model.specification import Specification
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.separation import mark_of_part
from bayesgp.runtime.cores import available_cores
from bayesgp.runtime.memory import require_memory
from bayesgp.solvers.choice import EXACT
from bayesgp.solvers.replicates import Replicates

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False)
class GP:
    """A Gaussian-process regression model: F | X ~ N(mean, K) and Y | F ~ N(F, β⁻¹I).

    Parameters
    ----------
    kernel
        A model with a kernel is exactly what is written. With none, the kernel is chosen from the
        data, and so are the noise and the family if they are left out: see `Fit.gp`.
    mean
        "constant", "zero", a `Function` of your own, or a list of terms to add to an intercept:
        columns (a slope, or an effect for each label), dicts of slopes' priors, and `Function`s.
    noise
        By default, one noise level with a prior scaled to the data.
    family
        How y depends on f. With a kernel, `Normal`, or `Bernoulli` for a boolean or two labels.

    Notes
    -----
    In every method, `X` is a pandas or Polars frame or Series, an xarray object, or an array
    (whose columns are called `x0`, `x1`, …), and `y` is one column or the name of one in `X`.
    Rows with a missing value are left out, with a `DataWarning`.
    """

    kernel: Kernel | None = None
    _: KW_ONLY
    mean: MeanSetting = "constant"
    noise: Noise | None = None
    family: Family | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel | None):
            raise InputError(f"kernel must be a kernel such as bg.Matern52(), not {self.kernel!r}.")
        if not isinstance(self.noise, Noise | None):
            raise InputError(
                f"noise must be a bg.Noise, such as bg.Noise(sd=0.1), not {self.noise!r}."
            )
        _check_family(self.family, self.noise)
        object.__setattr__(self, "mean", checked_mean(self.mean))

    def __repr__(self) -> str:
        from bayesgp.model.code import as_code

        return as_code(self.kernel, self.mean, self.noise, self.family)

    def _repr_html_(self) -> str:
        from bayesgp.display import of_gp

        return of_gp(self.kernel, self.mean, self.noise, self.family).html()

    @property
    def trend(self) -> tuple[str, ...]:
        """The columns of a linear mean."""
        return tuple(slopes_of(self.mean))

    @property
    def specification(self) -> Specification:
        """The same arguments, for the code behind this front."""
        return Specification(self.kernel, self.mean, self.noise, self.family)

    def resolve(self, X: Any, y: Any, solver: str = "auto") -> tuple[Model, Data, list[str]]:
        """Settle what was left out, and the default priors. Also return the data, and notes."""
        return settle(self.specification, X, y, solver)

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        draws: int | None = None,
        chains: int = 4,
        seed: int | np.random.Generator | None = None,
        sampler: str = "auto",
        solver: str = "auto",
        latent: bool = False,
        cores: int | None = None,
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior, and warn with `ConvergenceWarning` if the draws fall short.

        Parameters
        ----------
        draws
            Draws a chain. By default, as many as it takes for R-hat < 1.01 and both ESS to reach
            400, up to 16,000 (4,000 for NUTS).
        seed
            The same seed and `cores` give the same draws.
        sampler
            "auto" for the fast exact sampler, or "nuts" for PyMC's.
        solver
            "dense" or "statespace", which are exact, or "vecchia", an approximation that checks
            itself. "auto" takes the fastest exact one, and approximates only if none is practical.
        latent
            Sample F too, by NUTS. This is far slower and gives the same predictions.
        cores
            How many to use. By default, all.
        progress
            Whether work that takes more than two seconds shows a bar.
        """
        options = Options(
            draws=draws, chains=chains, sampler=sampler, latent=latent, progress=progress
        )
        model, data, notes = self.resolve(X, y, solver)
        likelihood = prepare(model, data, options.solver(solver, model), cores)
        return _checked(infer(likelihood, data, options, whole_seed(seed), notes))

    def to_pymc(self, X: Any, y: Any, *, latent: bool = False, solver: str = "auto") -> "pm.Model":
        """Return an ordinary PyMC model with observed `Y`, and with `F` as well if `latent`.

        Only normal noise lets F be integrated out, so any other family always has it.
        It is exact unless `solver` is "vecchia", whose self-check `from_posterior` then makes.

        With F integrated out, PyMC's draws of `Y` are around a new function each time. For a check
        around the fitted one, give `pm.sample_posterior_predictive` `var_names=["Y_replicate"]`.
        """
        from bayesgp.inference.pymc_model import latent_model, marginal_model

        model, data, _ = self.resolve(X, y, solver)
        Hyperprior(model)  # Refuses an unsuitable prior, with a clearer message than PyMC's.
        latent = latent or not model.family.is_conjugate
        likelihood = prepare(model, data, _exact(Options(latent=latent).solver(solver, model)), 1)
        built = latent_model(likelihood) if latent else marginal_model(ready_to_sample(likelihood))
        return built.marked(Fingerprint.of(model, data, not likelihood.solver.is_exact))

    def marginal_likelihood(
        self,
        name: str,
        X: Any,
        y: Any,
        *,
        offset: Any = 0,
        dims: str | None = None,
        solver: str = "auto",
    ) -> Any:
        """Add y = offset + f + noise to the open PyMC model, and return the observed variable.

        f is integrated out, so the noise must be normal. With no kernel, the model is the plain
        one. The hyperpriors are called `{name}_amplitude` and so on.

        Parameters
        ----------
        offset
            A PyMC expression or numbers: one value, or one for each row of X. With a transform,
            it is on the scale of f. Default priors go by what a rough fit of it leaves of y.
        dims
            The model's dimension for the rows of X.
        solver
            As for `to_pymc`.

        Notes
        -----
        For a posterior predictive check, ask for replicates around the fitted function::

            pm.sample_posterior_predictive(idata, var_names=["Y_replicate"])

        Without `var_names`, PyMC draws `Y` itself, around a new function each time, as in `pm.gp`.
        """
        from bayesgp.inference.embedding import add_marginal, offset_at_rows, require_place
        from bayesgp.inference.offset_start import linearised

        require_place(name, X, y)
        model, data, _ = resolve_marginal(self.specification, X, y)
        offset, unexplained = offset_at_rows(offset, data), None
        if offset is not None:
            unexplained = Unexplained.by_offset(model, data, *linearised(offset, len(data.y)))
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                model, data, _ = resolve_marginal(self.specification, X, y, unexplained)
        Hyperprior(model)
        likelihood = prepare_marginal(model, data, _exact(solver))
        likelihood = ready_to_sample(likelihood, with_offset=offset is not None)
        return add_marginal(name, likelihood, data, dims, offset, unexplained)

    def prior(self, name: str, X: Any, *, dims: str | None = None, solver: str = "auto") -> Any:
        """Add a latent f at the rows of X to the open PyMC model, and return it.

        You write the likelihood, so `noise` and `family` play no part. Default priors take f's
        scale as 1. The other arguments are as for `marginal_likelihood`, but the solver is exact.
        """
        from bayesgp.inference.embedding import add_latent, require_place

        require_place(name, X)
        model, data, _ = resolve_latent(self.specification, X)
        Hyperprior(model)
        return add_latent(name, prepare_latent(model, data, _exact(solver), 1), data, dims)

    def from_posterior(
        self, X: Any, y: Any, idata: Any, *, name: str = "Y", solver: str = "auto"
    ) -> Fit:
        """Return a `Fit` from your own `pm.sample`. Draws of another GP or other data are refused.

        The model is either `to_pymc(X, y)`, or your own with this GP as `name`. The fit is then of
        the GP term, and keeps your variables in `posterior`. After `prior`, y may be None.
        If the draws include f, predictions condition on it. `solver` is as for `to_pymc`.
        """
        mark = mark_of_part(idata, name)
        if mark is None:
            model, data, notes = self.resolve(X, y, solver)
        elif mark.form is Form.LATENT:
            model, data, notes = resolve_latent(self.specification, X, y)
        else:
            model, data, notes = resolve_marginal(self.specification, X, y, mark.unexplained)
        return _checked(adopt(prepare(model, data, _exact(solver), None), data, idata, name, notes))

    def sample_prior(self, X: Any, y: Any, *, draws: int = 100, seed: Seed = None) -> Array:
        """Return (draws, n) curves from the prior at X, in y's units. y only scales the priors."""
        require_count(draws, "draws", most=MOST_ASKED)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            model, data, _ = self.resolve(X, y)
        # A row with no response still has its place on the curves.
        points = model.schema.encode(model.schema.match(data.table, model.function_places))
        job = f"{draws:,} curves at {len(points):,} points"
        require_memory(draws * (16 * len(points) + 1000), job, "Ask for fewer.")
        sites = Replicates(points, model.function_places)
        process, prior = Process(model, sites, EXACT, available_cores()), Hyperprior(model)
        rng = np.random.default_rng(seed)
        thetas = prior.theta(prior.draw(draws, rng))
        jobs = list(zip(thetas, rng.spawn(draws), strict=True))
        f = np.array(process.map(lambda job: process.draw_f(*job), jobs))
        return np.asarray(model.family.link.inverse(f, model.given(thetas)))


def fit(X: Any, y: Any, **options: Any) -> Fit:
    """Choose a model for every column of X, and fit it. The same as `GP().fit(X, y, **options)`."""
    return GP().fit(X, y, **options)


def _check_family(family: Family | None, noise: Noise | None) -> None:
    if not isinstance(family, Family | None):
        raise InputError(f"family must be a family such as bg.Poisson(), not {family!r}.")
    if family and noise and not family.has_noise:
        raise InputError(
            f"{type(family).__name__} has no noise of its own, so drop `noise`. For counts with "
            "extra scatter, use bg.NegativeBinomial()."
        )
    if family and noise and noise.setting == 0 and not (family.is_conjugate or noise.known_sd):
        raise InputError(f"{family!r} needs some noise. Leave it free, or fix it above zero.")


def _exact(solver: str) -> str:
    return EXACT if solver == "auto" else solver


def _checked(posterior: Posterior) -> Fit:
    if failed := posterior.record.shortfalls:
        remedy = posterior.record.remedy
        warn(f"The fit did not converge: {'; '.join(failed)}. {remedy}", ConvergenceWarning)
    return Fit(posterior)
