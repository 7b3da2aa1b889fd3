"""Power-scaling: how much each parameter moves when the prior or the likelihood counts for more."""

import arviz_stats
import pandas as pd
import xarray as xr

from bayesgp.errors import InputError, quiet_arviz
from bayesgp.inference.hyperprior import Hyperprior
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import dataset


@quiet_arviz()
def sensitivity(posterior: Posterior) -> pd.DataFrame:
    """Return ArviZ's table, from a tree whose prior and likelihood are joint and not pointwise."""
    model, shape = posterior.model, posterior.theta.shape[:2]
    if not len(model.free):
        raise InputError("Every parameter is fixed, so there is no prior to be sensitive to.")
    prior = Hyperprior(model)
    # On the unconstrained scale a power only widens or narrows a log-normal. On the parameter's
    # own it would also shift it, in a direction that depends on whether the noise is β or an sd.
    log_prior = prior.log_density(prior.unconstrained(posterior.thetas))
    coefficients = [variable.name for variable in model.coefficient_variables]
    hyperparameters = {k: v for k, v in posterior.variables().items() if k not in coefficients}
    groups = {
        "posterior": hyperparameters,
        "log_prior": {"theta": log_prior.reshape(shape)},
        "log_likelihood": {"Y": posterior.log_likelihood.reshape(shape)},
    }
    tree = xr.DataTree.from_dict({name: dataset(model, group) for name, group in groups.items()})
    return pd.DataFrame(arviz_stats.psense_summary(tree))
