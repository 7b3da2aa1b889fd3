"""A fitted model: the one object through which results are read, checked, drawn and saved."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.prediction import Prediction
from bayesgp.posterior.views import DRAWS, View

if TYPE_CHECKING:
    import xarray as xr


class Fit(View):
    """The posterior of a `GP` given data. Everything is in the data's own units.

    A fit is also the view of the whole function, so it has `predict`, `component`,
    `derivative`, `integral` and `contrast`.
    """

    def __init__(self, draws: Posterior) -> None:
        super().__init__(draws)

    def __reduce__(self) -> tuple[type["Fit"], tuple[Posterior]]:
        return Fit, (self._draws,)

    def __repr__(self) -> str:
        chains, draws, _ = self._draws.theta.shape
        state = "converged" if self.converged else "NOT CONVERGED"
        sampled = f"{chains} × {draws:,} draws by {self.sampler}, {state}"
        how = "fixed parameters" if self.sampler == "none" else sampled
        head = f"<Fit of {self.name} on {', '.join(self.columns)}: {self.n_obs:,} rows, {self.solver} solver, {how}>"
        return "\n".join([head, *self.notes])

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self._draws.data.y)

    @property
    def solver(self) -> str:
        """The solver that ran: "dense" or "statespace"."""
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
        """Whether R-hat < 1.01 and bulk and tail ESS ≥ 400 for every parameter."""
        return not self._draws.record.shortfalls

    @property
    def notes(self) -> list[str]:
        """What happened during the fit that a reader should know, such as rows left out."""
        return list(self._draws.record.notes)

    @cached_property
    def posterior(self) -> "xr.Dataset":
        """The parameters' draws, with dimensions (chain, draw)."""
        from bayesgp.posterior.inference_data import posterior_dataset

        return posterior_dataset(self._draws)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """ArviZ's tree. Its log likelihood and predictive draws leave one observation out."""
        from bayesgp.posterior.inference_data import inference_data

        return inference_data(self._draws)

    def summary(self, *, latent: bool = False, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table, unrounded and with 95% intervals. `latent` adds a row for each F.

        Other keywords go to `arviz.summary`.
        """
        from bayesgp.posterior.summary import summary

        return summary(self, self._draws, latent, options)

    def predict_y(self, X: Any, *, draws: int = DRAWS) -> Prediction:
        """Return the posterior of a new observation at each row of X: f* plus noise.

        Known measurement errors are added if X has their column.
        """
        return self._at(X, draws, noisy=True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the data, the model and the draws to one netCDF file, for `bayesgp.load`."""
        from bayesgp.storage.netcdf import write

        write(self._draws, Path(path))


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. No code in the file is run."""
    from bayesgp.storage.netcdf import read

    return Fit(read(Path(path)))
