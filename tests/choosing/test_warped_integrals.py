"""The default warps a column that spans decades, and its integrals must still be found."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg


@pytest.mark.parametrize("warp", ["log", 9.0])
def test_an_integral_over_decades_agrees_with_a_fine_rule(warp):
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-2, 3, 40)
    gp = bg.GP(bg.Matern52(amplitude=2, lengthscale=300, warp=warp), noise=bg.Noise(sd=0.2))
    fit = gp.fit({"x": x}, np.sin(np.log(x)) + rng.normal(0, 0.2, 40), seed=1)
    grid = np.geomspace(0.01, 1000, 2000)
    area = np.trapezoid(fit.predict({"x": grid}).mean, grid)
    assert_allclose(fit.integral("x", 0.01, 1000).mean, area, rtol=1e-3)
    assert_allclose(fit.integral("x", 1000, 0.01).mean, -area, rtol=1e-3)
