import html
import os
import re
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.plots.grids import DRAWS
from tests.cases import fixed

PLAIN = bg.GP(bg.Matern52())
AWKWARD = ["<script>alert(1)</script>", r"cost $\frac{$ a/b", "_label {{ 7*7 }}"]


def fit_on(inputs):
    rng = np.random.default_rng(0)
    X = rng.random((50, inputs))
    return PLAIN.fit(X, np.sin(4 * X[:, 0]) + X[:, -1] + rng.normal(0, 0.1, 50), seed=1)


@pytest.fixture(scope="module")
def awkward_fit():
    rng = np.random.default_rng(0)
    a, b, labels = rng.random(40), rng.random(40), rng.choice(AWKWARD, 40)
    frame = pd.DataFrame(dict(zip(AWKWARD, [a, b, labels], strict=True)))
    gp = bg.GP(bg.Matern52(AWKWARD[:2]) + bg.Group(AWKWARD[2], name=AWKWARD[2]))
    return gp.fit(frame, pd.Series(a + b + rng.normal(0, 0.1, 40), name="$y_{$ <b>"), seed=1)


def test_the_curve_shows_the_posterior_on_the_users_axes(seasons_fit):
    (axes,) = seasons_fit.plot(limits=("2005-01-01", "2012-01-01")).axes
    lines = {line.get_label(): line for line in axes.lines}
    days, mean = lines["posterior mean"].get_data()
    assert_allclose(mean, seasons_fit.predict(pd.to_datetime(days, unit="D"), draws=DRAWS).mean)
    assert axes.get_xlabel() == "date"
    assert "2008" in [label.get_text() for label in axes.get_xticklabels()]
    legend = [entry.get_text() for entry in axes.figure.legends[0].get_texts()]
    assert {"observed", "sample curves", "95% interval", "extrapolation"} <= set(legend)
    assert [a.get_title("left") for a in seasons_fit.plot_components().axes] == ["trend", "season"]


def test_a_narrow_posterior_is_still_readable_against_its_prior(seasons_fit):
    (axes,) = seasons_fit.plot_prior_posterior(["noise_sd"]).axes
    assert np.ptp(axes.get_xlim()) < 3 * np.ptp(np.log10(seasons_fit.posterior.noise_sd.values))


@pytest.mark.parametrize("plot", [name for name in dir(bg.Fit) if name.startswith("plot")])
def test_every_plot_draws_whatever_the_names(awkward_fit, plot):
    figure = getattr(awkward_fit, plot)()
    figure.canvas.draw()  # Matplotlib raises here if it takes a name for mathematics.
    assert any(axes.has_data() for axes in figure.axes)


def test_names_stay_text_in_the_page(awkward_fit, tmp_path):
    awkward_fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert all(name in html.unescape(page) for name in AWKWARD)
    assert awkward_fit.idata.constant_data.sizes["observation"] == 40


def test_the_page_is_complete_and_its_code_reproduces_the_fit(seasons, seasons_fit, tmp_path):
    seasons_fit.report(tmp_path / "report.html")
    assert plt.get_fignums() == []
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.findall(r'id="(\w+)"', page) == [
        "answer",
        "verdict",
        "fit",
        "model",
        "parameters",
        "checks",
        "reproduce",
    ]
    assert {address[:10] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {
        "data:image"
    }
    assert not re.search(r"(?<!% )interval", page)
    namespace = {"data": seasons}
    exec(html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]), namespace)
    assert namespace["fit"].posterior.identical(seasons_fit.posterior)


@pytest.mark.parametrize(
    "kernel",
    [
        bg.RBF("x", lengthscale=1, amplitude=1),
        bg.Group("g", amplitude=1),
        bg.Linear("x", amplitude=1) * bg.Group("g"),
    ],
)
def test_reports_of_unusual_fits(kernel, wave, tmp_path):
    fixed(kernel, mean="constant").fit(wave.assign(g=list("abcd") * 10), "y").report(
        tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "nothing was sampled" in page
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", page))


@pytest.mark.parametrize("inputs", [1, 2, 8])
def test_the_page_opens_in_a_browser_at_a_phones_width(inputs, tmp_path):
    browser = shutil.which("chromium")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed.")
    fit_on(inputs).report(tmp_path / "report.html")
    # The report allows no script, so a page around it does the measuring.
    (tmp_path / "phone.html").write_text(
        '<iframe src="report.html" width="375" height="900" onload="const d = this.contentDocument;'
        "document.title = [d.documentElement.scrollWidth <= 375, d.images.length,"
        '[...d.images].every(image => image.naturalWidth > 500)]"></iframe>'
    )
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = [
        "--headless",
        "--no-first-run",
        "--allow-file-access-from-files",
        "--dump-dom",
        *(f"--disable-{name}" for name in quiet),
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'shot.png'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, (tmp_path / "phone.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<title>true,{4 + (inputs > 2)},true</title>" in shown
    assert imread(tmp_path / "shot.png").std() > 0.02


def test_a_cycle_too_fine_to_draw_whole_is_shown_close_up():
    days = np.arange(3000.0)
    fit = fixed(bg.Periodic(period=7, lengthscale=1, amplitude=1)).fit(
        days, np.sin(days * 2 * np.pi / 7)
    )
    for axes in (fit.plot().axes[1], fit.plot_components().axes[0]):
        x = next(line for line in axes.lines if line.get_label() == "posterior mean").get_xdata()
        assert np.diff(x).max() < 1
        assert "close-up" in axes.get_title() + axes.get_title("right")
    assert len(fit.plot(limits=(None, 50)).axes) == 1


def test_a_spatial_term_is_drawn_as_a_map_scaled_to_where_the_data_are():
    rng = np.random.default_rng(0)
    east = rng.random(60)
    frame = pd.DataFrame({"east": east, "north": east + rng.normal(0, 0.05, 60), "z": east**2})
    field = bg.Matern32(["east", "north"], name="field", amplitude=1, lengthscale=0.3)
    fit = bg.GP(field, noise=bg.Noise(sd=0.05)).fit(frame, "z")
    panel = fit.plot_components().axes[0]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("east", "north")
    corner = fit.predict(pd.DataFrame({"east": [0], "north": [1]})).sd[0]
    assert fit.plot().axes[1].collections[0].levels.max() < 0.8 * corner
