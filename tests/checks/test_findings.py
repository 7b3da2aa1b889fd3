import warnings

import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from benchmarks import faults
from benchmarks.faults import PLAIN

NOTES = {"several_modes", "minor_inputs", "not_informed"}
WITHOUT_CODE = {*NOTES, "not_converged", "lengthscale_below_spacing"}
SLOW = {faults.several_modes}
QUICK = {"seed": 1, "cores": 1}


def warned(fit):
    return {finding.code for finding in fit.diagnose().findings if finding.severity != "note"}


def mended(finding):
    return eval(finding.remedy_code, {"bg": bg})


@pytest.mark.parametrize(
    "fault", [pytest.param(f, marks=[pytest.mark.slow] * (f in SLOW)) for f in faults.FAULTS]
)
def test_each_fault_gets_its_finding_and_the_remedy_mends_it(fault):
    gp, frame, options = fault(np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore", category=bg.ConvergenceWarning):
        diagnosis = gp.fit(frame, "y", **QUICK, **options).diagnose()
    (finding,) = (f for f in diagnosis.findings if f.code == fault.__name__)
    assert (finding.severity == "note") == (finding.code in NOTES)
    assert diagnosis.ok == all(each.severity == "note" for each in diagnosis.findings)
    assert finding.code in repr(diagnosis)
    assert "beta" not in finding.message + finding.remedy or finding.code == "not_converged"
    if finding.code not in WITHOUT_CODE:
        assert finding.remedy_code in finding.remedy
        assert finding.code not in warned(mended(finding).fit(frame, "y", **QUICK))


def test_clean_fits_raise_no_alarm(wave, seasons_fit):
    assert PLAIN.fit(wave, "y", **QUICK).diagnose().findings == []
    assert seasons_fit.diagnose().ok


def test_an_outlier_is_named_by_its_row_and_all_its_inputs(wave):
    frame = wave.assign(y=wave.y.mask(wave.index == 3) + 3 * (wave.index == 20), k=["a", "b"] * 20)
    with pytest.warns(bg.DataWarning):
        fit = bg.GP(bg.Matern52("x") + bg.Group("k")).fit(frame, "y", **QUICK)
    (finding,) = (f for f in fit.diagnose().findings if f.code == "outliers")
    assert f"row 20 (x = {frame.x[20]:.6g}, k = a, y = {frame.y[20]:.6g})" in finding.message


@pytest.mark.slow
def test_a_fault_too_small_to_matter_is_a_note():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 2000)
    y = np.sin(x) + rng.normal(size=2000) * (0.16 + 0.01 * x) + 1.5 * (np.arange(2000) == 7)
    gp = bg.GP(bg.Matern52(amplitude=1, lengthscale=3), noise=bg.Noise(sd=0.21))
    diagnosis = gp.fit(x, y, cores=1).diagnose()
    assert {"outliers", "uneven_noise"} <= {finding.code for finding in diagnosis.findings}
    assert diagnosis.ok


@pytest.mark.parametrize("gp", [PLAIN, bg.GP()], ids=["plain", "default"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_emulator_without_noise_passes(gp, seed):
    x = np.linspace(0, 1, 30)
    diagnosis = gp.fit(x, (6 * x - 2) ** 2 * np.sin(12 * x - 4), seed=seed, cores=1).diagnose()
    assert diagnosis.ok
    assert not any("noise_sd" in finding.message for finding in diagnosis.findings)


def test_the_plain_model_of_co2_fails_and_the_default_passes():
    record = bg.mauna_loa().tail(96)
    assert "missed_cycle" in warned(PLAIN.fit(record, "co2", **QUICK))
    diagnosis = bg.fit(record, "co2", **QUICK).diagnose()
    assert diagnosis.ok
    assert any("forecasts of 19 steps of 1 month" in text for text in diagnosis.checked)


def test_the_noise_is_spoken_of_as_an_sd(wave):
    fit = bg.GP(bg.Matern52(), noise=bg.Noise(beta=bg.between(1, 2))).fit(wave, "y", **QUICK)
    (finding,) = (f for f in fit.diagnose().findings if f.code == "prior_data_conflict")
    assert "want noise_sd lower" in finding.message
    assert f"about {float(fit.posterior.noise_sd.median()):.3g}." in finding.message


def test_a_remedy_keeps_the_rest_of_the_model_and_any_name():
    _, frame, _ = faults.uneven_noise(np.random.default_rng(0))
    name = "Noise('x') \"GP(\"\n"
    frame = frame.assign(day=pd.date_range("2001", periods=100)[::-1]).rename(columns={"x": name})
    kernel = bg.RBF(name, lengthscale=bg.between(1, 4)) + bg.RBF(
        "day", lengthscale=pd.Timedelta("90D")
    )
    gp = bg.GP(kernel, mean=[name], family=bg.Normal())
    findings = gp.fit(frame, "y", **QUICK).diagnose().findings
    remedy = mended(next(f for f in findings if f.code == "uneven_noise"))
    assert (remedy.mean, remedy.family) == (gp.mean, gp.family)
    assert name in remedy.noise.varies_with
    assert remedy.resolve(frame, "y")[0].kernel == gp.resolve(frame, "y")[0].kernel


def test_a_table_sorted_by_its_response_shows_no_structure():
    dose = np.repeat(np.arange(6.0), 10)
    y = np.sqrt(dose) + np.random.default_rng(0).normal(0, 0.3, 60)
    assert PLAIN.fit(dose[y.argsort()], np.sort(y), **QUICK).diagnose().ok


def test_skipped_checks_are_not_called_passed(wave):
    diagnosis = PLAIN.fit(wave[::4], "y", **QUICK).diagnose()
    assert "too few rows" in diagnosis.verdict
    assert sum("too few rows" in text for text in diagnosis.not_checked) == 2


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_not_called_uneven(seed):
    gp = bg.GP(bg.RBF(lengthscale=50, amplitude=1e-3), noise=bg.Noise(sd=1))
    fit = gp.fit(np.arange(60), np.random.default_rng(seed).normal(size=60))
    assert "uneven_noise" not in [finding.code for finding in fit.diagnose().findings]
