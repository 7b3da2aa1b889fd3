"""A fitted model: the one object through which results are read, checked, drawn and saved."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesgp.arrays import Array
from bayesgp.checks import REFITS
from bayesgp.data.frames import aligned
from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quantity import Quantity
from bayesgp.views import View

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO
    from matplotlib.figure import Figure

    from bayesgp.checks.findings import Diagnosis
    from bayesgp.gp import GP


class Fit(View):
    """The posterior of a `GP` given data. Everything is in the data's own units.

    A fit is also the view of the whole function, so it has `predict`, `component`,
    `derivative`, `integral` and `contrast`.
    """

    def __init__(self, draws: Posterior) -> None:
        super().__init__(Quantity(draws))
        self._draws = draws

    def __reduce__(self) -> tuple[type["Fit"], tuple[Posterior]]:
        return Fit, (self._draws,)

    def __str__(self) -> str:
        from bayesgp.display import of_fit

        return of_fit(self._draws).heading()

    def __repr__(self) -> str:
        from bayesgp.display import of_fit

        return of_fit(self._draws).text()

    def _repr_html_(self) -> str:
        from bayesgp.display import of_fit

        return of_fit(self._draws).html()

    @property
    def gp(self) -> "GP":
        """The model that was fitted, with whatever was chosen. Its `repr` is code for it."""
        from bayesgp.gp import GP

        written = self._draws.model.written
        return GP(written.kernel, mean=written.mean, noise=written.noise, family=written.family)

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self._draws.data.y)

    @property
    def solver(self) -> str:
        """The solver that ran: "dense", "statespace", or the approximate "vecchia"."""
        return self._draws.record.solver

    @property
    def sampler(self) -> str:
        """What made the draws: "surrogate_hmc", "nuts", "external", or "none" if all is fixed."""
        return self._draws.record.sampler

    @property
    def seed(self) -> int:
        """The seed that reproduces this fit, even if none was given."""
        return self._draws.record.seed

    @property
    def converged(self) -> bool:
        """Whether R-hat < 1.01, both ESS ≥ 400, and any approximation passed its self-check."""
        return not self._draws.record.shortfalls

    @property
    def approximation_error(self) -> dict[str, float]:
        """What the Vecchia solver's self-check found, in posterior sds. Empty if none was used."""
        outcome = self._draws.record.approximation
        return dict(outcome.errors) if outcome else {}

    @property
    def notes(self) -> list[str]:
        """What happened during the fit that a reader should know, such as rows left out."""
        return list(self._draws.record.notes)

    @cached_property
    def posterior(self) -> "xr.Dataset":
        """The parameters' draws, with dimensions (chain, draw)."""
        from bayesgp.posterior.inference_data import whole_dataset

        return whole_dataset(self._draws)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """ArviZ's tree. Its log likelihood and predictive draws leave one observation out."""
        from bayesgp.posterior.inference_data import inference_data

        return inference_data(self._draws)

    def summary(self, *, latent: bool = False, **options: Any) -> Any:
        """Return ArviZ's table, unrounded and with 95% intervals. `latent` adds a row for each F.

        An approximate fit also has `approximation_error`: about how many sds each mean may be
        from the exact one. Other keywords are those of `arviz.summary`: the result is a data
        frame, or a Dataset if `fmt` is "xarray".
        """
        from bayesgp.prediction.summary import summary

        return summary(self._draws, latent, options)

    def predict(self, X: Any, *, draws: int | None = None, offset: Any = None) -> Prediction:
        """Return the posterior of the noise-free value at each row of X, in y's units.

        Columns are matched by name, and those that are not needed are ignored.

        Parameters
        ----------
        draws
            How many evenly thinned posterior draws are mixed. By default the fit picks and weights
            enough for a Monte Carlo error under a twentieth of an sd, and more if they are cheap.
        offset
            For a GP inside your own PyMC model, your part of it at these rows, to be added to f.
            Compute it from `posterior`, so that it has a value for each chain, draw and row.
        """
        return self._quantity.predict(X, draws, offset=offset)

    def predict_y(self, X: Any, *, draws: int | None = None, offset: Any = None) -> Prediction:
        """Return the posterior of a new observation at each row of X: f* plus noise.

        Known measurement errors are added if X has their column. If your own PyMC model had an
        `offset`, it is needed here, as for `predict`.
        """
        return self._quantity.predict(X, draws, noisy=True, offset=offset)

    def forecast(
        self, horizon: int, *, at: Any = None, along: str | None = None, draws: int | None = None
    ) -> Prediction:
        """Return the posterior of y at the next `horizon` steps, at the data's own spacing.

        Months stay months, and weekdays weekdays. Irregular times advance by their median gap.
        Each combination of labels gets its own `horizon` rows.

        Parameters
        ----------
        at
            The future values of any other inputs: for each, one value or one for every step.
            A label here limits the forecast to that label.
        along
            The column that is the time. By default, the only date or the only number.
        """
        from bayesgp.prediction.forecast import future_rows

        return self.predict_y(future_rows(self._draws, horizon, at, along), draws=draws)

    def backtest(
        self, horizon: int, *, origins: int | None = None, along: str | None = None
    ) -> pd.DataFrame:
        """Score the forecasts that would have been made earlier, with a row for each step ahead.

        At each origin the model is chosen, given its default priors and fitted from the rows up to
        that origin alone. Any other inputs take the values that they later had.

        Parameters
        ----------
        origins
            How many, from the later half of the record. By default 4, or enough for 12 forecasts.
        along
            As for `forecast`.

        Returns
        -------
        pandas.DataFrame
            `rmse`; `naive_rmse`, of repeating the last value or the last season; `coverage` of the
            95% interval; the mean `log_density`; and the `count` of forecasts behind them.
        """
        from bayesgp.checks.backtest import backtest

        return backtest(self._draws, horizon, origins, along).table.copy()

    def loo(self, *, groups: Any = None, refits: int = REFITS) -> "ELPDDataLOO":
        """Return ArviZ's cross-validation result, in the data's units.

        Parameters
        ----------
        groups
            Labels, or the name of any column of the training table. Each group is then left out
            whole and scored by its joint density. By default, each observation is left out.
        refits
            Where importance sampling is unreliable the model is fitted again, at most this many
            times. If doubtful scores remain, a `ReliabilityWarning` says so.
        """
        from bayesgp.checks.elpd import elpd

        return elpd(self._draws, groups, refits)

    def loo_pit(self) -> Array:
        """Return each observation's leave-one-out probability of a lower value."""
        from bayesgp.checks.cross_validation import leave_each_out

        return leave_each_out(self._draws).pit.copy()

    def sensitivity(self) -> pd.DataFrame:
        """Return ArviZ's table of power-scaling sensitivity to the prior and the likelihood."""
        from bayesgp.checks.sensitivity import sensitivity

        return sensitivity(self._draws)

    def diagnose(self) -> "Diagnosis":
        """Check the sampler and the model. The result has `.ok` and `.findings`."""
        from bayesgp.checks.diagnose import diagnose

        return diagnose(self._draws)

    def plot_components(
        self, *, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> "Figure":
        """Plot each additive term."""
        from bayesgp.plots.curves import components

        return components(self._quantity, at, prob)

    def plot_slices(self, *, at: Mapping[str, Any] | None = None, prob: float = 0.95) -> "Figure":
        """Plot the function along each input in turn, the most influential first."""
        from bayesgp.plots.curves import slices

        return slices(self._quantity, at, prob)

    def plot_prior_posterior(self, names: Sequence[str] | None = None) -> "Figure":
        """Plot each parameter's posterior over its prior: those in `names`, or the first 12."""
        from bayesgp.plots.parameters import prior_posterior

        return prior_posterior(self._draws, names)

    def plot_trace(self, names: Sequence[str] | None = None) -> "Figure":
        """Plot the chains of the parameters in `names`, or of the first 12."""
        from bayesgp.plots.parameters import trace

        return trace(self._draws, names)

    def plot_pairs(self, names: Sequence[str] | None = None) -> "Figure":
        """Plot the parameters in `names`, or the first five, against each other."""
        from bayesgp.plots.parameters import pairs

        return pairs(self._draws, names)

    def plot_calibration(self) -> "Figure":
        """Plot how far the leave-one-out probabilities are from uniform."""
        from bayesgp.plots.checks import calibration

        return calibration(self._draws)

    def plot_residuals(self) -> "Figure":
        """Plot the leave-one-out residuals against the predictions and the inputs."""
        from bayesgp.plots.checks import residuals

        return residuals(self._draws)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page: the verdict, the fit, the model and the checks."""
        from bayesgp.report.page import write_report

        write_report(self._draws, Path(path).expanduser())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the data, the model, the draws and any checks to a file, for `bayesgp.load`."""
        from bayesgp.storage.netcdf import write

        write(self._draws, Path(path).expanduser())


def posterior_of(fit: Fit) -> Posterior:
    """Return what a fit is a front for. This is for the package's other fronts, not for users."""
    return fit._draws


def compare(
    fits: Mapping[str, Fit],
    *,
    groups: Any = None,
    refits: int = REFITS,
    horizon: int | None = None,
    origins: int | None = None,
    along: str | None = None,
) -> pd.DataFrame:
    """Rank fits of the same observations by cross-validation, with stacking weights.

    Returns ArviZ's table, unrounded. `groups` and `refits` are as for `Fit.loo`. With a `horizon`,
    the fits are ranked by their forecasts instead, as `Fit.backtest` makes them.
    """
    from bayesgp.checks import elpd

    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise InputError('Give two or more fits by name, as in compare({"a": fit_a, "b": fit_b}).')
    posteriors = {name: fit._draws for name, fit in fits.items()}
    if horizon is not None:
        if groups is not None:
            raise InputError("Give `groups` to leave groups out, or `horizon` to leave the future.")
        return elpd.compare_forecasts(posteriors, horizon, origins, along)
    if origins is not None or along is not None:
        raise InputError("`origins` and `along` describe a backtest. Give a `horizon` as well.")
    groups = aligned(groups, next(iter(fits.values()))._draws.data.table, "groups")
    return elpd.compare(posteriors, groups, refits)


def load(path: str | PathLike[str], *, function: Any = None) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run.

    Parameters
    ----------
    function
        If the mean has a `Function`, the Python function that was fitted, which is never saved.
        For several, a list in their order. One that gives other values is refused.
    """
    from bayesgp.storage.netcdf import read

    return Fit(read(Path(path).expanduser(), function=function))
