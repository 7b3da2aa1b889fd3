"""Calibration tells a broken sampler from a sound one that is run in just the same way."""

import numpy as np
import pytest

import bayesgp as bg
from bayesgp.inference import sample
from bayesgp.sampling.moves import Flight, Jump


@pytest.mark.slow
def test_only_the_wrong_acceptance_ratio_fails_calibration(wave, monkeypatch):
    def is_calibrated():
        options = {"simulations": 30, "seed": 1, "cores": 1, "draws": 100}
        return bg.calibrate(bg.GP(bg.Matern52()), wave.head(20), "y", **options).ok

    # Jumps, or a fall back to NUTS, would make up for the broken glides.
    monkeypatch.setattr(Jump, "apply", lambda self, walkers, u, value, rng: np.zeros(len(u), bool))
    monkeypatch.setattr(sample, "POOR_ACCEPTANCE", 0)
    assert is_calibrated()
    monkeypatch.setattr(
        Flight, "log_ratio", lambda self, start, end: np.fmax(5 * (end - start), -np.inf)
    )
    assert not is_calibrated()
