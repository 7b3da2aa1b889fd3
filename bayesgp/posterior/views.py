"""The function, one of its components, or a slope of either: what can be predicted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.errors import InputError, require_count
from bayesgp.model.covariance import Covariance
from bayesgp.model.mean import MEAN, NO_MEAN, Mean
from bayesgp.model.resolve import check_known_errors
from bayesgp.posterior.conditionals import Conditionals
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.extrapolation import far_from_data
from bayesgp.posterior.prediction import Prediction
from bayesgp.posterior.quadrature import finest_detail, quadrature
from bayesgp.solvers.functional import Functional, Part
from bayesgp.solvers.replicates import distinct_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DRAWS = 400
"""How many evenly thinned posterior draws a prediction mixes, unless told otherwise."""

HIGHEST_DERIVATIVE = 2


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """f, or its component `part`, differentiated along the columns of X at `along`."""

    _draws: Posterior
    _part: str | None = None
    _along: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return f"<View of {self.name}>"

    @property
    def name(self) -> str:
        """What this is, in words."""
        schema = self._draws.model.schema
        name = schema.response.name + (f" ({self._part})" if self._part else "")
        return name + "".join(f" per {schema.columns[place].unit}" for place in self._along)

    @property
    def components(self) -> list[str]:
        """The names of the additive components, which sum to the whole function."""
        return [MEAN, *dict.fromkeys(term.name for term in self._draws.model.covariance.terms)]

    @property
    def columns(self) -> list[str]:
        """The input columns that this depends on."""
        return [self._draws.model.schema.names[place] for place in self._places]

    @property
    def is_whole(self) -> bool:
        """Whether this is f itself, and so comparable with the observations."""
        return self._part is None and not self._along

    def detail(self, column: str) -> float:
        """Return the size of the finest features along `column`: a guide to a grid's spacing."""
        return finest_detail(self._draws, self._covariance, self._draws.model.schema.index(column))

    def plot(
        self,
        columns: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        limits: tuple[Any, Any] | None = None,
        prob: float = 0.95,
    ) -> "Figure":
        """Plot a curve for one numeric input, maps of mean and sd for two, or slices for more.

        Parameters
        ----------
        columns
            The inputs to vary. By default, all that `at` does not fix.
        at
            Values for other inputs. By default, the median or the commonest label.
        limits
            The range of a curve, which may go past the data to show a forecast.
        """
        from bayesgp.plots.function import plot

        return plot(self, columns, at, limits, prob)

    @property
    def _covariance(self) -> Covariance:
        terms = self._draws.model.covariance.terms
        return Covariance(tuple(term for term in terms if self._part in (None, term.name)))

    @property
    def _mean(self) -> Mean:
        return self._draws.model.mean if self._part in (None, MEAN) else NO_MEAN

    @property
    def _places(self) -> list[int]:
        return sorted({*self._covariance.places, *self._mean.places})

    def component(self, name: str) -> "View":
        """Return one additive term, by its kernel's name.

        Each term is centred over the training inputs, and the offsets go to the component
        "mean". Uncentred, every term would share the others' uncertainty about the level.
        """
        if name not in (self.components if self._part is None else [self._part]):
            choices = self.components if self._part is None else [self._part]
            raise InputError(f"There is no component {name!r} here. Choose from {choices}.")
        return View(self._draws, name, self._along)

    def derivative(self, column: str) -> "View":
        """Return the slope along `column`: per unit of it, or per day for dates."""
        along = (*self._along, self._numeric_place(column))
        if len(along) > HIGHEST_DERIVATIVE:
            raise InputError(f"At most {HIGHEST_DERIVATIVE} derivatives can be taken.")
        for factor in self._covariance.factors:
            if sum(place in factor.places for place in along) > factor.kernel.smoothness:
                kind, nth = (
                    type(factor.kernel).__name__,
                    "second derivative" if self._along else "slope",
                )
                raise InputError(
                    f"A {kind} function is too rough to have a {nth} along {column!r}. Use a "
                    "smoother kernel or another component, or contrast() for a change over a step."
                )
        return View(self._draws, self._part, along)

    def _numeric_place(self, column: str) -> int:
        schema = self._draws.model.schema
        if schema.columns[schema.index(column)].kind == "label":
            raise InputError(f"Column {column!r} holds labels. Compare them with contrast().")
        return schema.index(column)

    def predict(self, X: Any, *, draws: int = DRAWS) -> Prediction:
        """Return the posterior of the noise-free value at each row of X.

        Columns are matched by name, and those that are not needed are ignored. `draws` is how
        many evenly thinned posterior draws are mixed.
        """
        return self._at(X, draws, noisy=False)

    def _at(self, X: Any, draws: int, *, noisy: bool) -> Prediction:
        model = self._draws.model
        needed = sorted({*self._places, *(model.noise_places if noisy else ())})
        optional = [model.known_place] if noisy and model.known_place is not None else []
        inputs = model.schema.match(X, needed, optional)
        points = model.schema.encode(inputs)
        if noisy:
            check_known_errors(model.noise, model.schema, points, inputs.index)
        examples, index = distinct_rows(points[:, self._places or [0]])
        functional = self._functional(points[examples, None], np.ones(1))
        conditionals = self._conditionals(functional, index, draws)
        conditionals = replace(conditionals, noisy_at=points if noisy else None)
        return self._prediction(conditionals, self.name, inputs, points[:, None])

    def contrast(self, X_a: Any, X_b: Any, *, draws: int = DRAWS) -> Prediction:
        """Return the posterior of f(a) − f(b), row by row. One side may be a single row."""
        schema = self._draws.model.schema
        a, b = (schema.match(X, self._places) for X in (X_a, X_b))
        if len(a) != len(b) and min(len(a), len(b)) != 1:
            raise InputError(
                f"A contrast pairs rows, but got {len(a)} and {len(b)}. Give as many of each."
            )
        both = schema.encode_together([a, b])
        points = np.stack(np.broadcast_arrays(*both), axis=1)
        functional = self._functional(points, np.array([1.0, -1.0]))
        sides = [
            frame.iloc[np.arange(len(points)) % len(frame)].reset_index(drop=True)
            for frame in (a, b)
        ]
        inputs = sides[0].add_suffix("_a").join(sides[1].add_suffix("_b"))
        conditionals = self._conditionals(functional, np.arange(len(points)), draws)
        return self._prediction(conditionals, f"difference in {self.name}", inputs, points)

    def integral(
        self, column: str, low: Any, high: Any, at: Any = None, *, draws: int = DRAWS
    ) -> Prediction:
        """Return the posterior of the integral along `column` from `low` to `high`.

        Dates count in days. `at` gives the other columns, with a row for each result.
        """
        schema, place = self._draws.model.schema, self._numeric_place(column)
        others = [other for other in self._places if other != place]
        if others and at is None:
            names = [schema.names[other] for other in others]
            raise InputError(f"The function also depends on {names}. Give their values in `at`.")
        inputs = pd.DataFrame(index=[0]) if at is None else schema.match(at, others)
        start, end = (schema.columns[place].encode([limit])[0] for limit in (low, high))
        rows = schema.encode(inputs)

        def spread(rows: Array, nodes: Array) -> Array:
            points = np.repeat(rows[:, None], len(nodes), axis=1)
            points[..., place] = nodes
            return points

        view: View = self
        if place in self._along:  # The integral of a slope is a difference.
            skip = self._along.index(place)
            view = View(self._draws, self._part, self._along[:skip] + self._along[skip + 1 :])
            nodes, weights = np.array([start, end]), np.array([-1.0, 1.0])
        else:
            spans = (schema.columns[other].span or 1 for other in self._along)
            nodes, weights = quadrature(
                self._draws,
                lambda nodes, weights: self._functional(spread(rows[:2], nodes), weights),
                (start, end),
                self.detail(column),
                abs(end - start) / math.prod(spans),
            )
        points, name = spread(rows, nodes), f"integral of {self.name} over {column}"
        functional = view._functional(points, weights)
        conditionals = self._conditionals(functional, np.arange(len(points)), draws)
        return self._prediction(conditionals, name, inputs, points)

    def _functional(self, points: Array, weights: Array) -> Functional:
        """Return Σ weights · this view, over the nodes of each row of `points`."""
        each_row = np.broadcast_to(weights, points.shape[:2])
        parts = [Part(points, each_row, self._covariance, self._mean, self._along)]
        if self._part is not None and not self._along and weights.sum() != 0:
            replicates = self._draws.likelihood.replicates
            average = np.bincount(replicates.site_of_row) / len(replicates.site_of_row)
            sign, terms = (
                (1, self._draws.model.covariance) if self._part == MEAN else (-1, self._covariance)
            )
            parts.append(Part(replicates.sites[None], sign * weights.sum() * average[None], terms))
        return Functional(tuple(parts), len(points))

    def _conditionals(self, functional: Functional, index: Indices, draws: int) -> Conditionals:
        require_count(draws, "draws")
        posterior = self._draws.answering(functional)
        return Conditionals(posterior, functional, index, posterior.thinned(draws))

    def _prediction(
        self, conditionals: Conditionals, name: str, inputs: pd.DataFrame, points: Array
    ) -> Prediction:
        far = partial(far_from_data, self._draws, self._covariance, self._places, points)
        return Prediction(conditionals, name, inputs, far)
