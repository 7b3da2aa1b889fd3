import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bayesgp as bg
from bayesgp.inference import sample as run
from bayesgp.inference.density import Density
from bayesgp.runtime import progress
from bayesgp.sampling import convergence
from bayesgp.sampling.surrogate import Surrogate
from bayesgp.sampling.training import Hill


def test_a_default_fit_meets_the_criteria(wave_fit):
    table = wave_fit.summary()
    assert dict(wave_fit.posterior.sizes) == {"chain": 4, "draw": 500}
    assert table.r_hat.max() < 1.01
    assert min(table.ess_bulk.min(), table.ess_tail.min()) >= 400


def test_the_seed_settles_the_draws(wave, wave_fit):
    assert bg.GP(bg.Matern52()).fit(wave, "y", seed=1).posterior.identical(wave_fit.posterior)
    unseeded = bg.GP(bg.Matern52()).fit(wave, "y")
    assert not unseeded.posterior.identical(wave_fit.posterior)
    assert (
        bg.GP(bg.Matern52())
        .fit(wave, "y", seed=unseeded.seed)
        .posterior.identical(unseeded.posterior)
    )


def test_threads_do_not_change_the_draws():
    X = np.random.default_rng(0).random((230, 2))
    with pytest.warns(bg.ConvergenceWarning):
        one, two = (
            bg.GP(bg.Matern52()).fit(X, np.sin(40 * X.sum(1)), seed=1, draws=20, cores=c).posterior
            for c in (1, 2)
        )
    assert_array_equal(one.beta, two.beta)


def test_the_run_doubles_until_good_then_stops_at_the_cap(wave, monkeypatch):
    monkeypatch.setattr(convergence, "LEAST_ESS", 2000)
    assert bg.GP(bg.Matern52()).fit(wave, "y", seed=1).posterior.sizes["draw"] == 1000
    monkeypatch.setattr(convergence, "LEAST_ESS", 10**6)
    monkeypatch.setitem(run.MOST_DRAWS, "surrogate_hmc", 2000)
    with pytest.warns(bg.ConvergenceWarning, match="bulk ESS is"):
        assert bg.GP(bg.Matern52()).fit(wave, "y", seed=1).posterior.sizes["draw"] == 2000


@pytest.mark.parametrize(("draws", "chains"), [(30, 4), (1, 1), (3, 2), (50, 1)])
def test_a_short_run_is_left_short_and_warns(wave, draws, chains):
    with pytest.warns(bg.ConvergenceWarning, match="did not converge") as caught:
        fit = bg.GP(bg.Matern52()).fit(wave, "y", seed=1, draws=draws, chains=chains)
    assert caught[0].filename == __file__
    assert fit.posterior.beta.shape == (chains, draws)
    assert "NOT CONVERGED" in repr(fit)
    assert np.isfinite(fit.summary()).all(axis=None)


@pytest.mark.slow
def test_nuts_takes_over_from_a_useless_surrogate(wave, wave_fit, monkeypatch):
    monkeypatch.setattr(Surrogate, "glide", lambda self, u, momentum, steps: (u + 50, momentum))
    fit = bg.GP(bg.Matern52()).fit(wave, "y", seed=1)
    assert fit.sampler == "nuts"
    assert "NUTS took over" in fit.notes[0]
    ours, theirs = fit.summary(), wave_fit.summary()
    assert (
        (ours["mean"] - theirs["mean"]).abs() < 4 * np.hypot(ours.mcse_mean, theirs.mcse_mean)
    ).all()


def test_long_work_shows_progress(wave, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    bg.GP(bg.Matern52()).fit(wave, "y", seed=1, progress=False)
    assert capsys.readouterr().err == ""
    bg.GP(bg.Matern52()).fit(wave, "y", seed=1).predict([1]).mean  # noqa: B018
    shown = capsys.readouterr().err
    assert "Finding modes" in shown
    assert "Predicting" in shown


def python(script):
    header = (
        "import sys, numpy as np, bayesgp as bg\nx = np.linspace(0, 9, 250); y = np.sin(x * x)\n"
    )
    return [sys.executable, "-c", header + script]


def test_a_default_fit_loads_no_compiler():
    script = "bg.GP(bg.Matern52()).fit(x[:50], y[:50]).predict(x).interval()\n"
    script += "print({'pytensor', 'pymc', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output(python(script), text=True).strip() == "set()"


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_ctrl_c_raises_and_returns_nothing(sampler):
    script = (
        "import signal, tqdm; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def announce(bar, n=1):\n"
        "    if n and not bar.n: bar.n = 1; print(flush=True)\n"
        "tqdm.tqdm.update = announce\n"
        "gp = bg.GP(bg.Matern52())\n"
        f"try: gp.fit(x, y, sampler={sampler!r}, draws=100_000); print('returned')\n"
        "except KeyboardInterrupt: print('interrupted')"
    )
    with subprocess.Popen(
        python(script), stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        process.stdout.readline()
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[0].strip() == "interrupted"


def calibrated(wave, simulations=60):
    with ThreadPoolExecutor(1) as here:
        return bg.calibrate(
            bg.GP(bg.Matern52()),
            wave.head(20),
            "y",
            simulations=simulations,
            seed=1,
            executor=here,
            draws=100,
        )


@pytest.mark.slow
def test_calibration_ranks_are_uniform(wave):
    result = calibrated(wave)
    assert list(result.ranks) == ["amplitude", "lengthscale", "beta", "log_likelihood"]
    assert result.ok
    assert len(result.plot().axes) >= 4


def test_calibration_catches_a_sampler_that_returns_the_prior(wave, monkeypatch):
    def from_prior(density, options, rng, good, starts):
        u = density.prior.draw(400, rng).reshape(4, 100, -1)
        return run.Outcome(run.Draws(u, {}), "prior", [])

    monkeypatch.setattr("bayesgp.fitting.one_run.sample", from_prior)
    result = calibrated(wave)
    assert not result.ok
    assert result.p_values.idxmin() == "log_likelihood"


def test_an_enormous_gradient_does_not_derail_the_warm_up(wave, monkeypatch):
    gradients, observe = Density.gradients, Hill.observe

    def spoilt(density, u):
        values, slopes = gradients(density, u)
        slopes[0] = 1e200
        return values, slopes

    def observing(hill, u):
        with monkeypatch.context() as patch:
            patch.setattr(Density, "gradients", spoilt)
            return observe(hill, u)

    monkeypatch.setattr(Hill, "observe", observing)
    assert bg.GP(bg.Matern52()).fit(wave, "y", seed=1).sampler == "surrogate_hmc"
