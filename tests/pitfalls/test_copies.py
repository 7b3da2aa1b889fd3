"""Rows and columns that hold less than they seem to: copies, and constants with rounding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayesgp as bg


def surface(rows=40, digits=15):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 6, (2, rows))
    y = np.sin(a) + np.cos(b / 2) + rng.normal(0, 0.4, rows)
    return pd.DataFrame({"a": a, "b": b, "y": y.round(digits)})


def rows_used(frame, **model):
    return bg.GP(bg.Matern52(), family=bg.Normal(), **model).resolve(frame, "y")[1].rows


def test_copied_rows_give_the_fit_of_the_table_without_them():
    clean, gp = surface(), bg.GP(bg.Matern52())
    with pytest.warns(bg.DataWarning, match="Left out 4 of 44 rows that copy.*first is row 3"):
        fit = gp.fit(pd.concat([clean, clean[3:7]]), "y", seed=1, cores=1)
    assert fit.posterior.equals(gp.fit(clean, "y", seed=1, cores=1).posterior)
    assert "copy" in fit.notes[0]


@pytest.mark.parametrize(
    ("digits", "copy"),
    [
        (2, lambda frame: frame[:4]),
        (1, lambda frame: frame[:10]),
        (0, lambda frame: frame),
        (15, lambda frame: frame.iloc[[5] * 6]),
        (15, lambda frame: frame[:4].map(lambda value: float(f"{value:.14g}"))),
    ],
)
def test_copies_count_once_at_any_resolution(digits, copy):
    clean = surface(digits=digits)
    with pytest.warns(bg.DataWarning, match="rows that copy"):
        used = rows_used(pd.concat([clean, copy(clean)]), noise=bg.Noise(sd=bg.between(0.1, 1)))
    assert_array_equal(used, range(40))


def test_a_table_stacked_on_itself_keeps_its_own_ties():
    x = np.repeat(np.arange(12.0), 8)
    counts = pd.DataFrame({"x": x, "y": np.random.default_rng(0).poisson(1 + x / 4)})
    with pytest.warns(bg.DataWarning, match="96 of 192 rows"):
        used = rows_used(pd.concat([counts, counts]))
    assert sorted(counts.iloc[used % 96].to_numpy().tolist()) == sorted(counts.to_numpy().tolist())


def test_a_fixed_noise_keeps_copies():
    assert len(rows_used(pd.concat([surface()] * 2), noise=bg.Noise(sd=0.4))) == 80


HONEST = {
    "rounded": lambda rng, x: rng.normal(np.sin(x), 0.4).round(1),
    "coarser than the noise": lambda rng, x: rng.normal(3 * x, 0.3).round(),
    "counts": lambda rng, x: rng.poisson(np.exp(x - 1)),
    "logarithms of counts": lambda rng, x: np.log1p(rng.poisson(np.exp(x))),
    "a floor": lambda rng, x: np.maximum(0, rng.normal(np.sin(x), 0.5)),
    "two digits": lambda rng, x: [float(f"{v:.2g}") for v in rng.lognormal(x, 0.1)],
    "two precisions": lambda rng, x: [round(v, rng.choice([1, 3])) for v in rng.normal(x, 0.4)],
}


@pytest.mark.parametrize("measure", HONEST.values(), ids=HONEST)
@pytest.mark.parametrize(("sites", "repeats"), [(5, 50), (60, 6), (400, 2)])
def test_honest_ties_stay(measure, sites, repeats):
    x = np.repeat(np.linspace(0, 6, sites), repeats)
    frame = pd.DataFrame({"x": x, "y": measure(np.random.default_rng(0), x)})
    assert frame.duplicated().any()
    assert len(rows_used(frame)) == len(x)


T = np.random.default_rng(0).uniform(0, 100, 40)
CONSTANTS = {
    "a difference": (T + 0.1) - T,
    "of timestamps": (1e7 * T + 0.1) - 1e7 * T,
    "in single precision": (T.astype("f4") + np.float32(0.1)) - T.astype("f4"),
    "rescaled": ((T + 0.1) - T) / 60,
    "zero": (T + 0.1) - T - 0.1,
    "steps of a grid": np.diff(np.linspace(0, 1000 / 7, 41)),
}


@pytest.mark.parametrize("z", CONSTANTS.values(), ids=CONSTANTS)
@pytest.mark.parametrize("kernel", [None, bg.Matern52()])
def test_a_column_that_varies_only_by_rounding_is_constant(z, kernel):
    frame = surface().assign(z=z)
    assert frame.z.nunique() > 1
    with pytest.warns(bg.DataWarning, match="'z': constant"):
        assert bg.GP(kernel).resolve(frame, "y")[0].schema.names == ["a", "b"]
    with pytest.raises(bg.InputError, match="'z' is constant"):
        bg.GP(bg.Matern52(["a", "z"])).resolve(frame, "y")


@pytest.mark.parametrize(
    "z",
    [
        1.7e9 + np.arange(40) / 1000,
        1.7e9 + np.arange(40) % 3 / 2,
        1.7e15 + np.arange(40) % 4,
        1e-19 * (1 + np.arange(40) % 4),
        1 + 1e-9 * T,
        np.arange(40) % 5 / 4,
        pd.date_range("2020-01-01", periods=4, freq="ms").repeat(10),
    ],
)
def test_a_small_but_real_spread_is_kept(z):
    assert bg.GP(bg.Matern52("z")).resolve(surface().assign(z=z), "y")[0].schema.names == ["z"]


@pytest.mark.parametrize(
    "shortened",
    [
        lambda rows: rows.astype("float32"),
        lambda rows: rows.round(4),
        lambda rows: rows.map("{:.6g}".format).astype(float),
    ],
)
def test_copies_with_fewer_digits_count_once(shortened):
    clean = surface()
    with pytest.warns(bg.DataWarning, match="Left out 4 of"):
        _, data, _ = bg.GP().resolve(pd.concat([clean, shortened(clean[:4])]), "y")
    assert list(data.rows) == list(range(len(clean)))
