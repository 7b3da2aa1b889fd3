"""The function, one of its components, or a slope of either: what can be predicted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices, Mask
from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import Form
from bayesgp.model.covariance import Covariance
from bayesgp.model.families import Normal
from bayesgp.model.families.transforms import TRANSFORMS
from bayesgp.model.mean import MEAN, NO_MEAN, Mean
from bayesgp.model.resolve import check_observed_columns
from bayesgp.posterior.answering import answering
from bayesgp.posterior.draws import Posterior, evenly
from bayesgp.posterior.selection import Mixed, selected
from bayesgp.prediction.conditionals import Conditionals
from bayesgp.prediction.derived import Derived, stacked
from bayesgp.prediction.extrapolation import far_from_data
from bayesgp.prediction.offsets import offsets_at
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quadrature import finest_detail, gradation, jumps, quadrature
from bayesgp.prediction.remainder import Remainder, remainder, require_terms
from bayesgp.solvers.functional import Functional, Part
from bayesgp.solvers.replicates import distinct_rows

HIGHEST_DERIVATIVE = 2
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Quantity:
    """f, or its component `part`, differentiated along the columns of X at `along`.

    The whole function is in y's units unless it is `on_link`. A component is always on f's scale.
    The components and columns named in `left_out` have their terms set to zero.
    """

    posterior: Posterior
    part: str | None = None
    along: tuple[int, ...] = ()
    on_link: bool = False
    left_out: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What this is, in words."""
        schema, name = self.posterior.model.schema, self._whole_name
        if self.part:
            name += f" ({self.part})"
        elif self.posterior.form is Form.OFFSET:
            name += " less the offset"
        if self.left_out:
            # Past a link, zero effects give the median group's curve, and not the groups' mean.
            labels = {column.name for column in schema.columns if column.levels}
            is_typical = self.is_past_link and labels.issuperset(self.left_out)
            name += f" {'for a typical' if is_typical else 'without'} {' and '.join(self.left_out)}"
        return name + "".join(f" per {schema.columns[place].unit}" for place in self.along)

    @property
    def _whole_name(self) -> str:
        model, surroundings = self.posterior.model, self.posterior.surroundings
        if surroundings and surroundings.form is Form.LATENT:
            return surroundings.name
        name = model.family.value_name(model.schema.response)
        return name if self.is_past_link else model.family.link.words.format(name)

    @property
    def components(self) -> list[str]:
        """The names of the additive components, which sum to the whole function."""
        names = [MEAN, *dict.fromkeys(term.name for term in self._kept.covariance.terms)]
        return [name for name in names if name not in self.left_out]

    @property
    def columns(self) -> list[str]:
        """The input columns that this depends on."""
        return [self.posterior.model.schema.names[place] for place in self.places]

    @property
    def is_whole(self) -> bool:
        """Whether this is the whole function, on the scale of the observations."""
        return self.is_on_data_scale and not self.left_out

    @property
    def is_on_data_scale(self) -> bool:
        """Whether the observations can be drawn beside this, as beside a population's curve."""
        return self.part is None and not (self.along or self.on_link or MEAN in self.left_out)

    @property
    def is_past_link(self) -> bool:
        """Whether this goes through the inverse of a link or a transform."""
        curved = self.posterior.model.family.link.name is not None
        return curved and self.part is None and not self.on_link

    @property
    def link(self) -> "Quantity":
        """The same on the scale of f."""
        return replace(self, on_link=True) if self.is_past_link else self

    def detail(self, column: str) -> float:
        """Return the size of the finest features along `column`: a guide to a grid's spacing."""
        posterior, place = self.posterior, self.posterior.model.schema.index(column)
        of_mean = (self.mean.detail(theta, place) for theta in evenly(posterior.thetas, 3))
        return min(finest_detail(posterior, self.covariance, place), *of_mean)

    @cached_property
    def _kept(self) -> Remainder:
        return remainder(self.posterior.model, self.left_out)

    @cached_property
    def covariance(self) -> Covariance:
        """The kernel's terms that this includes."""
        terms = self._kept.covariance.terms
        return Covariance(tuple(term for term in terms if self.part in (None, term.name)))

    @property
    def mean(self) -> Mean:
        """What this includes of the mean."""
        return self._kept.mean if self.part in (None, MEAN) else NO_MEAN

    @property
    def places(self) -> list[int]:
        """The columns of X that this depends on."""
        return sorted({*self.covariance.places, *self.mean.places})

    def without(self, *names: str) -> "Quantity":
        """Return this with the terms of some components or columns set to zero."""
        if self.part is not None:
            raise InputError("Leave terms out first, as in fit.without(...).component(...).")
        require_terms(self.posterior.model, names)
        left_out = tuple(dict.fromkeys([*self.left_out, *names]))
        remainder(self.posterior.model, left_out)  # Refuse now, and not at the first prediction.
        return replace(self, left_out=left_out)

    def component(self, name: str) -> "Quantity":
        """Return one additive term, centred over the training inputs."""
        if name not in (self.components if self.part is None else [self.part]):
            choices = self.components if self.part is None else [self.part]
            raise InputError(f"There is no component {name!r} here. Choose from {choices}.")
        return replace(self, part=name, on_link=False)

    def derivative(self, column: str) -> "Quantity":
        """Return the slope along `column`, unless a kernel is too rough to have one."""
        along = (*self.along, self._numeric_place(column))
        if len(along) > HIGHEST_DERIVATIVE:
            raise InputError(f"At most {HIGHEST_DERIVATIVE} derivatives can be taken.")
        for factor in self.covariance.factors:
            if sum(place in factor.places for place in along) > factor.kernel.smoothness:
                kind, nth = (
                    type(factor.kernel).__name__,
                    "second derivative" if self.along else "slope",
                )
                raise InputError(
                    f"A {kind} function is too rough to have a {nth} along {column!r}. Use a "
                    "smoother kernel or another component, or contrast() for a change over a step."
                )
        return replace(self, along=along)

    def _numeric_place(self, column: str) -> int:
        schema = self.posterior.model.schema
        if schema.columns[schema.index(column)].kind == "label":
            raise InputError(f"Column {column!r} holds labels. Compare them with contrast().")
        return schema.index(column)

    def predict(
        self, X: Any, draws: Mixed = None, *, noisy: bool = False, offset: Any = None
    ) -> Prediction:
        """Return the posterior at each row of X: of a new observation there, if `noisy`.

        The whole function of a GP inside a larger model may be given that model's `offset`.
        """
        model = self.posterior.model
        family, needed, optional = model.family, self.places, []
        if noisy:
            sizes = (
                [model.schema.index(family.column)] if family.is_discrete and family.column else []
            )
            needed = sorted({*needed, *model.noise_places, *sizes})
            optional = [p for p in (model.known_place, model.family_place) if p is not None]
            optional = [place for place in optional if place not in needed]
        inputs = model.schema.match(X, needed, optional)
        points = model.schema.encode(inputs)
        if self.is_past_link and self.along:
            source = self.sum_over(points[:, None], np.ones(1), draws)
            return self.prediction(source, self.name, inputs, points[:, None])
        examples, index = distinct_rows(points[:, self.places or [0]])
        source = self.conditionals(
            self.functional(points[examples, None], np.ones(1)), index, draws
        )
        source = replace(source, offsets=offsets_at(self.posterior, inputs, offset, noisy))
        name = model.schema.response.name if noisy else self.name
        if offset is not None and not noisy:
            name = self._whole_name + " plus the offset" * (self.posterior.form is Form.LATENT)
        if noisy:
            check_observed_columns(model.noise, family, model.schema, points, inputs.index)
            source = replace(source, family=family, noisy_at=points)
        elif self.is_past_link:
            source = replace(source, family=Normal(family.link.name))
        return self.prediction(source, name, inputs, points[:, None])

    def contrast(self, X_a: Any, X_b: Any, draws: Mixed) -> Prediction:
        """Return the posterior of f(a) − f(b), row by row."""
        schema = self.posterior.model.schema
        a, b = (schema.match(X, self.places) for X in (X_a, X_b))
        if len(a) != len(b) and min(len(a), len(b)) != 1:
            raise InputError(
                f"A contrast pairs rows, but got {len(a)} and {len(b)}. Give as many of each."
            )
        both = schema.encode_together([a, b])
        points = np.stack(np.broadcast_arrays(*both), axis=1)
        sides = [
            frame.iloc[np.arange(len(points)) % len(frame)].reset_index(drop=True)
            for frame in (a, b)
        ]
        inputs = sides[0].add_suffix("_a").join(sides[1].add_suffix("_b"))
        source = self.sum_over(points, np.array([1.0, -1.0]), draws)
        return self.prediction(source, f"difference in {self.name}", inputs, points)

    def integral(self, column: str, low: Any, high: Any, at: Any, draws: Mixed) -> Prediction:
        """Return the posterior of the integral along `column`, at each row of `at`."""
        schema, place = self.posterior.model.schema, self._numeric_place(column)
        others = [other for other in self.places if other != place]
        if others and at is None:
            names = [schema.names[other] for other in others]
            raise InputError(f"The function also depends on {names}. Give their values in `at`.")
        inputs = pd.DataFrame(index=[0]) if at is None else schema.match(at, others)
        start, end = (schema.columns[place].encode([limit])[0] for limit in (low, high))
        if schema.columns[place].west is not None:  # A longitude's limits may be a turn apart.
            end = start + float(high) - float(low)
        rows = schema.encode(inputs)

        def spread(rows: Array, nodes: Array) -> Array:
            points = np.repeat(rows[:, None], len(nodes), axis=1)
            points[..., place] = nodes
            return points

        integrand: Quantity = self
        if place in self.along:  # The integral of a slope is a difference.
            skip = self.along.index(place)
            integrand = replace(self, along=self.along[:skip] + self.along[skip + 1 :])
            nodes, weights = np.array([start, end]), np.array([-1.0, 1.0])
        else:
            spans = (schema.columns[other].span or 1 for other in self.along)
            nodes, weights = quadrature(
                self.posterior,
                lambda nodes, weights: self.functional(spread(rows[:2], nodes), weights),
                (start, end),
                self.detail(column),
                abs(end - start) / math.prod(spans),
                self.is_past_link,
                jumps(self.posterior, self.covariance, place),
                gradation(self.posterior, self.covariance, place),
            )
        points, name = spread(rows, nodes), f"integral of {self.name} over {column}"
        return self.prediction(integrand.sum_over(points, weights, draws), name, inputs, points)

    def sum_over(self, points: Array, weights: Array, draws: Mixed) -> Conditionals | Derived:
        """Return the posterior of Σ weights · this quantity, over the nodes of each row."""
        if self.is_past_link:
            return self.drawn_sum(points, weights, draws)
        return self.conditionals(self.functional(points, weights), np.arange(len(points)), draws)

    def drawn_sum(self, points: Array, weights: Array, draws: Mixed) -> Derived:
        """Return the same from joint draws at the nodes. This must not be a component."""
        nodes = points.reshape(-1, points.shape[-1])
        examples, index = distinct_rows(nodes)
        (part,) = self.functional(nodes[examples, None], np.ones(1)).parts
        values = stacked(part, self.along)
        channels = np.arange(values.size).reshape(len(examples), -1)
        of_f = self.conditionals(values, channels[index].ravel(), draws)
        link = self.posterior.model.family.link if self.is_past_link else TRANSFORMS[None]
        return Derived(of_f, np.broadcast_to(weights, points.shape[:2]), len(self.along), link)

    def functional(self, points: Array, weights: Array) -> Functional:
        """Return Σ weights · this quantity, over the nodes of each row of `points`."""
        each_row = np.broadcast_to(weights, points.shape[:2])
        parts = [Part(points, each_row, self.covariance, self.mean, self.along)]
        totals = each_row.sum(axis=1, keepdims=True)
        if self.part is not None and not self.along and totals.any():
            # One row serves for all, where they agree.
            totals = totals[:1] if np.ptp(totals) < _ROUNDING else totals
            replicates = self.posterior.likelihood.replicates
            average = np.bincount(replicates.site_of_row) / len(replicates.site_of_row)
            sign, terms = (1, self._kept.covariance) if self.part == MEAN else (-1, self.covariance)
            sites = np.broadcast_to(replicates.sites, (len(totals), *replicates.sites.shape))
            parts.append(Part(sites, sign * totals * average, terms))
        return Functional(tuple(parts), len(points))

    def conditionals(self, functional: Functional, index: Indices, draws: Mixed) -> Conditionals:
        """Return a functional's conditionals on the scale of f, by a solver that suits it."""
        posterior = answering(self.posterior, functional)
        return Conditionals(posterior, functional, index, selected(self.posterior, draws))

    def prediction(
        self, source: Conditionals | Derived, name: str, inputs: pd.DataFrame, points: Array
    ) -> Prediction:
        """Present `source`, each of whose rows uses a row of `points` (m, nodes, d)."""
        return Prediction(source, name, inputs, self.far_from_data(points))

    def far_from_data(self, points: Array) -> Callable[[], Mask]:
        """Return a function that marks the rows of `points` that have a node far from the data."""
        return partial(far_from_data, self.posterior, self.covariance, self.places, points)
