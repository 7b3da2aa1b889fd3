"""Simulation-based calibration: whether fitting recovers what the model itself generates."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.checks.simulation import RANKED_DRAWS, ranked, ranks_of_truth
from bayesgp.errors import MOST_ASKED, InputError, require_count
from bayesgp.fitting.infer import whole_seed
from bayesgp.gp import GP
from bayesgp.inference.sample import Options
from bayesgp.runtime.jobs import run_jobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FALSE_ALARMS = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Where each simulation's true values fell among its 99 thinned posterior draws.

    Attributes
    ----------
    ranks
        A row for each simulation and a column for each free parameter, for F at three rows if it
        is sampled, and for the log likelihood.
        If inference is right, each column is uniform on 0 … 99.
    not_converged
        How many of the fits did not converge. Their ranks count too.
    """

    ranks: pd.DataFrame
    not_converged: int

    @cached_property
    def _uniform(self) -> dict[str, Array]:
        """The ranks, each spread over its own cell of (0, 1)."""
        jitter = np.random.default_rng(0).random(self.ranks.shape)
        spread = (self.ranks + jitter) / (RANKED_DRAWS + 1)
        return {str(name): column.to_numpy() for name, column in spread.items()}

    @cached_property
    def p_values(self) -> pd.Series:
        """ArviZ's test of uniformity for each column of `ranks`."""
        from arviz_stats.base import array_stats

        return pd.Series(
            {k: float(array_stats.uniformity_test(v)[0]) for k, v in self._uniform.items()}
        )

    @property
    def ok(self) -> bool:
        """Whether every column is consistent with uniform ranks, at 1% over all of them."""
        return bool(self.p_values.min() > FALSE_ALARMS / len(self.p_values))

    def plot(self) -> "Figure":
        """Plot each rank ECDF's departure from the uniform, with suspicious stretches marked."""
        from bayesgp.plots.checks import uniformity

        return uniformity(
            self._uniform, "Rank, as a fraction", 1 - FALSE_ALARMS / len(self._uniform)
        )

    def __repr__(self) -> str:
        return (
            f"<Calibration over {len(self.ranks)} simulations: "
            f"ranks are {'uniform' if self.ok else 'NOT uniform'} "
            f"(smallest p = {self.p_values.min():.2g}, for {self.p_values.idxmin()}); "
            f"{self.not_converged} fits did not converge>"
        )


def calibrate(
    gp: GP,
    X: Any,
    y: Any,
    *,
    simulations: int = 200,
    seed: int | None = None,
    executor: Any = None,
    cores: int | None = None,
    solver: str = "auto",
    progress: bool = True,
    **options: Any,
) -> Calibration:
    """Check that inference is right for this model at these inputs.

    Each simulation draws parameters from the priors and responses from the model, fits them, and
    ranks the true values among the draws. y only sets the default priors, which then stay fixed.

    Parameters
    ----------
    executor
        Any `concurrent.futures.Executor`, or a Dask client. By default, `cores` local processes.
        The result does not depend on it.
    **options
        `draws`, `chains` and `sampler`, as for `GP.fit`.
    """
    require_count(simulations, "simulations", least=2, most=MOST_ASKED)
    model, data, _ = gp.resolve(X, y, solver)
    settings, root = Options(progress=False, **options), whole_seed(seed)
    if not len(model.free) and model.family.is_conjugate:
        raise InputError("Every parameter is fixed, so there is no sampling to calibrate.")
    if settings.draws and settings.draws * settings.chains < RANKED_DRAWS:
        raise InputError(f"Ranking needs at least {RANKED_DRAWS} draws in all. Raise `draws`.")
    data = replace(data, table=None)
    simulate = partial(ranks_of_truth, model, data, solver, settings)
    jobs = {i: partial(simulate, [root, i]) for i in range(simulations)}
    results = {i: future.result() for i, future in run_jobs(jobs, executor, cores, progress)}
    ranks, converged = zip(*(results[i] for i in range(simulations)), strict=True)
    names = ranked(model, data)
    return Calibration(pd.DataFrame(np.array(ranks), columns=names), converged.count(False))
