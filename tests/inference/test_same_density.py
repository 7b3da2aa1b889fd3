"""The default sampler never runs PyMC, so this holds its density equal to the PyMC model's."""

from itertools import cycle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.inference.any_prior import INTERPRETED
from bayesgp.inference.latent import Field
from bayesgp.model.kernels import Elementary
from tests.cases import density_of, table

_rng = np.random.default_rng(0)
FRAME = table(_rng, 14).assign(size=_rng.integers(4, 9, 14), side=np.resize([0, 0, -1, 0, 1], 14))
FRAME.loc[13, ["a", "b", "c", "g"]] = FRAME.loc[0, ["a", "b", "c", "g"]]
SHARE, COUNT = _rng.uniform(0.1, 0.9, 14), _rng.integers(0, 5, 14)


def wave(X, height, rate, phase):
    return height * np.sin(rate * X["a"] + phase)


WAVE = bg.Function(
    wave,
    height=bg.Prior("Normal", mu=0, sigma=1),
    rate=bg.between(1, 2),
    phase=bg.Prior("Uniform", lower=-3, upper=3),
)
KERNELS = [
    bg.RBF(["a", "b"]),
    bg.Matern12("a") + bg.Linear(["b", "c"]),
    bg.Matern32("a") * bg.Group("g"),
    bg.Matern52(["a", "c"], warp=True),
    bg.RationalQuadratic(["a", "b"], ard=False),
    bg.Periodic("a") * bg.Matern32("a"),
    bg.Trend("a"),
    bg.Oscillator("a"),
    bg.Step("a") + bg.Step("b", at=0.5) * bg.Matern32("b"),
    bg.Matern52("a") * bg.Coregion("g"),
    bg.Matern32(["a", "b"], rotate=True),
    bg.RBF(["a", "b"], geographic=True),
]
MEANS = [
    "zero",
    "constant",
    ["b", "g", "c"],
    [{"b": bg.Prior("Normal", mu=0.5, sigma=0.2), "c": -0.3}],
    WAVE,
    ["g", WAVE],
]
MARGINAL = [
    (bg.Normal(), None, SHARE),
    (bg.Normal("log"), bg.Noise(known_sd="error"), SHARE),
    (bg.Normal("logit"), bg.Noise(varies_with="g"), SHARE),
    (bg.Normal("boxcox"), bg.Noise(varies_with="b"), SHARE),
]
LATENT = [
    (bg.Normal(censored="side"), None, SHARE),
    (bg.StudentT(), bg.Noise(varies_with="g"), SHARE),
    (bg.StudentT(transform="boxcox", censored="side"), None, SHARE),
    (bg.Poisson(exposure="size"), None, COUNT),
    (bg.NegativeBinomial(), None, COUNT),
    (bg.Bernoulli(), None, COUNT % 2),
    (bg.Binomial("size"), None, COUNT),
]
# Every mean meets both forms of the PyMC model. Every kernel meets the marginal one, and the later
# kernels the latent one too.
MODELS = [
    pytest.param(
        bg.GP(kernel, mean=mean, noise=noise, family=family),
        FRAME.assign(y=y),
        id=f"{family!r}-{kernel!r}",
    )
    for kernels, families in ((KERNELS, MARGINAL), (KERNELS[-len(LATENT) :], LATENT))
    for kernel, mean, (family, noise, y) in zip(kernels, cycle(MEANS), cycle(families))
]


def test_no_kernel_or_family_is_missing_here():
    public = {getattr(bg, name) for name in bg.__all__}
    classes = {each for each in public - {bg.Family} if isinstance(each, type)}
    wanted = {each for each in classes if issubclass(each, Elementary | bg.Family)}
    gps = [case.values[0] for case in MODELS]
    assert {type(part) for gp in gps for part in (gp.family, *gp.kernel.leaves())} == wanted


def joint_density(density, u, mean, root, white):
    """Return the sampler's log p(θ) · evidence · q · r at F = mean + root · white.

    q is the Gaussian regression on the sampler's pseudo-data, here as a density of `white`.
    """
    likelihood, (theta,) = density.likelihood, density.prior.theta(u[None])
    field, rows = Field(likelihood, theta), likelihood.replicates
    z, noise = field._z[rows.cell_of_row], field.conditioned.noise[rows.cell_of_row]
    covariance = np.linalg.inv(np.eye(len(white)) + (root.T / noise) @ root)
    q = stats.multivariate_normal(covariance @ (root.T / noise) @ (z - mean), covariance)
    assert_allclose(field.mean[rows.site_of_row], mean + root @ q.mean, atol=1e-4)
    log_r = field._log_ratio((mean + root @ white)[rows.row_of_site] - field.mean)
    return density.values(u[None])[0] + q.logpdf(white) + log_r


@pytest.mark.parametrize(("gp", "frame"), MODELS)
def test_the_default_sampler_has_the_pymc_models_density(gp, frame):
    density, model = density_of(gp, frame), gp.to_pymc(frame, "y", solver="dense")
    rng, prior = np.random.default_rng(1), density.prior
    u = prior.centre + 0.5 * prior.spread * rng.standard_normal(prior.size)
    logp = model.logp_dlogp_function(ravel_inputs=True, mode=INTERPRETED)
    logp.set_extra_values({})
    if gp.family.is_conjugate:
        (value,), (gradient,) = density.gradients(u[None])
        assert_allclose([value, density.values(u[None])[0]], logp(u)[0], rtol=1e-9)
        assert_allclose(gradient, logp(u)[1], rtol=1e-6, atol=1e-6)
        return

    # The other variables are normal, and F is linear in them. Whiten them by their own prior.
    start = model.initial_point()
    ends, mean = np.cumsum(list(map(np.size, start.values()))), density.likelihood.model.mean
    at = model.compile_fn(
        model.replace_rvs_by_values([model["F"]])[0], inputs=model.value_vars, mode=INTERPRETED
    )
    sampled = np.flatnonzero(mean.root.diagonal())
    is_scalar = np.array(["[" not in name for name in density.likelihood.model.coefficients], bool)

    def point(white):
        b = np.zeros(mean.size)
        b[sampled] = white[: len(sampled)]
        own = np.where(is_scalar, mean.coefficients(b), b)[sampled]
        return np.concatenate([u, own, white[len(sampled) :]])

    def F(white):
        parts = zip(start.items(), np.split(point(white), ends[:-1]), strict=True)
        return at({name: part.reshape(value.shape) for (name, value), part in parts})

    white = 0.1 * rng.standard_normal(ends[-1] - len(u))
    root = np.column_stack([F(unit) - F(0 * unit) for unit in np.eye(len(white))])
    value, gradient = logp(point(white))
    jacobian = np.log(mean.root.diagonal()[is_scalar]).sum()
    assert_allclose(
        joint_density(density, u, F(0 * white), root, white), value + jacobian, atol=1e-3
    )

    direction = rng.standard_normal(len(gradient))
    up, down = (logp(point(white) + step * direction)[0] for step in (1e-5, -1e-5))
    assert_allclose(gradient @ direction, (up - down) / 2e-5, rtol=1e-3)
