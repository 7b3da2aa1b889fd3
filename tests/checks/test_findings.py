import warnings

import numpy as np
import pytest

import bayesgp as bg
from benchmarks import faults

NOTES = {"several_modes", "minor_inputs", "not_informed"}


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_each_fault_gets_its_finding(fault):
    gp, frame, options = fault(np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore", category=bg.ConvergenceWarning):
        diagnosis = gp.fit(frame, "y", seed=1, **options).diagnose()
    (finding,) = (f for f in diagnosis.findings if f.code == fault.__name__)
    assert (finding.severity == "note") == diagnosis.ok == (finding.code in NOTES)
    assert finding.remedy
    assert finding.code in repr(diagnosis)


def test_clean_fits_raise_no_alarm(wave_fit, seasons_fit):
    assert wave_fit.diagnose().findings == []
    assert seasons_fit.diagnose().ok


def test_an_outlier_is_named_by_its_row_in_the_users_table(wave):
    frame = wave.assign(y=wave.y.mask(wave.index == 3) + 3 * (wave.index == 20))
    with pytest.warns(bg.DataWarning):
        findings = bg.fit(frame, "y", seed=1).diagnose().findings
    assert any(f.code == "outliers" and "row 20 " in f.message for f in findings)


def test_the_remedy_for_uneven_noise_works():
    gp, frame, _ = faults.uneven_noise(np.random.default_rng(0))
    before = gp.fit(frame, "y", seed=1)
    assert "Noise(varies_with=['x'])" in before.diagnose().findings[0].remedy
    after = bg.GP(noise=bg.Noise(varies_with=["x"])).fit(frame, "y", seed=1)
    assert after.diagnose().ok
    assert after.loo().elpd > before.loo().elpd + 3


def test_a_table_sorted_by_its_response_shows_no_structure():
    dose = np.repeat(np.arange(6.0), 10)
    y = np.sqrt(dose) + np.random.default_rng(0).normal(0, 0.3, 60)
    assert bg.fit(dose[y.argsort()], np.sort(y), seed=1).diagnose().ok


def test_skipped_checks_are_not_called_passed(wave):
    assert "too few rows" in bg.fit(wave[::4], "y", seed=1).diagnose().verdict


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_not_called_uneven(seed):
    gp = bg.GP(bg.RBF(lengthscale=50, amplitude=1e-3), noise=bg.Noise(sd=1))
    fit = gp.fit(np.arange(60), np.random.default_rng(seed).normal(size=60))
    assert "uneven_noise" not in [finding.code for finding in fit.diagnose().findings]
