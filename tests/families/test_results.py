"""Every way of reading, checking and keeping a fit, for each family."""

import pickle
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayesgp as bg
from bayesgp.cli.main import main
from bayesgp.errors import quiet_arviz
from bayesgp.fitted import posterior_of
from bayesgp.report.words import code
from bayesgp.sklearn import BayesianGPRegressor
from tests import oracle
from tests.families.brute_force import NEW, PROBLEMS, SIDE, SIZE, X

QUICK = ("boxcox", "student, log, censored", "poisson", "bernoulli")
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in PROBLEMS]


@pytest.fixture(scope="module", params=NAMES)
def case(request):
    problem = PROBLEMS[request.param]
    gp = replace(problem.gp, mean="constant")
    return problem, gp, gp.fit(problem.frame, "y", seed=1)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # Eight rows each matter.
def test_a_fit_is_kept_shown_and_reported(case, tmp_path):
    problem, gp, fit = case
    fit.save(tmp_path / "fit.nc")
    for copy in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.posterior.identical(fit.posterior)
        assert_array_equal(copy.predict_y(NEW).interval(), fit.predict_y(NEW).interval())
        assert_array_equal(copy.loo_pit(), fit.loo_pit())
    assert eval(repr(gp), vars(bg) | {name: getattr(bg, name) for name in bg.__all__}) == gp
    assert type(problem.family).__name__ in repr(fit)
    with quiet_arviz():
        assert az.loo(fit.idata).elpd == pytest.approx(fit.loo(refits=10).elpd, abs=0.3)
    assert (fit.idata.posterior_predictive["Y"].dtype.kind == "i") == problem.family.is_discrete
    assert len(fit.summary(latent=True)) == len(fit.summary()) + len(X)
    assert np.isfinite(fit.sensitivity()[["prior", "likelihood"]].to_numpy(float)).all()

    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert problem.family.equation in page
    assert " nan" not in page and "inf%" not in page
    names = {"data": problem.frame}
    exec(code(posterior_of(fit)), names)
    assert_allclose(names["fit"].posterior["amplitude"], fit.posterior["amplitude"])


def test_results_are_in_the_units_of_y(case):
    problem, _, fit = case
    # A slope is the limit of a contrast, and an integral that of a sum.
    probabilities, slope = np.array([0.1, 0.5, 0.9]), fit.derivative("x")
    grid = fit.predict({"x": np.linspace(1, 3, 41)})
    sums = np.quantile(np.trapezoid(grid.draws(4000, seed=1), dx=0.05), probabilities)
    pairs = [(fit.integral("x", 1, 3), sums)]
    for whole, part in ((fit, slope), (slope, slope.derivative("x"))):
        change = whole.contrast({"x": [1.501]}, {"x": [1.499]})
        pairs.append((part.predict({"x": [1.5]}), change.quantile(probabilities) / 0.002))
    for prediction, quantiles in pairs:
        # Four standard errors of a share of 4,000 draws, against one of 8,000.
        found = [1 - prediction.prob_above(q)[0] for q in quantiles]
        assert_allclose(found, probabilities, atol=4 * np.sqrt(0.25 / 4000 + 0.25 / 8000))

    (lower, upper), link = grid.band(), problem.family.link
    assert (link.low <= lower).all() and (upper <= link.high).all()
    assert (lower < grid.interval()[0]).all() and (upper > grid.interval()[1]).all()
    parts = [fit.component(name).predict(NEW).mean for name in fit.components]
    assert_allclose(sum(parts), fit.link.predict(NEW).mean, atol=1e-5)
    assert_allclose(grid.variance_parts().sum(axis=1), grid.sd**2)
    assert_allclose(grid.cov().diagonal(), grid.sd**2)
    if problem.family.is_discrete:
        new = fit.predict_y(NEW)
        for values in (new.interval(), new.band(), new.draws(5)):
            assert_array_equal(values, np.abs(np.round(values)))
        size = NEW["size"] if problem.family.column else 1
        assert_allclose(new.mean, size * fit.predict(NEW).mean)


