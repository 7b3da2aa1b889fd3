"""gp.marginal_likelihood and gp.prior, as parts of the user's own PyMC model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.model.transform.optimization import freeze_dims_and_data

import bayesgp as bg
from bayesgp.inference.any_prior import INTERPRETED
from tests import oracle
from tests.inference.parts import DATA, GP, QUICK, WAVE, K, assert_covariance, with_sine


def value_and_gradient(model):
    function = model.logp_dlogp_function(ravel_inputs=True, mode=INTERPRETED)
    function.set_extra_values({})
    return function


def assert_gradient(function, point, rng):
    for direction in rng.standard_normal((3, len(point))):
        up, down = (function(point + step * direction)[0] for step in (1e-5, -1e-5))
        assert_allclose(function(point)[1] @ direction, (up - down) / 2e-5, rtol=1e-4)


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_the_density_and_its_gradient_are_those_of_pm_gp(solver):
    with pm.Model() as plain:
        a = pm.Normal("a", 1.5, 0.1)
        amplitude, lengthscale, sd = (
            pm.LogNormal(name, **dict(prior.keywords))
            for name, prior in zip(
                "klm", (GP.kernel.amplitude, GP.kernel.lengthscale, GP.noise.sd), strict=True
            )
        )
        peer = pm.gp.Marginal(
            mean_func=lambda _: a * WAVE, cov_func=amplitude**2 * pm.gp.cov.Matern52(1, lengthscale)
        )
        peer.marginal_likelihood("Y", DATA[["x"]].to_numpy(), DATA.y.to_numpy(), sigma=sd, jitter=0)
    point = np.array([1.2, -0.3, 0.5, -1.4])
    ours, theirs = (value_and_gradient(m)(point) for m in (with_sine(solver=solver), plain))
    assert_allclose(ours[0], theirs[0], rtol=1e-9)
    assert_allclose(ours[1], theirs[1], rtol=1e-6)


@pytest.mark.parametrize("transform", [None, "log", "boxcox"])
def test_there_are_gradients_in_the_offset_and_in_y(transform):
    frame, rng = DATA.assign(y=np.exp(DATA.y / 3)), np.random.default_rng(0)
    model = with_sine(replace(GP, mean=["x"], family=bg.Normal(transform)), frame)
    assert_gradient(value_and_gradient(model), rng.normal(0, 0.3, len(model.free_RVs)), rng)

    y = pt.dvector()
    (density,) = model.replace_rvs_by_values([pm.logp(model["Y"], y)])
    point = dict.fromkeys(model.value_vars, 0.1)
    both = pytensor.function([y, *point], [density, pt.grad(density, y)], mode=INTERPRETED)
    assert_gradient(lambda y: both(y, *point.values()), frame.y.to_numpy() + 0.1, rng)


def test_two_gps_share_a_model_and_nuts_takes_every_variable():
    frame = DATA.assign(z=np.cos(np.arange(len(DATA))))
    with pm.Model(coords={"day": [f"d{i}" for i in range(len(DATA))]}) as model:
        f = bg.GP(bg.Matern32(["x", "z"])).prior("f", frame, dims="day")
        bg.GP(bg.RBF(["z", "x"])).marginal_likelihood("Y", frame, "y", offset=f, dims="day")
        with pm.Model("inner"):
            bg.GP().marginal_likelihood(
                "Y", frame[["x", "z"]], frame.y, offset=pm.Normal("amplitude")
            )
    assert {"f_amplitude", "f_intercept", "Y_amplitude", "inner::Y_beta"} <= set(model.named_vars)
    assert {model.named_vars_to_dims[name][0] for name in ("f", "Y", "Y_offset")} == {"day"}
    assert model.coords["f_lengthscale_column"] == ("x", "z")
    assert model.coords["Y_lengthscale_column"] == ("z", "x")
    assert list(pm.sampling.mcmc.assign_step_methods(model)[1]) == [pm.NUTS]
    assert "Y_offset -> Y" in pm.model_to_graphviz(model).source

    rng, function = np.random.default_rng(0), value_and_gradient(model)
    point = rng.normal(0, 0.3, sum(map(np.size, model.initial_point().values())))
    assert_gradient(function, point, rng)
    both, start = (model, freeze_dims_and_data(model)), model.initial_point()
    assert_allclose(*(each.compile_logp(mode=INTERPRETED)(start) for each in both))


def test_the_offset_follows_the_rows_that_are_kept():
    gappy, point = DATA.assign(y=DATA.y.mask(DATA.index == 3)), np.array([1.2, -0.3, 0.5, -1.4])
    with pm.Model(coords={"day": 100 + DATA.index}) as model, pytest.warns(bg.DataWarning):
        GP.marginal_likelihood("Y", gappy, "y", offset=pm.Normal("a", 1.5, 0.1) * WAVE, dims="day")
    assert model.coords["Y_observation"][2:4] == (102, 104)
    whole = with_sine(frame=DATA.drop(3), wave=np.delete(WAVE, 3))
    assert_allclose(value_and_gradient(model)(point)[0], value_and_gradient(whole)(point)[0])


@pytest.mark.parametrize("solver", ["dense", "statespace"])
def test_a_latent_f_has_the_kernels_covariance_and_a_gradient(solver):
    frame = DATA.assign(g=np.resize(list("pqr"), len(DATA)))
    gp = bg.GP(GP.kernel + bg.Group("g", name="g"), mean="zero")
    with pm.Model() as model:
        f = gp.prior("f", frame, solver=solver)
        pm.Poisson("counts", pm.math.exp(f), observed=np.arange(len(DATA)) % 4)
    rng, (f,) = np.random.default_rng(0), model.replace_rvs_by_values([f])
    point = model.initial_point()
    at = model.compile_fn(f, inputs=model.value_vars, mode=INTERPRETED)
    root = np.array([at(point | {"f_white": unit}) for unit in np.eye(len(point["f_white"]))]).T
    amplitude, lengthscale, spread = (np.exp(value) for value in list(point.values())[:3])
    same_group = np.equal.outer(*[frame.g.to_numpy(object)] * 2)
    expected = K(DATA.x, DATA.x, amplitude, lengthscale) + spread**2 * same_group
    assert_allclose(root @ root.T, expected, atol=1e-6)
    assert_gradient(value_and_gradient(model), rng.normal(0, 0.3, 3 + root.shape[1]), rng)


def test_a_latent_fs_default_priors_take_its_scale_as_one():
    with pm.Model() as model:
        bg.GP(mean=["x"]).prior("f", 1000 * DATA.x)
    prior = pm.draw(
        [model["f_amplitude"], model["f_intercept"]], 4000, random_seed=1, mode=INTERPRETED
    )
    assert_allclose(np.quantile(prior[0], [0.025, 0.975]), [1 / 20, 10], rtol=0.2)
    assert_allclose([prior[1].mean(), prior[1].std()], [0, 10], atol=0.5)


@pytest.mark.parametrize("solver", ["dense", "statespace"])
@pytest.mark.parametrize("embedded", [True, False])
def test_replicates_are_around_the_fitted_function(embedded, solver):
    gp = replace(GP, kernel=bg.Matern52("x", amplitude=0.8, lengthscale=2), mean="constant")
    model = with_sine(gp, solver=solver) if embedded else gp.to_pymc(DATA, "y", solver=solver)
    point = {"a": 1.5, "Y_noise_sd": 0.2} if embedded else {"noise_sd": 0.2}
    names = ["Y_replicate", "Y"]
    drawn = pm.sample_posterior_predictive(
        [point] * 1500, model, var_names=names, random_seed=1, return_inferencedata=False, **QUICK
    )
    # The intercept's prior goes by a least-squares fit of the offset.
    slope = np.polyfit(WAVE, DATA.y, 1)[0] * embedded
    left, moved = DATA.y.to_numpy() - slope * WAVE, (slope - 1.5) * WAVE * embedded
    prior = K(DATA.x, DATA.x, 0.8, 2) + 100 * (left.var() + np.mean(moved**2))
    centre, noise = left.mean() + 1.5 * WAVE * embedded, np.full(len(DATA), 0.04)
    mean, covariance = oracle.conditional(prior, prior, prior, noise, DATA.y.to_numpy() - centre)
    assert_allclose(drawn["Y_replicate"][0].mean(axis=0), centre + mean, atol=0.03)
    assert_covariance(drawn["Y_replicate"][0], covariance + np.diag(noise))
    assert_covariance(drawn["Y"][0], prior + np.diag(noise))
    contrast = drawn["Y"][0] - drawn["Y"][0].mean(axis=1, keepdims=True)
    assert_allclose(contrast.mean(axis=0), (1.5 * (WAVE - WAVE.mean())) * embedded, atol=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GP.marginal_likelihood(DATA, "y", "Y"), "name of the new variable"),
        (lambda: GP.marginal_likelihood("a", DATA, "y"), "already has a variable 'a'"),
        (lambda: GP.marginal_likelihood("Y", DATA.x, pt.dvector()), "must be data"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", offset=WAVE[1:]), "one for each of the 20"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", offset=WAVE[:, None]), r"shape \(20, 1\)"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", offset=WAVE * np.nan), "missing"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", offset="x"), "numbers or a PyMC"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", offset=DATA.x[::-1]), "different order"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", dims="pair"), "2 rows, and X has 20"),
        (lambda: GP.marginal_likelihood("Y", DATA, "y", dims=("a", "b")), "one dimension"),
        (lambda: bg.GP(family=bg.StudentT()).marginal_likelihood("Y", DATA, "y"), "gp.prior"),
        (lambda: GP.prior("f", DATA, solver="vecchia"), "exact solver"),
        (lambda: GP.prior("f", pd.DataFrame({"x": [0, 1, None]})), "Row 2 .* missing"),
        (lambda: bg.GP(bg.Periodic("x")).prior("f", DATA, solver="statespace"), "Periodic"),
    ],
)
def test_a_bad_call_is_refused_and_adds_nothing(call, message):
    with pm.Model(coords={"pair": [0, 1]}) as model:
        pm.Normal("a")
        with pytest.raises(bg.InputError, match=message):
            call()
    assert list(model.named_vars) == ["a"]


def test_a_model_must_be_open():
    with pytest.raises(bg.InputError, match=r"with pm\.Model"):
        GP.prior("f", DATA)
