"""ArviZ's summary table."""

from typing import Any

import arviz_stats
import pandas as pd

from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.inference_data import dataset, posterior_dataset
from bayesgp.posterior.views import View

_LATENT_DRAWS = 2000


def summary(
    whole: View, posterior: Posterior, latent: bool, options: dict[str, Any]
) -> pd.DataFrame:
    """Summarise the parameters, and with `latent`, F at each training row."""
    draws = posterior_dataset(posterior)
    if not latent:
        draws = draws.drop_vars("F", errors="ignore")
    chains, length, _ = posterior.theta.shape
    defaults = {"ci_prob": 0.95, "round_to": "none", "kind": "all" if length >= 4 else "stats"}
    if length == chains == 1:
        draws = draws.isel(draw=[0, 0])  # A value with no spread, where one draw would give NaN.
    tables = [arviz_stats.summary(draws, **(defaults | options))]
    if latent and "F" not in draws:
        inputs = posterior.model.schema.decode(posterior.data.X)
        F = whole.predict(inputs).draws(_LATENT_DRAWS, seed=posterior.record.seed)
        # These are independent draws given theta, not chains, so they have no R-hat or ESS.
        tables.append(
            arviz_stats.summary(
                dataset(posterior.model, {"F": F[None]}), **(defaults | options | {"kind": "stats"})
            )
        )
    return pd.DataFrame(pd.concat(tables))
