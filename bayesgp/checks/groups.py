"""Leave-group-out cross-validation, on the same lines as leave-one-out."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesgp.arrays import Array, Indices
from bayesgp.checks import REFITS
from bayesgp.checks.cross_validation import log_mean_exp, refit_doubtful
from bayesgp.checks.importance import smoothed_weights
from bayesgp.checks.refit import without
from bayesgp.checks.scores import Scores
from bayesgp.data.cells import is_missing
from bayesgp.data.frames import select
from bayesgp.data.labels import spelled_alike
from bayesgp.errors import InputError, require_count
from bayesgp.fitting.discrepancy import reference_for, score_error
from bayesgp.posterior.approximation import TOLERANCE
from bayesgp.posterior.draws import Posterior

_LARGEST_BLOCK = 300
"""A larger group is cheaper to score by the likelihood of the rest than by a block of C⁻¹."""
LARGEST_APPROXIMATE_GROUP = 3000
_HELD = 2_000_000
"""Beyond this many draws times observations, the draws are thinned."""
_FEWEST_DRAWS = 100


def leave_groups_out(posterior: Posterior, groups: Any, refits: int = REFITS) -> Scores:
    """Score each group by the joint density of its observations, given all other groups."""
    require_count(refits, "refits", least=0)
    codes, labels = pd.factorize(spelled_alike(_group_labels(posterior, groups)))
    if len(labels) < 2:
        raise InputError("There is only one group, so nothing is left to predict it from.")
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    densities = _group_densities(posterior, members)
    log_weights, k = smoothed_weights(posterior, densities, len(posterior.thetas) // len(densities))
    elpd, refitted = logsumexp(log_weights + densities, axis=0), np.zeros(len(k), bool)
    scores = Scores(np.asarray(labels), elpd, log_mean_exp(densities), k, refitted, len(densities))
    refit_doubtful(posterior, scores, members.__getitem__, refits)
    return scores


def _group_densities(posterior: Posterior, members: list[Indices]) -> Array:
    """Return log p(group | the rest, theta) for evenly thinned draws, and each group."""
    large = np.array(list(map(len, members))) > _LARGEST_BLOCK
    if not posterior.likelihood.solver.is_exact:
        _check_approximation(posterior, members)
        large[:] = False  # Two approximations' errors would not cancel.
    # The smaller a group's share, the less it moves theta, and the fewer draws its weights need.
    share = max(map(len, members)) / len(posterior.data.y)
    fewest = _FEWEST_DRAWS if share < 0.005 else 4 * _FEWEST_DRAWS
    draws = posterior.thinned(max(fewest, _HELD // len(posterior.data.y)))
    moves, places = posterior.distinct
    distinct, index = np.unique(moves[places[draws]], return_inverse=True)
    densities = np.empty((len(distinct), len(members)))
    if small := [members[group] for group in np.flatnonzero(~large)]:
        batches = posterior.each(
            lambda draw: posterior.given_y(draw).leave_out(small), distinct, "Leaving groups out", 3
        )
        densities[:, ~large] = list(chain.from_iterable(batches))
    for group in np.flatnonzero(large):
        rest, _ = without(posterior, members[group])
        whole = posterior.log_likelihood[distinct]
        others = np.delete(np.arange(len(posterior.data.y)), members[group])
        densities[:, group] = whole - posterior.log_likelihood_by(rest, distinct, others)
    return densities[index]


def _check_approximation(posterior: Posterior, members: list[Indices]) -> None:
    """Refuse groups whose scores at one draw differ from a reference's."""
    if (largest := max(map(len, members))) > LARGEST_APPROXIMATE_GROUP:
        raise InputError(
            f"A group has {largest:,} rows, and the Vecchia solver can leave out at most "
            f"{LARGEST_APPROXIMATE_GROUP:,} at once. Use smaller groups."
        )
    both = posterior.likelihood, reference_for(posterior.likelihood)
    given, true = (np.array(posterior.given_y(0, each).leave_out(members)) for each in both)
    if not (error := score_error(given, true, len(posterior.data.y))) < TOLERANCE:
        raise InputError(
            f"The Vecchia approximation would misjudge these groups' score by {error:.2f} standard "
            'errors. Use smaller groups, or fit with solver="dense".'
        )


def _group_labels(posterior: Posterior, groups: Any) -> pd.Series:
    data, schema = posterior.data, posterior.model.schema
    if isinstance(groups, str) and groups in schema.names:
        return schema.decode(data.X)[groups]
    if isinstance(groups, str) and data.table is None:
        raise InputError(
            f"A saved fit holds only the model's columns, {schema.names}. "
            f"Pass the values of {groups!r} as an array."
        )
    if isinstance(groups, str) and data.table is not None:
        groups = select(data.table, groups)
    labels = data.per_row(groups, "groups")
    if (missing := is_missing(labels)).any():
        raise InputError(
            f"The group of row {labels.index[int(missing.argmax())]} is missing. Give it a label."
        )
    return labels
