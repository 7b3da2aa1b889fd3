import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from tests.figures.reading import estimates, first_sentence, line, page_of

NOISE = bg.Noise(sd=0.1)
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.random((50, 3)), columns=["a", "b", "c"]).assign(y=rng.normal(0, 0.1, 50))


def test_many_inputs_open_with_the_one_that_matters_most(tmp_path):
    table = TABLE.assign(y=TABLE.y + TABLE.a + 3 * TABLE.b)
    fit = bg.GP(bg.Matern52(lengthscale=9, amplitude=9), noise=NOISE).fit(table, "y")
    shares = fit.importance()
    sentence = first_sentence(page_of(fit, tmp_path))
    assert sentence.startswith("Of the 3 inputs, b matters most")
    stated = estimates(sentence.replace("% ", " ").replace("%)", ")").replace("95 ", "95% "))
    expected = shares.loc["b", ["total", "total_lower_95", "total_upper_95"]]
    assert_allclose(stated[0], 100 * expected, atol=0.51)
    (axes,) = fit.plot_importance().axes
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["b", "a", "c"]
    assert_allclose([bar.get_width() for bar in axes.containers[0]], shares["main"])


def decay(X, rate):
    return 4 * np.exp(-rate * X["a"])


def test_a_formula_opens_with_its_parameters_and_is_drawn_alone(tmp_path):
    table = TABLE.assign(y=TABLE.y + decay(TABLE, 3))
    kernel = bg.Matern52("a", lengthscale=0.2, amplitude=0.05)
    gp = bg.GP(kernel, mean=bg.Function(decay, rate=bg.between(1, 9)), noise=NOISE)
    fit = gp.fit(table, "y", seed=1, cores=1)
    rate = fit.posterior["rate"].values.ravel()
    sentence = first_sentence(page_of(fit, tmp_path))
    assert sentence.startswith("In the formula decay, rate is")
    assert_allclose(estimates(sentence)[0], np.quantile(rate, [0.5, 0.025, 0.975]), atol=0.006)
    a, drawn = line(fit.plot().axes[0], "from decay alone")
    assert_allclose(drawn, decay({"a": a}, rate.mean()), atol=0.03)


def test_a_step_opens_with_its_size_and_a_covariate_gets_its_slope(tmp_path):
    table = TABLE.assign(y=TABLE.y + 2 * (TABLE.a >= 0.5) - TABLE.b)
    fit = bg.GP(bg.Step("a", at=0.5, amplitude=50), mean=["b"]).fit(table, "y", seed=1, cores=1)
    design = np.column_stack([table.a >= 0.5, table.b, np.ones(50)])
    size, slope, _ = np.linalg.lstsq(design, table.y)[0]
    page = page_of(fit, tmp_path)
    assert first_sentence(page).startswith("At a = 0.5, y jumps by")
    assert estimates(first_sentence(page))[0, 0] == pytest.approx(size, abs=0.006)
    assert estimates(page.partition("y changes by")[2])[0, 0] == pytest.approx(slope, abs=0.01)


def test_the_page_shows_the_chosen_model_and_why(wave, tmp_path):
    fit = bg.fit(wave, "y", seed=1, cores=1)
    page = page_of(fit, tmp_path).partition('id="fit"')[0]
    assert repr(fit.gp) in page
    (why,) = (note for note in fit.notes if note.startswith(("The model was", "The plain model")))
    assert why in page.partition("chosen, and why")[2]


def test_other_notes_stay_in_the_verdict(tmp_path):
    table = pd.DataFrame({"x": np.linspace(0, 1, 20) ** 1.3}).eval("y = 2 * x")
    fit = bg.fit(table, "y", seed=1, cores=1)
    verdict, _, choice = page_of(fit, tmp_path).partition("chosen, and why")
    assert len(fit.notes) > 1
    for note in fit.notes:
        is_choice = note.startswith(("The model was", "The plain model"))
        assert (note in choice, note in verdict) == (is_choice, not is_choice)


@pytest.mark.parametrize(
    ("size", "opening"),
    [
        (1, r"Of the 3 inputs, (a and b|b and a) matter most, in no clear order"),
        (0, "None of the 3 inputs clearly matters most"),
    ],
)
def test_inputs_that_the_data_cannot_rank_are_not_ranked(size, opening, tmp_path):
    table = TABLE.assign(y=TABLE.y + size * (TABLE.a + TABLE.b))
    kernel = bg.Matern52(lengthscale=3, amplitude=2)
    fit = bg.GP(kernel, noise=bg.Noise(sd=0.3)).fit(table, "y")
    assert re.match(opening, first_sentence(page_of(fit, tmp_path)))


def test_a_number_with_few_values_is_held_at_one_of_them():
    table = TABLE.assign(b=np.repeat([1, 2, 3, 4], [10, 15, 15, 10]))
    fit = bg.GP(bg.Matern52(lengthscale=1, amplitude=1), noise=NOISE).fit(table, "y")
    assert re.search(r"b = 2\b(?!\.)", fit.plot_slices().get_suptitle())


def test_a_rotated_lengthscale_belongs_to_neither_column(tmp_path):
    kernel = bg.Matern52(["a", "b"], rotate=True, amplitude=1, angle=30)
    page = page_of(bg.GP(kernel, noise=NOISE).fit(TABLE, "y", seed=1, cores=1), tmp_path)
    assert first_sentence(page).startswith("Among the data, the estimate of y is highest")
    assert "in units of a and b" in page


def test_the_page_gives_each_remedy_as_code_and_says_what_was_checked(tmp_path):
    table = TABLE.assign(y=TABLE.y + 9 * (TABLE.index == 7))
    fit = bg.GP(bg.Matern52("a", lengthscale=1, amplitude=1), noise=NOISE).fit(table, "y", cores=1)
    diagnosis, page = fit.diagnose(), page_of(fit, tmp_path)
    remedies = [finding.remedy_code for finding in diagnosis.findings if finding.remedy_code]
    assert remedies
    assert all(f'<pre class="code">{code}</pre>' in page for code in remedies)
    assert all(item in page for item in diagnosis.checked + diagnosis.not_checked)
    assert diagnosis.verdict in page.partition("<figure>")[0]


def test_outputs_get_their_own_scales_and_their_correlation(tmp_path):
    size = np.where(TABLE.index % 2, 1, -4)
    table = TABLE.assign(
        output=np.where(size > 0, "p", "q"), y=TABLE.y + size * np.sin(9 * TABLE.a)
    )
    kernel = bg.Matern52("a", lengthscale=0.3, amplitude=2) * bg.Coregion("output")
    fit = bg.GP(kernel, noise=NOISE).fit(table, "y", seed=1, cores=1)
    first, second = fit.plot().axes
    assert np.ptp(second.get_ylim()) > 2 * np.ptp(first.get_ylim())
    stated = estimates(page_of(fit, tmp_path).partition("Between the outputs")[2])[0, 0]
    assert stated == pytest.approx(np.median(fit.posterior["coregion_correlation"]), abs=0.01)
    assert stated < -0.9