@pytest.mark.parametrize("name", NAMES)
def test_the_pymc_model_has_the_textbook_density(name):
    problem = PROBLEMS[name]
    model = problem.gp.to_pymc(problem.frame, "y", latent=True)
    rng = np.random.default_rng(0)
    point = {k: v + 0.3 * rng.standard_normal(v.shape) for k, v in model.initial_point().items()}
    values = {key.removesuffix("_log__"): np.exp(value) for key, value in point.items()}
    sites, index = np.unique(X, return_inverse=True)
    K = values["amplitude"] ** 2 * oracle.matern(
        2.5, oracle.distances(sites, sites, values["lengthscale"])
    )
    f = (np.linalg.cholesky(K) @ point["F_white"])[index]
    expected = problem.log_density(problem.y, f, values, SIZE)
    if problem.family.column == "side":
        below = problem.distribution(f, values, SIZE).cdf(problem.y)
        expected = np.where(SIDE == 0, expected, np.log(np.where(SIDE < 0, below, 1 - below)))
    (found,) = model.compile_logp(model["Y"], sum=False, mode="FAST_COMPILE")(point)
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesgp.ConvergenceWarning")
@pytest.mark.parametrize("name", ["boxcox", "student, log, censored", "negative binomial"])
def test_pymcs_own_sampler_agrees(name):
    import pymc as pm

    problem = PROBLEMS[name]
    family = replace(problem.family, nu=None) if "student" in name else problem.family
    gp = replace(problem.gp, family=family)
    with gp.to_pymc(problem.frame, "y"):
        idata = pm.sample(
            1000, chains=2, cores=1, random_seed=1, progressbar=False, target_accept=0.9
        )
        replicates = pm.sample_posterior_predictive(idata, progressbar=False)
    assert (replicates.posterior_predictive["Y"] >= 0).all()
    theirs, ours = gp.from_posterior(problem.frame, "y", idata), gp.fit(problem.frame, "y", seed=1)
    for found, true in zip(
        *(fit.link.predict(NEW).interval(0.5) for fit in (theirs, ours)), strict=True
    ):
        assert_allclose(found, true, atol=0.15)
    assert theirs.loo().elpd == pytest.approx(ours.loo().elpd, abs=0.3)
    with pytest.raises(bg.InputError, match="another family"):
        other = bg.Poisson() if family.is_discrete else bg.Normal(censored=family.censored)
        replace(gp, family=other).from_posterior(problem.frame, "y", idata)


@pytest.fixture(scope="module")
def curve():
    rng = np.random.default_rng(3)
    x = np.sort(rng.uniform(0, 10, 120))
    return pd.DataFrame({"x": x}), np.sin(x)


def test_a_logarithm_gives_the_fit_of_log_y_and_compare_knows_the_jacobian(curve):
    frame, f = curve
    y = np.exp(1.5 * f + np.random.default_rng(0).normal(0, 0.3, len(f)))
    logged, by_hand = (
        bg.GP(bg.Matern52(), family=bg.Normal("log")).fit(frame, y, seed=1),
        bg.GP(bg.Matern52()).fit(frame, np.log(y), seed=1),
    )
    assert_allclose(
        logged.predict_y(frame).interval(), np.exp(by_hand.predict_y(frame).interval()), 0.02
    )
    assert logged.loo().elpd == pytest.approx(by_hand.loo().elpd - np.log(y).sum(), abs=0.3)
    learnt = bg.GP(bg.Matern52(), family=bg.Normal("boxcox")).fit(frame, y, seed=1)
    assert learnt.posterior["power"].mean() < 0.2
    table = bg.compare(
        {"raw": bg.GP(bg.Matern52()).fit(frame, y, seed=1), "log": logged}, refits=10
    )
    assert table.loc["log", "weight"] > 0.9


def test_results_change_with_the_unit_of_y_under_box_cox(curve):
    frame, f = curve
    y = (3 + f + np.random.default_rng(0).normal(0, 0.2, len(f))) ** 2
    one, other = (
        bg.GP(bg.Matern52(), family=bg.Normal("boxcox")).fit(frame, k * y, seed=1) for k in (1, 1e6)
    )
    assert_allclose(
        other.predict_y([4]).interval(), 1e6 * np.array(one.predict_y([4]).interval()), 5e-3
    )


@pytest.mark.slow
def test_overdispersion_is_found_and_a_mass_is_not_ranked_against_a_density(curve):
    frame, f = curve
    rng, rate = np.random.default_rng(0), np.exp(1.5 + f)
    scattered, plain = rng.poisson(rate * rng.gamma(2, 1 / 2, len(f))), rng.poisson(rate)
    poisson, wider = (
        bg.GP(bg.Matern52(), family=k()).fit(frame, scattered, seed=1)
        for k in (bg.Poisson, bg.NegativeBinomial)
    )
    (finding,) = (each for each in poisson.diagnose().findings if each.code == "overdispersion")
    assert "NegativeBinomial" in finding.remedy
    assert wider.diagnose().ok
    right = bg.GP(bg.Matern52(), family=bg.Poisson()).fit(frame, plain, seed=1)
    assert right.diagnose().ok
    assert stats.kstest(right.loo_pit(), "uniform").pvalue > 0.01
    normal = bg.GP(bg.Matern52(), family=bg.Normal()).fit(frame, scattered, seed=1)
    with pytest.raises(bg.InputError, match="probability and the other a density"):
        bg.compare({"counts": wider, "normal": normal})


