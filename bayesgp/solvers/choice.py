"""Which solver runs, and whether the job fits in memory."""

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.model.resolved import Model
from bayesgp.solvers.base import Solver
from bayesgp.solvers.dense import Dense
from bayesgp.solvers.memory import require_memory

SOLVERS = ("auto", "dense")


def choose_solver(name: str, model: Model, sites: Array, cores: int) -> Solver:
    """Prepare the solver called `name`, or the fastest exact one for "auto"."""
    if name not in SOLVERS:
        raise InputError(f"solver must be one of {SOLVERS}, not {name!r}.")
    require_memory(
        Dense.bytes_needed(model.covariance, len(sites), cores),
        f"The dense solver on {len(sites):,} distinct inputs",
        "Fit a subset of the rows, or round the inputs so that more of them coincide.",
    )
    return Dense(model.covariance, sites)
