"""Families in which g(y) is f plus symmetric noise, and may be known only up to a limit."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from bayesgp.arrays import Array, Mask
from bayesgp.errors import InputError
from bayesgp.model.families.base import Family, Fault, LinkScale, Tilted
from bayesgp.model.families.given import Given
from bayesgp.model.families.quadrature import normalised
from bayesgp.model.families.transforms import TRANSFORMS, Transform
from bayesgp.model.priors import Setting, between

POWER = between(0.03, 1.5)
"""From nearly a logarithm to beyond no transform at all."""

LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_LEAST_VARIANCE = 1e-280
_LEAST_CURVATURE = 0.1
"""An outlier widens the posterior, which no normal likelihood can. It keeps this share of the
precision that it would have if the size of its own noise were known."""


@dataclass(frozen=True, repr=False)
class Continuous(Family):
    """The noise is a mixture of normals of different variances. A subclass gives that mixture.

    Below, r is g(y) − f in units of the noise's scale.
    """

    if TYPE_CHECKING:  # Subclasses list these fields in their own order.
        transform: str | None = None
        censored: str | None = None
        power: Setting = None

    has_noise = True
    column_field = "censored"
    meanings: ClassVar[dict[str, str]] = {
        "power": "the Box–Cox power: near 0 a logarithm, and at 1 no transform"
    }
    noise_words: ClassVar[tuple[str, str]]
    """The noise, as an equation's right side and as an adjective."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.transform, str | None) or self.transform not in TRANSFORMS:
            raise InputError(
                f'transform must be "log", "logit", "boxcox" or None, not {self.transform!r}.'
            )
        if self.power is not None and self.transform != "boxcox":
            raise InputError('Only transform="boxcox" has a power. Use that, or drop the power.')

    @abstractmethod
    def mixture(self, r: Array, given: Given, nodes: int) -> tuple[Array, Array]:
        """Return variances, as multiples of the squared scale, and the log of each one's weight.

        They must be enough to give the density out to r.
        """

    @abstractmethod
    def noise_density(self, r: Array, given: Given) -> tuple[Array, Array]:
        """Return the log density of r, and its derivative."""

    @abstractmethod
    def noise_below(self, r: Array, given: Given) -> Array:
        """Return the log probability of less than r."""

    @abstractmethod
    def draw_noise(self, shape: tuple[int, ...], given: Given, rng: np.random.Generator) -> Array:
        """Draw r."""

    @abstractmethod
    def noise_in_pymc(self, given: Given) -> tuple[Any, dict[str, Any]]:
        """Return PyMC's distribution, and its keywords besides `mu` and `sigma`."""

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(n for n in self.meanings if n != "power" or self.transform == "boxcox")

    @property
    def link(self) -> Transform:
        return TRANSFORMS[self.transform]

    @property
    def equation(self) -> str:
        return f"{self.link.words.format('Y')} | F ~ {self.noise_words[0]}"

    @property
    def meaning(self) -> str:
        scale = {
            None: "",
            "log": "On a logarithmic scale, ",
            "logit": "On the scale of log odds, ",
            "boxcox": "After a Box–Cox transform whose power is learnt, ",
        }[self.transform]
        text = f"{scale}each observation is the function plus {self.noise_words[1]} noise."
        if self.censored:
            text += f" Where “{self.censored}” is not 0, it is known only to lie beyond a limit."
        return text[0].upper() + text[1:]

    def faults(self, y: Array, given: Given) -> Iterator[Fault]:
        if self.transform == "logit":
            remedy = "For successes out of a number of trials, use bg.Binomial."
            yield (y <= 0) | (y >= 1), "is not strictly between 0 and 1, as a logit needs", remedy
        elif self.transform:
            remedy = (
                "For counts, use bg.Poisson or bg.NegativeBinomial. For a value below a detection "
                "limit, give the limit, and mark it with −1 in a `censored` column."
            )
            yield y <= 0, f"is not positive, as transform={self.transform!r} needs", remedy

    def column_faults(self, column: Array) -> Iterator[Fault]:
        remedy = "Use −1 where the value is below y, 1 where it is above, and 0 where it equals y."
        yield ~np.isin(column, (-1, 0, 1)), "is not −1, 0 or 1", remedy

    def on_link(self, y: Array, given: Given) -> Array:
        return np.asarray(self.link.axis.forward(y, given))

    def link_scale(self, y: Array, given: Given) -> LinkScale:
        z = self.on_link(y, given)
        return LinkScale(float(z.mean()), float(z.std()))

    def with_defaults(self, y: Array) -> Self:
        return replace(self, power=self.power or POWER) if self.transform == "boxcox" else self

    def is_mass(self, y: Array, given: Given) -> Mask:
        return np.broadcast_to(given.column is not None and given.column != 0, np.shape(y))

    def _noise_at(self, y: Array, f: Array, given: Given) -> tuple[Array, Array]:
        """Return the log likelihood of r, and its derivative in f."""
        scale = np.sqrt(given.noise)
        r = (self.link.forward(y, given) - f) / scale
        value, slope = self.noise_density(r, given)
        if given.column is not None:
            beyond = self.noise_below(-given.column * r, given)
            hazard = np.exp(np.minimum(value - beyond, 50))
            slope = np.where(given.column == 0, slope, -given.column * hazard)
            value = np.where(given.column == 0, value, beyond)
        return value, -slope / scale

    def log_kernel(self, y: Array, f: Array, given: Given) -> Array:
        return self._noise_at(y, f, given)[0]

    def slope(self, y: Array, f: Array, given: Given) -> Array:
        return self._noise_at(y, f, given)[1]

    def log_constant(self, y: Array, given: Given) -> Array:
        stretch = self.link.log_jacobian(y, given) - np.log(given.noise) / 2
        return np.where(self.is_mass(y, given), 0.0, stretch)

    def guess(self, y: Array, given: Given) -> tuple[Array, Array]:
        return self.link.forward(y, given), np.broadcast_to(given.noise, y.shape)

    def draw(self, f: Array, given: Given, rng: np.random.Generator) -> Array:
        if np.any(given.noise):
            f = f + np.sqrt(given.noise) * self.draw_noise(f.shape, given, rng)
        return np.asarray(self.link.inverse(f, given))

    def observe(self, F: Any, given: Given, **keywords: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        distribution, others = self.noise_in_pymc(given)
        if self.transform is None and given.column is None:
            return distribution("Y", mu=F, sigma=pt.sqrt(given.noise), **others, **keywords)

        def parts(F: Any, noise: Any, *own: Any) -> tuple[Given, Any]:
            inner = replace(given, noise=noise, own=dict(zip(given.own, own, strict=True)))
            return inner, self.noise_in_pymc(inner)[1]

        def draw(F: Any, noise: Any, *rest: Any) -> Any:
            inner, others = parts(F, noise, *rest[:-1])
            z = distribution.dist(mu=F, sigma=pt.sqrt(noise), **others, size=rest[-1])
            return self.link.inverse(z, inner, pt)

        def logp(y: Any, F: Any, noise: Any, *own: Any) -> Any:
            inner, others = parts(F, noise, *own)
            r = (self.link.forward(y, inner, pt) - F) / pt.sqrt(noise)
            standard = distribution.dist(mu=0.0, sigma=1.0, **others)
            value = pm.logp(standard, r) + self.link.log_jacobian(y, inner, pt) - pt.log(noise) / 2
            if given.column is None or not len(rows := np.flatnonzero(given.column)):
                return value
            return value[..., rows].set(pm.logcdf(standard, -given.column[rows] * r[..., rows]))

        own = given.own.values()
        return pm.CustomDist("Y", F, given.noise, *own, dist=draw, logp=logp, **keywords)

    def _components(
        self, y: Array, mean: Array, variance: Array, given: Given, nodes: int
    ) -> tuple[Array, Array, Array]:
        """Return g(y) − mean, and the variance and log weight of each normal in its mixture."""
        gap = self.link.forward(y, given) - mean
        factors, log_weights = self.mixture(gap / np.sqrt(given.noise), given, nodes)
        return gap, variance + factors * given.noise, log_weights

    def tilted(self, y: Array, mean: Array, variance: Array, given: Given, nodes: int) -> Tilted:
        gap, total, log_weights = self._components(y, mean, variance, given, nodes)
        curvature = 1 / total
        slopes = gap * curvature
        masses = -(gap * slopes + np.log(total)) / 2 - LOG_ROOT_2PI
        if given.column is not None and len(rows := np.flatnonzero(given.column)):
            side, sd = given.column[rows], np.sqrt(total[:, rows])
            x = -side * gap[rows] / sd
            masses[:, rows] = log_ndtr(x)
            hazard = np.exp(-(x**2) / 2 - LOG_ROOT_2PI - masses[:, rows])
            slopes[:, rows] = side * hazard / sd
            curvature[:, rows] *= np.clip(hazard * (hazard + x), 0, 1)
        weights, log_mass = normalised(masses + log_weights)
        slope, known = (weights * slopes).sum(axis=0), (weights * curvature).sum(axis=0)
        spread = (weights * (slopes - slope) ** 2).sum(axis=0)
        bend = np.maximum(known - spread, _LEAST_CURVATURE * known)
        log_mass += np.where(self.is_mass(y, given), 0.0, self.link.log_jacobian(y, given))
        precision = bend / np.maximum(1 - bend * variance, 1e-13)
        return Tilted(log_mass, mean + variance * slope, slope, precision)

    def log_density(self, y: Array, mean: Array, variance: Array, given: Given) -> Array:
        inside = self.link.within(y)
        if self.is_conjugate:
            total = np.maximum(variance + given.noise, _LEAST_VARIANCE)
            gap = self.link.forward(inside, given) - mean
            value = -(gap**2 / total + np.log(total)) / 2
            value += self.link.log_jacobian(inside, given) - LOG_ROOT_2PI
        else:
            value = self.tilted(inside, mean, variance, given, 48).log_mass
        return value if self.transform is None else np.where(y == inside, value, -np.inf)

    def tail(self, y: Array, mean: Array, variance: Array, given: Given, sign: Any) -> Array:
        if self.is_conjugate:
            sd = np.sqrt(np.maximum(variance + given.noise, _LEAST_VARIANCE))
            result = ndtr(sign * (self.link.forward(self.link.within(y), given) - mean) / sd)
        else:
            gap, total, log_weights = self._components(
                self.link.within(y), mean, variance, given, 40
            )
            # Only the far side is summed: the near side's weights may be missing their widest.
            far = (np.exp(log_weights) * ndtr(-np.abs(gap) / np.sqrt(total))).sum(axis=0)
            result = np.where(sign * gap < 0, far, 1 - far)
        if self.transform is not None:
            result = np.where(y < 0, sign < 0, np.where(y >= self.link.high, sign > 0, result))
        return np.asarray(result)

    def outside(self, y: Array, mean: Array, variance: Array, given: Given) -> tuple[Array, Array]:
        lower = self.link.forward(y, given) < mean
        far = self.tail(y, mean, variance, given, np.where(lower, 1.0, -1.0))
        below, above = np.where(lower, far, 1 - far), np.where(lower, 1 - far, far)
        if given.column is None:
            return below, above
        return below * (given.column >= 0), above * (given.column <= 0)
