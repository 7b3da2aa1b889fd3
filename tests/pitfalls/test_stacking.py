import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg


def table(unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600)
    y = unit * (np.sin(x) + rng.normal(0, 0.2, 600))
    kernels = {
        "line": (bg.Linear(amplitude=unit), 0.7),
        "curve": (bg.Matern52(lengthscale=2, amplitude=unit), 0.2),
    }
    fits = {
        name: bg.GP(kernel, noise=bg.Noise(sd=sd * unit)).fit(x, y, cores=1)
        for name, (kernel, sd) in kernels.items()
    }
    return bg.compare(fits, groups=np.arange(600) % 4)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_weights_do_not_depend_on_the_responses_unit(unit):
    scaled, plain = table(unit), table(1)
    assert scaled.weight.to_dict() == pytest.approx({"curve": 1, "line": 0})
    assert_allclose(scaled[["elpd_diff", "dse"]], plain[["elpd_diff", "dse"]], rtol=1e-6)
    assert_allclose(scaled.elpd, plain.elpd - 600 * np.log(unit))


@pytest.mark.parametrize("spread", [1e-2, 1, 30, 1e4])
@pytest.mark.parametrize("units", [1, 4, 300, 20_000])
def test_the_weights_meet_the_conditions_for_a_maximum(units, spread):
    from bayesgp.checks.stacking import stacking_weights

    rng = np.random.default_rng(units)
    for models in (2, 3, 7):
        scores = spread * (rng.normal(size=(units, models)) + rng.normal(size=models))
        weights = stacking_weights(scores + rng.normal(0, 1e4, (units, 1)))
        densities = np.exp(scores - scores.max(axis=1, keepdims=True))
        # The log score is concave, so it is greatest where no model's slope exceeds one.
        assert (densities / (densities @ weights)[:, None]).mean(axis=0).max() < 1 + 1e-4
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
