import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.plots.estimates import Estimate
from bayesgp.report.statements import table_column
from tests.figures.reading import estimates, first_sentence, line, page_of, ribbon

NOISE = bg.Noise(sd=0.2)


def curve(name, amplitude=1.0):
    return bg.Matern52("day", name=name, lengthscale=5, amplitude=amplitude)


ARMS = curve("common") + curve("arms") * bg.Group("arm")
KERNEL = curve("common") + curve("arms") * bg.Group("arm", name="a")
KERNEL += bg.Group("subject", name="subjects", amplitude=0.2)


def study(effect):
    rng = np.random.default_rng(0)
    subject, day = np.repeat(np.arange(12), 9), np.tile(np.arange(9.0), 12)
    treated = subject % 2 == 1
    y = 9 + day / 4 + treated * effect(day) + rng.normal(0, 0.2, 12)[subject]
    arm = np.where(treated, "drug", "placebo")
    return pd.DataFrame({"day": day, "arm": arm, "subject": subject, "y": rng.normal(y, 0.2)})


GROWING = study(lambda day: day / 4)


@pytest.mark.parametrize("family", [bg.Normal(), bg.Normal("log")])
def test_treatments_share_an_axis_with_their_data_and_their_difference_has_its_band(family):
    fit = bg.GP(KERNEL, noise=NOISE, family=family).fit(GROWING, "y")
    together, apart, *_ = fit.plot().axes
    population = fit.without("subject")
    dots = [each.get_ydata() for each in together.lines if each.get_label() == "observed"]
    for number, arm in enumerate(["placebo", "drug"]):
        day, drawn = line(together, f"arm = {arm}")
        expected = population.predict({"day": day, "arm": arm})
        assert_allclose(drawn, expected.quantile(0.5))
        assert_allclose(ribbon(together, number), expected.interval())
        assert_allclose(dots[number], GROWING.y[GROWING.arm == arm])
    difference = population.contrast({"day": day, "arm": "drug"}, {"day": day, "arm": "placebo"})
    assert apart.get_title() == "arm = drug\nminus arm = placebo"
    assert_allclose(ribbon(apart), difference.interval())
    visits, lower = line(apart, "95% band")
    at_visits = population.contrast(*({"day": visits, "arm": arm} for arm in ("drug", "placebo")))
    assert_allclose(lower, at_visits.band()[0])


def test_an_approximate_fit_draws_the_same_difference():
    exact, rough = (
        bg.GP(ARMS, noise=NOISE).fit(GROWING, "y", solver=solver).plot().axes[1]
        for solver in ("dense", "vecchia")
    )
    # The ends of 2,000 draws have a standard error of 1.5% of the interval.
    assert_allclose(ribbon(rough), ribbon(exact), atol=0.06 * np.ptp(ribbon(exact), axis=0).max())


def test_slopes_and_limits_keep_the_comparison():
    fit = bg.GP(KERNEL, noise=NOISE).fit(GROWING, "y")
    day, drawn = line(fit.derivative("day").plot("day", limits=(2, 12)).axes[0], "arm = drug")
    assert (day[0], day[-1]) == (2, 12)
    slope = fit.without("subject").derivative("day")
    assert_allclose(drawn, slope.predict({"day": day, "arm": "drug"}).mean)


def test_treatments_with_no_axis_are_dots_beside_their_data():
    fit = bg.GP(bg.Group("arm", amplitude=3), noise=NOISE).fit(GROWING, "y")
    together, apart = fit.plot().axes
    assert [tick.get_text() for tick in together.get_xticklabels()] == ["placebo", "drug"]
    expected = fit.contrast({"arm": ["drug"]}, {"arm": ["placebo"]}).mean
    assert_allclose(line(apart, "posterior mean")[1], expected)


@pytest.mark.parametrize(
    ("effect", "day", "words"),
    [
        (lambda day: day / 4, 8, "higher with arm = drug than with arm = placebo"),
        (lambda day: -2 * np.sin(day * np.pi / 8), 4, "lower with arm = drug"),
        (lambda day: 0 * day, 8, "no difference is clear"),
    ],
)
def test_the_report_opens_with_the_comparison(effect, day, words, tmp_path):
    fit = bg.GP(KERNEL, noise=NOISE).fit(study(effect), "y")
    page = page_of(fit, tmp_path)
    sentence = first_sentence(page)
    assert words in page.partition("<figure>")[0]
    assert sentence.startswith(f"At day = {day}, y is")
    sides = ({"day": [day], "arm": arm} for arm in ("drug", "placebo"))
    difference = fit.without("subject").contrast(*sides)
    ends = np.sort(np.sign(difference.mean) * np.ravel(difference.interval()))
    assert_allclose(estimates(sentence)[0], [*abs(difference.mean), *ends], atol=0.006)


