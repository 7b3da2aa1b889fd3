"""A posterior as xarray objects, laid out so that ArviZ's functions are right as they stand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesgp.arrays import Array
from bayesgp.inference.fingerprint import DIMENSION, Fingerprint, Form
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.model.model import Model
from bayesgp.model.names import identifiers
from bayesgp.model.reported import term_names
from bayesgp.posterior.draws import Posterior, named_variables
from bayesgp.posterior.leave_one_out import HELD, held
from bayesgp.solvers.replicates import Replicates

POINTWISE = (
    "Pointwise, not joint: each entry conditions on all the other observations and on one draw of "
    "the hyperparameters. Use fit.sensitivity() and fit.predict_y(X).draws(k) for joint quantities."
)
_TOO_LARGE = "Left out, because it is too large or there is no likelihood. Use fit.loo()."
_SAMPLE = ("chain", "draw")


def dataset(model: Model, variables: Mapping[str, Array]) -> xr.Dataset:
    """Label arrays whose leading dimensions are chain and draw."""
    extra = model.dimensions
    result = xr.Dataset(
        {
            name: ((*_SAMPLE, extra.get(name) or "observation")[: values.ndim], values.copy())
            for name, values in variables.items()
        }
    )
    labels = {d: model.coordinates.get(str(d), np.arange(size)) for d, size in result.sizes.items()}
    return result.assign_coords(labels)


def has_whole_latent(posterior: Posterior) -> bool:
    """Say whether there is an F for every draw, and room to repeat it for every row."""
    values = len(posterior.thetas) * len(posterior.data.y)
    if posterior.latent is None or len(posterior.complete) < len(posterior.thetas):
        return False
    if posterior.surroundings:  # It is among the user's variables, under the name that they gave.
        return False
    return posterior.kept is None or values <= 2 * posterior.latent.size + HELD


def latent_at_rows(posterior: Posterior) -> Array:
    """Return the kept draws of F, with a value for each row."""
    assert posterior.latent is not None
    sites = Replicates(posterior.data.X, posterior.model.function_places).site_of_row
    return posterior.latent[..., sites]


def posterior_dataset(posterior: Posterior) -> xr.Dataset:
    """Return the parameters' draws, and F's if it is held for every draw."""
    latent = {}
    if has_whole_latent(posterior):
        latent["F"] = latent_at_rows(posterior)
    approximate = bool(posterior.record.approximation)
    mark = Fingerprint.of(posterior.model, posterior.data, approximate, posterior.form)
    draws = dataset(posterior.model, posterior.variables() | latent)
    return draws.assign_attrs({DIMENSION: str(mark)})


def whole_dataset(posterior: Posterior) -> xr.Dataset:
    """Return those draws beside the user's own, if the GP was one part of their model."""
    draws = posterior_dataset(posterior)
    return posterior.surroundings.beside(draws) if posterior.surroundings else draws


def prior_dataset(posterior: Posterior) -> xr.Dataset:
    """Return 2,000 draws of the same parameters from their priors."""
    model, rng, count = posterior.model, np.random.default_rng([posterior.record.seed, 2]), 2000
    prior = Hyperprior(model)
    coefficients = model.mean.coefficients(rng.standard_normal((1, count, model.mean.size)))
    return dataset(
        model, named_variables(model, prior.theta(prior.draw(count, rng))[None], coefficients)
    )


def _constants(posterior: Posterior) -> xr.Dataset:
    """Return the inputs and the fixed parameters."""
    model, constants = posterior.model, dict[str, Any]()
    for parameter in (parameter for parameter in model.parameters if not parameter.is_free):
        constants[parameter.name] = (
            parameter.dimension or (),
            model.fixed[parameter.slots].squeeze(),
        )
    slopes = zip(term_names(model.mean), model.mean.terms, strict=True)
    constants |= {name: ((), term.expected) for name, term in slopes if term.is_fixed}
    spare = identifiers(model.schema.names)
    for column, x, other in zip(model.schema.columns, posterior.data.X.T, spare, strict=True):
        usable = "/" not in column.name and column.name not in (*constants, "observation")
        name = column.name if usable else f"{other}_input"
        constants[name] = "observation", replace(column, zone="").decode(x.copy())
    return xr.Dataset(constants)


def _pointwise(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the log likelihood and the predictive draws, unless they would be very large."""
    if posterior.form is Form.LATENT or (marginals := held(posterior)) is None:
        return {}
    rng, shape = np.random.default_rng([posterior.record.seed, 3]), (*posterior.theta.shape[:2], -1)
    arrays = {
        "log_likelihood": marginals.log_density(posterior.data.y),
        "posterior_predictive": _typed(posterior, marginals.draw(rng)),
    }
    return {
        k: dataset(posterior.model, {"Y": v.reshape(shape)}).assign_attrs(note=POINTWISE)
        for k, v in arrays.items()
    }


def _typed(posterior: Posterior, y: Array) -> Any:
    """Copy responses, as integers if they are counts: ArviZ tells them apart by that."""
    discrete = posterior.model.family.is_discrete
    return np.minimum(y, 2.0**62).astype(np.int64) if discrete else y.copy()


def inference_data(posterior: Posterior) -> xr.DataTree:
    """Return ArviZ's tree."""
    record, pointwise = posterior.record, _pointwise(posterior)
    groups = {
        "posterior": posterior_dataset(posterior),
        "sample_stats": dataset(posterior.model, posterior.statistics),
        "prior": prior_dataset(posterior),
        "observed_data": xr.Dataset({"Y": ("observation", _typed(posterior, posterior.data.y))}),
        "constant_data": _constants(posterior),
        **pointwise,
    }
    for name, group in groups.items():
        if "observation" in group.dims:
            groups[name] = group.assign_coords(observation=posterior.data.rows)
    if others := posterior.surroundings:
        groups["posterior"] = others.beside(groups["posterior"])
        groups["prior"] = others.renamed(groups["prior"])
    if posterior.form is Form.LATENT:
        del groups["observed_data"]
    attributes = {
        "inference_library": "bayesgp",
        "inference_library_version": record.versions["bayesgp"],
        "sampler": record.sampler,
        "solver": record.solver,
        "log_likelihood_and_posterior_predictive": POINTWISE if pointwise else _TOO_LARGE,
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
