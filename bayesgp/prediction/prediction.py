"""The posterior of f*, y* or a linear functional of f, at m points."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Mask, Seed
from bayesgp.card import ROWS, Card, counted
from bayesgp.data.frames import aligned
from bayesgp.data.grids import as_dataset
from bayesgp.data.labels import label_codes
from bayesgp.errors import InputError, require_count
from bayesgp.model.families import Bernoulli, Given, Normal
from bayesgp.model.families.transforms import TRANSFORMS
from bayesgp.posterior.selection import Selection
from bayesgp.prediction.conditionals import Conditionals
from bayesgp.prediction.derived import SAMPLES, Derived, Sample
from bayesgp.prediction.mixture import Mixture
from bayesgp.runtime.memory import require_memory

if TYPE_CHECKING:
    import xarray as xr

BAND_DRAWS = 8000


class Prediction:
    """The posterior at m points: the analytic conditional, mixed over posterior draws.

    Results are arrays of length m in the data's units, unless stated, and are computed when
    first asked for.

    Attributes
    ----------
    name
        What is predicted, in words.
    inputs
        The points, as a data frame.
    """

    def __init__(
        self,
        source: Conditionals | Derived,
        name: str,
        inputs: pd.DataFrame,
        far: Callable[[], Mask],
    ) -> None:
        self._source, self.name, self.inputs, self._far = source, name, inputs, far
        self._moments = np.full((3, len(self)), np.nan)

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()

    def _card(self) -> Card:
        """List the first points, with their means and sds if those are known or cost little."""
        source, moments = self._source, self._moments[:, :ROWS]
        noise = " with noise" if source.is_noisy else ""
        title = (
            f"Prediction of {self.name}{noise} at {counted(len(self), 'point')}, "
            f"mixed over {counted(len(source.selection), 'draw')}"
        )
        notes = ["The fit did NOT CONVERGE."] if source.posterior.record.shortfalls else []
        table = self.inputs.head(ROWS)
        footer = f"The first {ROWS} points. " if len(self) > ROWS else ""
        if np.isnan(moments).any() and (first := source.preview(ROWS)) is not None:
            moments[:] = first.moments
        if np.isnan(moments).any():
            footer += "Values are computed when asked for, as by .mean or .to_dataframe()."
        else:
            values = {"mean": moments[0], "sd": np.sqrt(moments[1:].sum(axis=0))}
            table = pd.concat([table, pd.DataFrame(values, table.index)], axis=1)
        return Card(title, notes, table, footer.strip())

    def _compute(self, summary: Callable[[Mixture | Sample, slice], Array]) -> Array:
        """Join a summary over the chunks of rows, keeping any moments found along the way."""
        results = []
        for rows, mixture in self._source.mixtures():
            results.append(summary(mixture, rows))
            if "moments" in vars(mixture):
                self._moments[:, rows] = mixture.moments
            del mixture  # Free this chunk before the next is made.
        return np.concatenate(results, axis=-1)

    def _known_moments(self) -> Array:
        if np.isnan(self._moments).any():
            self._compute(lambda mixture, rows: mixture.moments)
        return self._moments

    @property
    def mean(self) -> Array:
        """The posterior mean."""
        return np.array(self._known_moments()[0])

    @property
    def sd(self) -> Array:
        """The posterior standard deviation, the hyperparameters' uncertainty included."""
        return np.asarray(np.sqrt(self._known_moments()[1:].sum(axis=0)))

    @property
    def monte_carlo_error(self) -> Array:
        """The standard error of `mean` if the draws that are mixed were independent.

        The default draws are balanced, and their real error is usually well below this.
        """
        _, within, between = self._known_moments()
        by_sampling = within / SAMPLES if isinstance(self._source, Derived) else 0
        return np.asarray(np.sqrt(between / len(self._source.selection) + by_sampling))

    @cached_property
    def extrapolation(self) -> Mask:
        """Whether each point is far outside the training data, where the prior does the talking."""
        return self._far()

    def quantile(self, q: Any) -> Array:
        """Return the mixture's quantile `q`, or a row for each of several."""
        wanted = np.array([_probability(value, "A quantile") for value in np.ravel(q)])
        result = self._compute(lambda mixture, rows: mixture.quantiles(wanted))
        return result if np.ndim(q) else result[0]

    def interval(self, prob: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of an equal-tailed interval at each point."""
        lower, upper = self.quantile(tails(prob))
        return lower, upper

    def band(self, prob: float = 0.95) -> tuple[Array, Array]:
        """Return a band that holds the whole curve at once with probability `prob`.

        The pointwise interval is widened about the median until it holds that share of 8,000
        joint draws. The result is the same on every call.
        """
        self._source.require_joint_draws(BAND_DRAWS)
        family, given = self._source.family, Given()
        # Widening on the scale of f keeps a rate positive and a probability below one.
        axis = TRANSFORMS[None] if family.is_discrete else family.link.axis

        def on_axis(values: Array) -> Array:
            return np.asarray(axis.forward(axis.within(values), given))

        lower, upper, median = on_axis(self.quantile([*tails(prob), 0.5]))
        least = 0.5 if family.is_discrete else np.finfo(float).eps * np.abs(median) + 1e-100
        below, above = np.maximum(median - lower, least), np.maximum(upper - median, least)

        def reach(curves: Array) -> Array:
            gaps = on_axis(curves) - median
            return np.asarray(np.maximum(gaps / above, -gaps / below).max(axis=1))

        reaches = self._source.joint_draws(BAND_DRAWS, np.random.default_rng(0), reach)
        factor = max(1.0, float(np.quantile(reaches, prob)))
        lower, upper = axis.inverse(
            np.array([median - factor * below, median + factor * above]), given
        )
        if not family.is_discrete:
            return lower, upper
        most = np.maximum(self.quantile(1 - 1e-9), median)
        return np.maximum(np.ceil(lower - 1e-9), 0), np.minimum(np.floor(upper + 1e-9), most)

    def log_density(self, y: Any) -> Array:
        """Return the log density of each point's value in `y`, or for counts its log mass."""
        labels = self._source.posterior.model.schema.response.levels or ("0", "1")
        if isinstance(self._source.family, Bernoulli) and np.asarray(y).dtype.kind in "OSU":
            y = label_codes(pd.Series(np.ravel(aligned(y, self.inputs, "y")), name="y"), labels)
        values = self._per_point(y, "y")
        return self._compute(lambda mixture, rows: mixture.log_density(values[rows]))

    def prob_above(self, t: Any) -> Array:
        """Return the probability of exceeding `t`: one threshold, or one for each point."""
        values = self._per_point(t, "The threshold")
        return self._compute(lambda mixture, rows: mixture.above(values[rows]))

    def _per_point(self, values: Any, what: str) -> Array:
        values = aligned(values, self.inputs, what)
        try:
            numbers = np.ma.asarray(values, float).filled(np.nan)
            result = np.broadcast_to(np.squeeze(numbers), (len(self),))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{what} must be one number, or one for each of {len(self)} points."
            ) from error
        if np.isnan(result).any():
            raise InputError(
                f"{what} is missing at row {np.isnan(result).argmax()}. Drop that row."
            )
        return result

    @cached_property
    def _noise(self) -> Array:
        if not self._source.is_noisy:
            return np.zeros(len(self))
        return self._compute(lambda mixture, rows: mixture.noise())

    def cov(self) -> Array:
        """Return the (m, m) posterior covariance. Past a link, its correlations are from draws."""
        if isinstance(self._source, Conditionals) and self._source.is_linear:
            covariance = self._source.covariance()
            covariance[np.diag_indices(len(self))] += self._noise
            return covariance
        job = f"The covariance of {len(self):,} points"
        require_memory(24 * len(self) ** 2, job, "Use .sd, or fewer points.")
        curves = self.draws(SAMPLES, seed=0)
        curves -= curves.mean(axis=0)
        curves /= np.maximum(np.linalg.norm(curves, axis=0), 1e-300)
        correlation = curves.T @ curves
        np.fill_diagonal(correlation, 1)
        return np.asarray(correlation * np.outer(self.sd, self.sd))

    def draws(self, k: int, seed: Seed = None) -> Array:
        """Return (k, m) joint draws: each row is one possible curve."""
        require_count(k, "The number of draws")
        require_memory(24 * k * len(self), f"{k:,} draws at {len(self):,} points", "Ask for fewer.")
        return self._source.joint_draws(k, np.random.default_rng(seed), lambda curves: curves)

    def variance_parts(self, *, plug_in: bool = False) -> pd.DataFrame:
        """Split sd² into three columns that add up to it.

        `function` is the mean over draws of f*'s conditional variance, `hyperparameters` the
        variance of its conditional mean, and `noise` the mean noise variance. With `plug_in`,
        a fourth column holds the variance that the best single hyperparameter value would claim.
        """
        _, within, between = self._known_moments()
        source = self._source
        if isinstance(source, Conditionals) and np.isinf(self._noise).any():
            # Tails this heavy have no variance, but the curve under them has.
            noise_free = replace(source, family=Normal(source.family.link.name), noisy_at=None)
            curve = Prediction(noise_free, self.name, self.inputs, self._far)
            return curve.variance_parts(plug_in=plug_in).assign(noise=np.inf)
        function = np.maximum(within - self._noise, 0)
        # The draws of F that a family needs hold f's own uncertainty too.
        if source.posterior.cavities and source.posterior.latent is not None:
            given_y = Prediction(
                source.given_y(source.selection), self.name, self.inputs, self._far
            )
            total = function + between
            between = np.minimum(given_y._known_moments()[2], total)
            function = total - between
        parts = {"function": function, "hyperparameters": between, "noise": self._noise}
        if plug_in:
            parts["plug_in"] = self.plug_in().sd ** 2
        return pd.DataFrame(parts, index=self.inputs.index)

    def plug_in(self) -> "Prediction":
        """Return the prediction from the best single hyperparameter value, for comparison.

        That value is the draw with the highest marginal likelihood, close to what an optimiser
        would report.
        """
        best = Selection(self._source.posterior.log_likelihood.argmax(keepdims=True))
        return Prediction(self._source.given_y(best), self.name, self.inputs, self._far)

    def to_dataframe(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the inputs, `mean`, `sd`, the ends of an interval, and `extrapolation`.

        The ends carry their probability in their names: `lower_95` and `upper_95` by default.
        """
        lower, upper = self.interval(prob)
        results = {
            "mean": self.mean,
            "sd": self.sd,
            f"lower_{100 * prob:g}": lower,
            f"upper_{100 * prob:g}": upper,
            "extrapolation": self.extrapolation,
        }
        table = self.inputs.rename(columns={name: f"{name}_input" for name in results})
        table.attrs = {}  # A grid's shape would not hold once the rows are sorted or filtered.
        return table.assign(**results)

    def to_xarray(self, prob: float = 0.95) -> "xr.Dataset":
        """Return `to_dataframe` as a Dataset, with the inputs as coordinates.

        It has the dimensions of the inputs if those came from xarray, and otherwise `point`.
        """
        dataset = as_dataset(self.to_dataframe(prob), self.inputs)
        return dataset.assign_attrs(quantity=self.name, interval_probability=prob)


def tails(prob: float) -> list[float]:
    """Return the quantiles that bound an equal-tailed interval."""
    outside = (1 - _probability(prob, "An interval's probability")) / 2
    return [outside, 1 - outside]


def _probability(value: Any, what: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{what} must be between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)
