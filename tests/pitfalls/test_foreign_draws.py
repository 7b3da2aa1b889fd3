import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayesgp as bg

pytestmark = pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning")

FEW = pd.DataFrame(
    {"x": [0, 1, 2, 2, 3.5, 5, 6, 8], "y": [1.1, 2.0, 2.2, 1.5, 0.3, -0.4, 0.6, 1.9]}
)


def gp(kernel=bg.Matern32, longest=5, mean="constant"):
    curve = kernel("x", lengthscale=bg.between(1, longest), amplitude=bg.between(0.4, 2))
    return bg.GP(curve, mean=mean, noise=bg.Noise(sd=bg.between(0.4, 1)))


def sample(model, sampler):
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(
        40, tune=60, chains=2, cores=1, random_seed=1, nuts_sampler=sampler, model=model, **quiet
    )


@pytest.fixture(
    scope="module",
    params=[
        ("fit", False),
        ("pymc", False),
        pytest.param(("pymc", True), marks=pytest.mark.slow),
        pytest.param(("nutpie", False), marks=pytest.mark.slow),
        pytest.param(("nutpie", True), marks=pytest.mark.slow),
    ],
    ids=str,
)
def idata(request):
    sampler, latent = request.param
    if sampler == "fit":
        return gp().fit(FEW, "y", seed=1, cores=1).idata
    return sample(gp().to_pymc(FEW, "y", latent=latent), sampler)


@pytest.mark.parametrize(
    ("other", "frame", "difference"),
    [
        (gp(), FEW.assign(x=2 * FEW.x), "other inputs"),
        (gp(), FEW.assign(y=FEW.y.to_numpy()[::-1]), "other responses"),
        (gp(kernel=bg.RBF), FEW, "another kernel"),
        (gp(mean="zero"), FEW, "another mean"),
        (gp(longest=6), FEW, "other priors"),
    ],
    ids=["x", "y", "kernel", "mean", "priors"],
)
def test_draws_of_another_model_are_refused_by_name(idata, other, frame, difference):
    for draws in (idata, idata.posterior, idata.posterior.dataset):
        with pytest.raises(bg.InputError, match=difference):
            other.from_posterior(frame, "y", draws)


def test_its_own_draws_survive_thinning_and_a_file(idata, tmp_path):
    idata.to_netcdf(tmp_path / "draws.nc")
    with az.from_netcdf(tmp_path / "draws.nc") as saved:
        for draws in (saved, saved.posterior.isel(draw=slice(None, None, 2))):
            fit = gp().from_posterior(FEW, "y", draws)
            assert fit.notes == []
            kept = idata.posterior["lengthscale"][:, :: 1 if draws is saved else 2]
            assert_allclose(fit.posterior.lengthscale, kept)
        with pytest.raises(bg.InputError, match="other inputs"):
            gp().from_posterior(FEW.assign(x=2 * FEW.x), "y", saved.posterior)


def test_the_order_of_the_rows_matters_only_to_f(idata):
    if "F" in idata.posterior:
        with pytest.raises(bg.InputError, match="another order"):
            gp().from_posterior(FEW[::-1], "y", idata.posterior)
    else:
        assert gp().from_posterior(FEW[::-1], "y", idata.posterior).notes == []


def test_a_derived_variable_does_not_vanish(idata):
    draws = idata.posterior.to_dataset().assign(ratio=lambda d: d.amplitude / d.noise_sd)
    with pytest.raises(bg.InputError, match=r"drop_vars\(\['ratio'\]\)"):
        gp().from_posterior(FEW, "y", draws)


@pytest.mark.parametrize("sampler", ["pymc", pytest.param("nutpie", marks=pytest.mark.slow)])
def test_an_extended_model_is_refused_even_if_it_adds_nothing_to_the_posterior_group(sampler):
    with gp().to_pymc(FEW, "y") as model:
        pm.Potential("pull", -model["amplitude"])
        pm.Normal("survey", model["noise_sd"], 0.1, observed=[0.9])
        pm.Normal("shift", pm.Data("centre", 1.0))
        pm.Deterministic("ratio", model["amplitude"] / model["noise_sd"])
    draws = sample(model, sampler).posterior.dataset.drop_vars("shift")
    with pytest.raises(bg.InputError, match=r"extended with \['pull', 'survey', 'shift'\]"):
        gp().from_posterior(FEW, "y", draws)


def test_draws_without_a_mark_are_refused_from_a_sampler_and_noted_if_made_by_hand():
    names = ["amplitude", "lengthscale", "noise_sd"]
    draws = xr.Dataset({name: (("chain", "draw"), np.array([[0.5, 0.6]])) for name in names})
    assert "by hand" in gp().from_posterior(FEW, "y", draws).notes[0]
    with pytest.raises(bg.InputError, match="no variable 'fingerprint'"):
        gp().from_posterior(FEW, "y", draws.assign_attrs(inference_library="pymc"))
