import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg

T = np.linspace(0, 20, 70)
CURVE, GAP = np.sin(T) + 0.5 * np.sin(2.3 * T), (T > 7) & (T < 14)


def outputs(*rows):
    """Each row is a label, a level and a scale. The second has a gap."""
    rng = np.random.default_rng(0)
    frames = [
        pd.DataFrame({"t": T, "o": label, "y": level + scale * (CURVE + rng.normal(0, 0.05, 70))})
        for label, level, scale in rows
    ]
    frames[1] = frames[1][~GAP]
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(("solver", "labels"), [("dense", ("a", "b")), ("statespace", (1, 2))])
@pytest.mark.slow
def test_one_output_fills_a_gap_in_a_mirrored_one_a_hundred_times_its_size(solver, labels):
    frame = outputs((labels[0], 5, 1), (labels[1], 3000, -100))
    gp = bg.GP(bg.Matern52("t") * bg.Coregion("o"))
    fit = gp.fit(frame, "y", seed=0, cores=1, solver=solver)
    filled = fit.predict({"t": T[GAP], "o": [labels[1]] * GAP.sum()})
    errors = filled.mean - (3000 - 100 * CURVE[GAP])
    assert np.abs(errors / filled.sd).max() < 3 and filled.sd.max() < 10
    assert fit.posterior["coregion_correlation"].max() < -0.9
    assert_allclose(fit.posterior["noise_sd_o"].mean(["chain", "draw"]), [0.05, 5], rtol=0.3)
    assert fit.gp.resolve(frame, "y")[0].settings == gp.resolve(frame, "y")[0].settings
    with pytest.raises(bg.InputError, match="new label"):
        fit.predict({"t": [1.0], "o": [77]}).interval()


def test_three_outputs_report_their_correlations_and_are_saved(tmp_path):
    frame = outputs(("a", 0, 1), ("b", 9, -3), ("c", 1, 2))
    matrix = np.array([[1, -0.8, 0.5], [-0.8, 1, -0.1], [0.5, -0.1, 1]])
    shared = bg.Matern52("t", amplitude=1, lengthscale=2)
    kernel = shared * bg.Coregion("o", correlations=matrix, name="link")
    fit = bg.GP(kernel, noise=bg.Noise(sd=0.1)).fit(frame, "y", seed=0, cores=1)
    fit.save(tmp_path / "fit.nc")
    summary = bg.load(tmp_path / "fit.nc").summary()["mean"]
    assert_allclose(
        summary[[f"link_correlation[{p}]" for p in ("a, b", "a, c", "b, c")]], [-0.8, 0.5, -0.1]
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"correlations": 1.2}, "within"),
        ({"correlations": -0.9}, "positive definite"),
        ({"correlations": np.eye(2)}, "3 × 3"),
        ({"correlations": bg.Prior("Uniform", lower=0, upper=1)}, "partial="),
        ({"partial": bg.Prior("Normal", mu=0, sigma=1)}, "within"),
        ({"scale": [1, 2]}, "needs 3 scales"),
        ({"scale": -1}, "positive"),
    ],
)
def test_impossible_settings_are_refused(keywords, message):
    frame = outputs(("a", 0, 1), ("b", 9, -3), ("c", 1, 2))
    with pytest.raises(bg.InputError, match=message):
        bg.GP(bg.Matern52("t") * bg.Coregion("o", **keywords)).resolve(frame, "y")
