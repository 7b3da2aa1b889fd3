"""The user's offset at their model's initial point, and the ways in which it can move from it."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pytensor.graph import ancestors

from bayesgp.arrays import Array
from bayesgp.inference.any_prior import INTERPRETED
from bayesgp.inference.pymc_priors import in_float64

_MOST_DIRECTIONS = 200
_STEP = 1e-3


@in_float64
def linearised(offset: Any, rows: int) -> tuple[Array, Array]:
    """Return an offset's (rows,) initial values, and (rows, k) changes that its variables can make.

    A variable with about as many elements as there are rows could explain anything, so it is held.
    """
    model = pm.modelcontext(None).root
    (by_values,) = model.replace_rvs_by_values([offset])
    used = set(ancestors([by_values]))
    variables = [each for each in model.free_RVs if model.rvs_to_values[each] in used]
    inputs = [model.rvs_to_values[each] for each in variables]
    function = pm.compile(inputs, by_values, random_seed=0, mode=INTERPRETED)
    point = _initial_values(model, variables)

    def at(values: list[Array]) -> Array:
        with np.errstate(all="ignore"):
            result = function(*values) + np.zeros(rows)
        return np.where(np.isfinite(result), result, np.nan)

    start = at(point)
    # A start of the right shape may be of the wrong size, whichever variables decide that.
    directions = [start] if variables else []
    for place in sorted(range(len(point)), key=lambda place: point[place].size):
        value = point[place]
        if value.dtype.kind != "f" or len(directions) + value.size > min(
            _MOST_DIRECTIONS, rows / 2
        ):
            continue
        for element in range(value.size):
            moved = value.copy()
            moved.flat[element] += _STEP * max(1, abs(value.flat[element]))
            directions.append(at([*point[:place], moved, *point[place + 1 :]]) - start)
    finite = [each for each in directions if np.isfinite(each).all()]
    return start, np.reshape(finite, (len(finite), rows)).T


def _initial_values(model: pm.Model, variables: list[Any]) -> list[Array]:
    """Return these variables' part of `model.initial_point()`, which takes seconds to compile."""
    if not variables:
        return []
    every = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    wanted = [every[model.free_RVs.index(each)] for each in variables]
    return list(map(np.array, pm.compile([], wanted, random_seed=0, mode=INTERPRETED)()))
