"""Calibration tells a broken sampler from a sound one that is run in just the same way."""

import numpy as np
import pytest

import bayesgp as bg
from bayesgp.inference import sample
from bayesgp.sampling.crowd import Crowd
from bayesgp.sampling.moves import Jump


def greedy_trade(crowd, row, chains, value, rng):
    log_ratio = np.fmax(5 * (value - chains.value), -np.inf)
    chains.consider(crowd.u[row], value, log_ratio, rng)
    return log_ratio


@pytest.mark.slow
def test_only_the_wrong_acceptance_ratio_fails_calibration(wave, monkeypatch):
    def is_calibrated():
        options = {"simulations": 30, "seed": 1, "cores": 1, "draws": 100}
        return bg.calibrate(bg.GP(bg.Matern52()), wave.head(20), "y", **options).ok

    # Jumps, or a fall back to NUTS, would make up for the broken trades.
    monkeypatch.setattr(Jump, "apply", lambda self, walkers, u, value, rng: np.zeros(len(u), bool))
    monkeypatch.setattr(sample, "POOR_ACCEPTANCE", 0)
    assert is_calibrated()
    monkeypatch.setattr(Crowd, "trade", greedy_trade)
    assert not is_calibrated()
