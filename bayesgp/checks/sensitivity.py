"""Power-scaling: how much each parameter moves when the prior or the likelihood counts for more."""

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from bayesgp.errors import InputError, quiet_arviz
from bayesgp.joint.hyperprior import Hyperprior
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import dataset


@quiet_arviz()
def sensitivity(posterior: Posterior) -> pd.DataFrame:
    """Return ArviZ's table, from a tree whose prior and likelihood are joint and not pointwise."""
    model, shape = posterior.model, posterior.theta.shape[:2]
    if not len(model.free):
        raise InputError("Every parameter is fixed, so there is no prior to be sensitive to.")
    prior = Hyperprior(model)
    u = prior.unconstrained(posterior.thetas)
    # The density of the parameters as they are stated, without the transforms' Jacobians.
    log_prior = prior.log_density(u) - np.log(np.abs(prior.slopes(u)[0])).sum(axis=1)
    hyperparameters = {
        k: v for k, v in posterior.variables().items() if k not in model.coefficients
    }
    groups = {
        "posterior": hyperparameters,
        "log_prior": {"theta": log_prior.reshape(shape)},
        "log_likelihood": {"Y": posterior.log_likelihood.reshape(shape)},
    }
    tree = xr.DataTree.from_dict({name: dataset(model, group) for name, group in groups.items()})
    return pd.DataFrame(arviz_stats.psense_summary(tree))
