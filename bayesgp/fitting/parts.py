"""Resolving and preparing a GP that is one part of the user's own model.

Nothing is chosen here, because the choice could not see the rest of that model.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bayesgp.data.frames import as_frame
from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.fitting.infer import prepare
from bayesgp.inference.likelihood import Likelihood
from bayesgp.model.families import Normal
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.offset_sizes import Unexplained
from bayesgp.model.resolve import resolve
from bayesgp.model.specification import Specification
from bayesgp.solvers.choice import EXACT, has_state_form

_DENSE_GRADIENT = 3
"""What the dense solver's value and gradient cost, in factorisations."""
_RESOLUTION = Noise(sd=1e-4)
"""A latent f has no noise. This only says how small a detail a solver may leave out."""


def resolve_marginal(
    asked: Specification, X: Any, y: Any, unexplained: Unexplained | None = None
) -> tuple[Model, Data, list[str]]:
    """Resolve a GP whose f can be integrated out, or refuse."""
    model, data, notes = resolve(asked, X, y, unexplained=unexplained)
    if not model.family.is_conjugate:
        raise InputError(
            f"Only uncensored normal noise lets f be integrated out, and not {model.family!r}. "
            "Use f = gp.prior(name, X), and write the likelihood in PyMC."
        )
    return model, data, notes


def resolve_latent(asked: Specification, X: Any, y: Any = None) -> tuple[Model, Data, list[str]]:
    """Resolve a GP that has no observations of its own. The data's responses are placeholders.

    Columns that describe observations are not inputs, nor is `y` if it names one.
    """
    frame, _ = as_frame(X)
    others = [y, asked.noise and asked.noise.known_sd, asked.family and asked.family.column]
    if others := [name for name in others if isinstance(name, str) and name in frame]:
        X = frame.drop(columns=others)
    unobserved = replace(asked, noise=_RESOLUTION, family=Normal())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Left out .* missing values")  # They are refused below.
        model, data, notes = resolve(unobserved, X, np.zeros(len(frame)), latent_scale=1.0)
    if len(data.rows) < data.offered:
        row = frame.index[np.setdiff1d(np.arange(data.offered), data.rows)[0]]
        raise InputError(f"Row {row} of X has a missing value, so f has none there. Drop the row.")
    model.asked, model.written = asked, replace(asked, kernel=model.written.kernel)
    return model, data, notes


def prepare_marginal(model: Model, data: Data, solver: str) -> Likelihood:
    """Set up the solver whose gradients are cheapest, since NUTS asks for nothing else."""
    likelihood = prepare(model, data, solver, 1)
    # Basis functions have a cap, which the usual choice has already weighed.
    has_basis = any(factor.has_basis for factor in model.covariance.factors)
    if solver != EXACT or has_basis or not has_state_form(model):
        return likelihood
    by_states = likelihood.solved_by("statespace")
    passes = 2 * len(model.free) + 3
    is_quicker = passes * by_states.solver.seconds < _DENSE_GRADIENT * likelihood.solver.seconds
    return by_states if is_quicker else likelihood


def prepare_latent(model: Model, data: Data, solver: str, cores: int | None) -> Likelihood:
    """Set up a solver that has a root of K, with as many columns for every theta."""
    if solver == "vecchia":
        raise InputError('A latent f needs an exact solver. Use "dense", "statespace" or "auto".')
    likelihood = prepare(model, data, solver, cores)
    if not any(term.factors[0].kernel.shape for term in likelihood.linear.terms):
        return likelihood
    if solver == "statespace":
        raise InputError(
            "A latent f on the state-space solver cannot have a lone Periodic term, whose number "
            'of harmonics changes with its parameters. Use solver="dense" or "auto".'
        )
    return likelihood.solved_by("dense")