def test_a_comparison_at_one_time_shows_only_the_data_of_that_time():
    fit = bg.GP(KERNEL, noise=NOISE).fit(GROWING, "y")
    together, _ = fit.plot(at={"day": 8}).axes
    dots = [each.get_ydata() for each in together.lines if each.get_label() == "observed"]
    assert_allclose(np.sort(np.ravel(dots)), np.sort(GROWING.y[GROWING.day == 8]))


def test_a_gap_that_was_there_from_the_start_is_in_the_first_sentence(tmp_path):
    fit = bg.GP(KERNEL, noise=NOISE).fit(study(lambda day: -2 - day / 16), "y")
    page = page_of(fit, tmp_path)
    assert re.search(r"but at day = 0 it is already .* lower", first_sentence(page))
    sides = ({"day": [0, 8], "arm": arm} for arm in ("placebo", "drug"))
    gaps = fit.without("subject").contrast(*sides)
    mean, sd = gaps.mean @ [-1, 1], np.sqrt([-1, 1] @ gaps.cov() @ [-1, 1])
    stated = estimates(page.partition("the gap widens by")[2])[0]
    assert_allclose(stated, mean + sd * np.array([0, -1.96, 1.96]), atol=0.2 * sd)


def test_doubt_between_a_few_doses_does_not_hide_a_difference_at_them(tmp_path):
    rng = np.random.default_rng(0)
    trial = pd.DataFrame({"dose": np.tile([1, 2, 4], 20), "arm": np.repeat(["a", "b"], 30)})
    trial["y"] = (trial.arm == "b") * (trial.dose == 1) * 0.4 + rng.normal(0, 0.2, 60)
    kernel = bg.Matern52("dose", lengthscale=0.2, amplitude=1) * bg.Group("arm")
    fit = bg.GP(kernel, noise=NOISE).fit(trial, "y")
    dose, lower = line(fit.plot().axes[1], "95% band")
    assert list(dose) == [1, 2, 4]
    expected = fit.contrast({"dose": dose, "arm": "b"}, {"dose": dose, "arm": "a"})
    assert_allclose(lower, expected.band()[0])
    assert "every observed dose, the two clearly differ" in page_of(fit, tmp_path)


def test_the_treatments_legend_covers_no_observation():
    figure = bg.GP(KERNEL, noise=NOISE).fit(study(lambda day: 3 - day / 4), "y").plot()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    highest = max(axes.transData.transform(each.get_xydata())[:, 1].max() for each in axes.lines)
    assert axes.get_legend().get_window_extent().y0 > highest


def test_a_column_of_a_table_has_one_number_of_places():
    values = np.array([[-1.62, -1.44, 900], [-3.34, -3.1, 800], [-0.2, -0.04, 1000]])
    estimate = Estimate(*values, np.zeros(3, bool), "mean", 0.95)
    assert table_column([(estimate, place) for place in range(3)]) == [
        "−1.62 (−3.34 to −0.20)",
        "−1.44 (−3.10 to −0.04)",
        "900 (800 to 1,000)",
    ]


def test_a_passing_effect_is_also_quoted_at_the_end(tmp_path):
    fit = bg.GP(KERNEL, noise=NOISE).fit(study(lambda day: 2 + np.sin(day / 2) - day / 8), "y")
    opening = page_of(fit, tmp_path).partition("<figure>")[0]
    assert re.search("At day = 0 it is .* higher. At day = 8 it is", opening)
    assert "extrapolation" not in opening


def test_treatments_that_share_no_day_are_said_to_be_extrapolated(tmp_path):
    apart = GROWING.assign(day=GROWING.day + 30 * (GROWING.arm == "drug"))
    assert "are extrapolations" in page_of(bg.GP(ARMS, noise=NOISE).fit(apart, "y"), tmp_path)
