"""The default stays sensible a long way past the data."""

import numpy as np

import bayesgp as bg


def test_a_power_law_goes_on_sensibly_past_both_ends():
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-2, 2.5, 50)
    fit = bg.fit(x, 8 * x**0.75 * np.exp(rng.normal(0, 0.5, 50)), seed=1)
    new = np.array([x.min() / 2, 4000])
    assert (np.abs(np.log10(fit.predict(new).mean / (8 * new**0.75))) < 1).all()
