"""A posterior as xarray objects, laid out so that ArviZ's functions are right as they stand."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayesgp.arrays import Array
from bayesgp.joint.hyperprior import Hyperprior
from bayesgp.model.resolved import Model, identifier
from bayesgp.posterior.draws import Posterior, named_variables
from bayesgp.posterior.leave_one_out import held, log_densities

POINTWISE = (
    "Pointwise, not joint: each entry conditions on all the other observations and on one draw of "
    "the hyperparameters. Use fit.sensitivity() and fit.predict_y(X).draws(k) for joint quantities."
)
_SAMPLE = ("chain", "draw")


def dataset(model: Model, variables: Mapping[str, Array]) -> xr.Dataset:
    """Label arrays whose leading dimensions are chain and draw."""
    extra = {parameter.name: parameter.dimension for parameter in model.parameters}
    result = xr.Dataset(
        {
            name: ((*_SAMPLE, extra.get(name) or "observation")[: values.ndim], values.copy())
            for name, values in variables.items()
        }
    )
    labels = {d: model.coordinates.get(str(d), np.arange(size)) for d, size in result.sizes.items()}
    return result.assign_coords(labels)


def posterior_dataset(posterior: Posterior) -> xr.Dataset:
    """Return the parameters' draws, and F's if it was sampled."""
    latent = {} if posterior.latent is None else {"F": posterior.latent}
    return dataset(posterior.model, posterior.variables() | latent)


def prior_dataset(posterior: Posterior) -> xr.Dataset:
    """Return 2,000 draws of the same parameters from their priors."""
    model, rng, count = posterior.model, np.random.default_rng([posterior.record.seed, 2]), 2000
    prior = Hyperprior(model)
    coefficients = rng.normal(*model.mean.prior, (1, count, model.mean.size))
    return dataset(
        model, named_variables(model, prior.theta(prior.draw(count, rng))[None], coefficients)
    )


def inference_data(posterior: Posterior) -> xr.DataTree:
    """Return ArviZ's tree. The two pointwise groups are left out if they would be very large."""
    model, data, record = posterior.model, posterior.data, posterior.record
    inputs = model.schema.decode(data.X)
    names = [
        name if "/" not in name and name != "observation" else f"{identifier(name)}_"
        for name in inputs
    ]
    fixed = {p.name: p for p in model.parameters if not p.is_free and p.name not in names}
    groups = {
        "posterior": posterior_dataset(posterior),
        "sample_stats": dataset(model, posterior.statistics),
        "prior": prior_dataset(posterior),
        "observed_data": xr.Dataset({"Y": ("observation", data.y.copy())}),
        "constant_data": xr.Dataset(
            {
                name: ("observation", values.to_numpy(copy=True))
                for name, (_, values) in zip(names, inputs.items(), strict=True)
            }
            | {name: (p.dimension or (), np.squeeze(p.settings)) for name, p in fixed.items()}
        ),
    }
    pointwise = "Left out, because draws times observations is too large. Use fit.loo()."
    if (normals := held(posterior)) is not None:
        residuals, variances = (a.reshape(*posterior.theta.shape[:2], -1) for a in normals)
        replicates = np.random.default_rng([record.seed, 3]).normal(
            data.y - residuals, np.sqrt(variances)
        )
        pointwise = POINTWISE
        for group, values in (
            ("log_likelihood", log_densities(residuals, variances)),
            ("posterior_predictive", replicates),
        ):
            groups[group] = dataset(model, {"Y": values}).assign_attrs(note=POINTWISE)
    for name, group in groups.items():
        if "observation" in group.dims:
            groups[name] = group.assign_coords(observation=data.rows)
    attributes = {
        "inference_library": "bayesgp",
        "inference_library_version": record.versions["bayesgp"],
        "sampler": record.sampler,
        "solver": record.solver,
        "log_likelihood_and_posterior_predictive": pointwise,
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
