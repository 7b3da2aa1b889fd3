import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayesgp as bg

OPTIONS = [
    {"fmt": "xarray"},
    {"fmt": "long"},
    {"fmt": "xarray", "round_to": 2, "kind": "all_median"},
    {"var_names": ["noise"], "filter_vars": "like", "ci_kind": "hdi"},
    {"coords": {"lengthscale_column": ["x1"]}, "kind": "diagnostics"},
    {"round_to": "auto"},
    {"group": "prior", "kind": "stats"},
    {"sample_dims": ["draw"], "kind": "stats"},
]


@pytest.fixture(scope="module", params=[1, 4], ids=["one chain", "four chains"])
def fit(request):
    rng = np.random.default_rng(0)
    X = rng.random((25, 2))
    y = np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 25)
    return bg.GP(bg.Matern52()).fit(X, y, seed=1, cores=1, chains=request.param)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_table_is_arvizs_own(fit, options):
    ours = fit.summary(**options)
    theirs = az.summary(fit.idata, **{"ci_prob": 0.95, "round_to": "none"} | options)
    # With one chain, ArviZ has no R-hat where ours compares the halves.
    if isinstance(theirs, xr.Dataset):
        assert ours.notnull().all().to_dataarray().all()
        xr.testing.assert_allclose(ours.where(theirs.notnull()), theirs)
    else:
        assert ours.notna().all(axis=None)
        pd.testing.assert_frame_equal(
            pd.DataFrame(ours).where(theirs.notna().to_numpy()),
            pd.DataFrame(theirs),
            check_index_type=False,
            check_column_type=False,
        )


def test_f_joins_every_layout(fit):
    wide, long, labelled = (fit.summary(latent=True, fmt=f) for f in ("wide", "long", "xarray"))
    assert_allclose(labelled.F.sel(summary="mean"), wide["mean"][-25:])
    assert_allclose(np.unique(long.loc["mean", "F"]), np.sort(wide["mean"][-25:]))
    assert_allclose(labelled.beta, wide.loc["beta"])
    some = fit.summary(latent=True, var_names="F", coords={"observation": [3]}, kind="stats_median")
    assert list(some.index) == ["F[3]"]
    assert some["median"].item() == pytest.approx(wide.loc["F[3]", "mean"], abs=0.02)


@pytest.mark.parametrize(
    "options", [{"fmt": "tall"}, {"hdi_prob": 0.9}, {"var_names": "F"}, {"kind": "x"}], ids=str
)
def test_a_wrong_option_is_refused(fit, options):
    with pytest.raises(bg.InputError):
        fit.summary(**options)
