import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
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
    assert_allclose(line(apart, "95% band")[1], difference.band()[0])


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
