import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesgp as bg
from bayesgp.data.labels import in_order
from bayesgp.fitted import posterior_of
from bayesgp.plots.cases import Cases
from bayesgp.plots.design import find_design
from bayesgp.prediction.quantity import Quantity
from bayesgp.report.statements import with_interval
from tests.figures.reading import estimates

rng = np.random.default_rng(0)
ROW = np.arange(60)
TABLE = pd.DataFrame(
    {name: rng.random(60) for name in ["a", "b", "c", "x_km", "y_km", "Lon", "Lat", "x"]}
    | {
        "y": 1e4 * rng.random(60),
        "date": pd.date_range("2020-01-01", periods=60),
        "year": 1900 + ROW,
        "weekday": (ROW % 7).astype(str),
        "visit": ROW % 5,
        "subject": (ROW // 5).astype(str),
        "arm": np.where(ROW < 30, "drug", "placebo"),
        "dose": ROW // 20 * 10.0,
        "age": 20.0 + ROW // 5,
        "response": rng.normal(size=60),
    }
)


def smooth(*columns, **options):
    return bg.Matern52(columns, lengthscale=1, amplitude=1, **options)


def groups(*columns):
    return [bg.Group(column, amplitude=1) for column in columns]


def summary(design):
    values = [getattr(value, "name", value) for value in vars(design).values()]
    return type(design).__name__, *values


DESIGNS = [
    ([smooth("a")], [], ("Curve", "a")),
    ([smooth("visit")], [], ("Curve", "visit")),
    ([smooth("year")], [], ("Series", "year", ())),
    ([smooth("date", "a", "b")], [], ("Series", "date", ("a", "b"))),
    ([smooth("year", "a")], [], ("Series", "year", ("a",))),
    ([smooth("date"), *groups("weekday")], [], ("Series", "date", ("weekday",))),
    ([smooth("a")], ["b"], ("Series", "a", ("b",))),
    ([smooth("a", "b")], [], ("Map", "a", "b", None)),
    ([smooth("x", "y")], [], ("Map", "y", "x", None)),  # The names agree, but not the units.
    ([smooth("a", "b", ard=False)], ["c"], ("Map", "a", "b", "length")),
    ([smooth("a", "y_km", "x_km", "date")], [], ("Map", "x_km", "y_km", "length")),
    ([smooth("Lat", "Lon")], [], ("Map", "Lon", "Lat", "degrees")),
    ([smooth("a"), *groups("arm")], [], ("Treatments", "a", ("arm",), ())),
    (groups("arm"), [], ("Treatments", None, ("arm",), ())),
    (
        [smooth("visit", "age"), *groups("arm", "subject")],
        [],
        ("Treatments", "visit", ("arm",), ("subject",)),
    ),
    (
        [smooth("visit", "dose"), *groups("subject")],
        [],
        ("Treatments", "visit", ("dose",), ("subject",)),
    ),
    ([smooth("visit"), *groups("subject")], [], ("Treatments", "visit", (), ("subject",))),
    (groups("subject"), [], ("Curve", "subject")),
    (groups("weekday", "arm"), [], ("Inputs", ())),
    ([smooth("a", "b", "c"), *groups("arm")], [], ("Inputs", ())),
]


@pytest.mark.parametrize(("terms", "mean", "expected"), DESIGNS)
def test_the_design_is_found_whatever_the_order_of_the_rows(terms, mean, expected):
    gp = bg.GP(sum(terms[1:], terms[0]), mean=mean or "constant", noise=bg.Noise(sd=1))
    for table in (TABLE, TABLE.sample(frac=1, random_state=0)):
        posterior = posterior_of(gp.fit(table, "response", cores=1))
        found = summary(find_design(Quantity(posterior), Cases(posterior, None)))
        assert found == expected or (found[-1] is None and set(found) == set(expected))


def test_integer_labels_sort_as_numbers_on_an_axis():
    fit = bg.GP(groups("subject")[0], noise=bg.Noise(sd=1)).fit(TABLE, "response")
    (axes,) = fit.plot().axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == list(map(str, range(12)))


@given(st.lists(st.integers(0, 10**20), unique=True), st.sampled_from(["", "plot "]))
def test_numbered_labels_keep_the_order_of_their_numbers(numbers, prefix):
    labels = [f"{prefix}{number}" for number in numbers]
    assert in_order(labels) == tuple(f"{prefix}{number}" for number in sorted(numbers))


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e5), st.floats(0.05, 0.95))
def test_rounding_moves_an_estimate_by_little_beside_its_interval(centre, width, share):
    exact = [centre, centre - share * width, centre + (1 - share) * width]
    assert estimates(with_interval(*exact))[0] == pytest.approx(exact, abs=0.051 * width)


def test_open_bands_sort_among_the_closed_ones():
    assert in_order([">35", "25-29", "<25", "30-35"]) == ("<25", "25-29", "30-35", ">35")