def test_gross_outliers_hardly_move_a_student_t_curve(curve):
    frame, f = curve
    clean = f + np.random.default_rng(0).normal(0, 0.2, len(f))
    dirty = clean + np.where(np.arange(len(f)) % 20 == 7, 50, 0)
    robust, best = (
        bg.GP(bg.Matern52(), family=bg.StudentT()).fit(frame, dirty, seed=1),
        bg.GP(bg.Matern52()).fit(frame, clean, seed=1),
    )
    errors = [np.sqrt(np.mean((fit.predict(frame).mean - f) ** 2)) for fit in (robust, best)]
    assert errors[0] < 1.3 * errors[1]
    assert np.isfinite(robust.predict_y([5]).sd)


def test_many_groups_share_the_meaning_of_their_labels():
    labels = np.where(X > 2, "yes", "no")
    frame = pd.DataFrame(
        {"x": np.tile(X, 2), "y": [*labels, *["yes"] * 8], "g": list("aaaaaaaabbbbbbbb")}
    )
    fits = bg.fit_many(frame, "y", by="g", seed=1, cores=1)
    assert fits["a"].predict([0]).mean < 0.4 and fits["b"].predict([0]).mean > 0.8


def test_the_estimator_takes_a_family(curve):
    frame, f = curve
    y = np.random.default_rng(0).binomial(1, special.expit(2 * f))
    estimator = BayesianGPRegressor(family=bg.Bernoulli(), random_state=1).fit(frame, y)
    assert_allclose(
        estimator.predict(frame), bg.GP(bg.Matern52()).fit(frame, y > 0, seed=1).predict(frame).mean
    )
    assert set(estimator.sample_y(frame, 3).flat) == {0, 1}


def test_the_command_line_takes_a_family(tmp_path, capsys):
    problem, data, out = PROBLEMS["poisson"], tmp_path / "data.csv", tmp_path / "out"
    problem.frame.drop(columns="side").to_csv(data, index=False)
    arguments = ["fit", str(data), "--y", "y", "--out", str(out), "--seed", "1"]
    assert main([*arguments, "--family", "Poisson", "--exposure", "size"]) == 0
    table = pd.read_csv(out / "predictions.csv")
    assert_allclose(table.y_mean, table["mean"] * SIZE, rtol=1e-5)
    NEW[["x"]].to_csv(tmp_path / "new.csv", index=False)
    assert (
        main(["predict", str(out / "fit.nc"), str(tmp_path / "new.csv"), "--out", str(data)]) == 0
    )
    assert_allclose(pd.read_csv(data)["mean"], bg.load(out / "fit.nc").predict(NEW).mean, rtol=1e-5)
    for wrong in (["--family", "binomial"], ["--family", "poisson", "--transform", "log"]):
        assert main([*arguments, *wrong]) == 2
        assert "--family" in capsys.readouterr().err


def test_a_long_integral_resolves_a_steep_link():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 30))
    frame = {"x": x, "n": np.full(30, 200), "y": rng.binomial(200, special.expit(6 * (x - 3)))}
    fit = bg.GP(bg.Linear("x"), family=bg.Binomial("n")).fit(frame, "y", seed=1)
    near, whole = fit.integral("x", 0, 10, draws=50), fit.integral("x", 0, 100, draws=50)
    assert whole.mean - 90 == pytest.approx(near.mean, abs=0.05 * near.sd[0])
    assert whole.sd == pytest.approx(near.sd, rel=0.05)


def test_held_out_censored_rows_are_scored_by_their_probability():
    problem = PROBLEMS["student, log, censored"]
    new = problem.gp.fit(problem.frame, "y", seed=1).predict_y(problem.frame)
    scores, above = np.exp(new.log_density(problem.y)), new.prob_above(problem.y)
    assert_allclose(scores[SIDE != 0], np.where(SIDE > 0, above, 1 - above)[SIDE != 0], rtol=1e-3)
    assert_allclose(new.prob_above(new.quantile(0.3)), 0.7)
    parts = new.variance_parts()
    assert np.isinf(parts.noise).all() and np.isfinite(parts.function).all()


@pytest.mark.slow
def test_true_and_false_are_yes_and_no_by_every_way_in(tmp_path):
    frame = pd.DataFrame({"x": X, "y": np.where(X > 2, "TRUE", "FALSE")})
    frame.to_csv(tmp_path / "data.csv", index=False)
    arguments = ["fit", str(tmp_path / "data.csv"), "--y", "y", "--seed", "1"]
    assert main([*arguments, "--out", str(tmp_path)]) == 0
    new = bg.load(tmp_path / "fit.nc").predict_y(frame)
    assert_allclose(new.log_density(frame.y), new.log_density(X > 2))
    estimator = BayesianGPRegressor(family=bg.Bernoulli(), random_state=1)
    assert_allclose(estimator.fit(frame[["x"]], frame.y).predict(frame[["x"]]), new.mean)
