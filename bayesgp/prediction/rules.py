"""Weighted means over many points, each replaced by a shorter rule that gives the same posterior.

A mean's variance involves every pair of its points, for every posterior draw. Where that is too
much, the points are sorted so that neighbours follow each other, cut into strata of equal weight,
and one is taken from each. The weights are then tilted to give the exact means of the inputs and
of the central surface, so that the rule need only serve for the departures from that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from bayesgp.arrays import Array, Indices
from bayesgp.errors import ReliabilityWarning, warn
from bayesgp.posterior.draws import evenly
from bayesgp.posterior.selection import AtMost, Mixed, Selection, selected
from bayesgp.prediction.conditionals import Conditionals
from bayesgp.prediction.derived import Derived
from bayesgp.prediction.quantity import Quantity
from bayesgp.prediction.surface import CentralSurface, central_draw, feature_sizes, in_units

TOLERANCE = 0.15
"""A rule is used if every other one of its nodes gives the same within this, in posterior sds."""
TOLERANCE_AT_LIMIT = 0.46

_MOST_PAIRS = 4e8
"""Means that need fewer covariances than this, over all the draws, use every point. A rule
that needs more is mixed over fewer draws."""
_FEWEST_NODES = 64
_FEWEST_DRAWS, _FEWEST_DRAWS_OF_F = 32, 200
_MOST_DRAWN_NODES = 8192
_MOST_DENSE_SITES = 2000
_ROWS_CHECKED, _DRAWS_CHECKED, _THETAS_CHECKED = 3, 100, 10


@dataclass(frozen=True)
class Rule:
    """Σ weights · the quantity at the points numbered `nodes`."""

    nodes: Indices
    weights: Array

    def __sub__(self, other: "Rule") -> "Rule":
        return Rule(np.append(self.nodes, other.nodes), np.append(self.weights, -other.weights))


type Row = tuple[int] | tuple[int, int]
"""A group's number, or those of two groups whose difference is wanted."""


@dataclass(frozen=True, eq=False)
class Means:
    """The means of a quantity over some `groups` of distinct `points`, (m, d)."""

    quantity: Quantity
    points: Array
    groups: Sequence[Rule]
    draws: int | None

    def source(self, rows: Sequence[Row]) -> tuple[Conditionals | Derived, Array]:
        """Return the posterior of each row, and the (rows, nodes, d) points that it uses."""
        size = self._size(rows)
        rules = [self._rule(row, size) for row in rows]
        # Where F is sampled, each draw holds one function, and not a whole conditional.
        fewest = _FEWEST_DRAWS if self.quantity.posterior.latent is None else _FEWEST_DRAWS_OF_F
        affordable = _MOST_PAIRS // self._pairs(np.array([len(rule.nodes) for rule in rules]))
        return self._sums(rules, self.draws or AtMost(int(max(affordable, fewest))))

    def _pairs(self, nodes: Indices) -> float:
        """Return the work for one draw of rules of these lengths, counted in covariances."""
        likelihood = self.quantity.posterior.likelihood
        if likelihood.solver.most_nodes > _MOST_DRAWN_NODES:  # It takes them in linear time.
            return float(nodes.sum() * (100 if self._is_drawn else 1))
        pairs = nodes * (nodes + len(likelihood.replicates.sites))
        return float(np.sum(pairs * (1 + nodes / 512) if self._is_drawn else pairs))

    @cached_property
    def _is_local(self) -> bool:
        """Whether the Vecchia solver's own joint draws serve, and not the exact solver."""
        likelihood, quantity = self.quantity.posterior.likelihood, self.quantity
        is_large = len(likelihood.replicates.sites) > _MOST_DENSE_SITES
        functional = quantity.functional(self.points[:2, None], np.ones(1))
        is_local = functional.is_local(likelihood.solver.covariance) and quantity.part is None
        return is_large and is_local and likelihood.grain is not None and not likelihood.grain.rank

    @property
    def _is_drawn(self) -> bool:
        return self.quantity.is_past_link or self._is_local

    def _sums(self, rules: Sequence[Rule], draws: Mixed) -> tuple[Conditionals | Derived, Array]:
        longest = max(len(rule.nodes) for rule in rules)
        nodes = np.array([np.resize(rule.nodes, longest) for rule in rules])
        weights = np.array([np.pad(r.weights, (0, longest - len(r.weights))) for r in rules])
        sum_over = self.quantity.drawn_sum if self._is_drawn else self.quantity.sum_over
        points = self.points[nodes]
        return sum_over(points, weights, draws), points

    def _lengths(self, rows: Sequence[Row]) -> Indices:
        return np.array([max(len(self.groups[group].nodes) for group in row) for row in rows])

    def _size(self, rows: Sequence[Row]) -> int:
        """Return how many nodes each group needs for these rows."""
        posterior, lengths = self.quantity.posterior, self._lengths(rows)
        solver = posterior.likelihood.solver
        most = solver.most_nodes // 2 if solver.is_exact else solver.most_nodes
        most = min(most, _MOST_DRAWN_NODES) if self._is_drawn else most
        draws = len(selected(posterior, self.draws))
        if lengths.max() <= most and draws * self._pairs(len(rows[0]) * lengths) <= _MOST_PAIRS:
            return int(lengths.max())
        # A trial on the Vecchia solver costs about as much for few nodes as for many.
        size = most // 2 if self._is_local else _FEWEST_NODES
        while size < lengths.max():
            shortened = evenly(np.flatnonzero(lengths > size), _ROWS_CHECKED)
            error = max(self._error(rows[number], size) for number in shortened)
            if size >= most and error > TOLERANCE_AT_LIMIT:
                warn(
                    f"These points vary too finely for the {size:,} that stand for each mean, "
                    "so its interval is wider than it need be, by over 10%.",
                    ReliabilityWarning,
                )
            if size >= most or error <= TOLERANCE:
                break
            size *= 2
        return size

    def _error(self, row: Row, size: int) -> float:
        """Return how far a rule is from half of itself, in its posterior sds."""
        rule = self._rule(row, size)
        source, _ = self._sums([self._rule(row, size, 2) - rule, rule], 1)
        posterior = self.quantity.posterior
        # One draw's conditional shows the doubt about f, unless other draws hold much of it.
        is_spread = self.quantity.mean.signal or posterior.without_latent().latent is not None
        draws = (
            evenly(posterior.complete, _THETAS_CHECKED) if is_spread else central_draw(posterior)
        )
        central = source.given_y(Selection(draws))
        gaps, means = central.joint_draws(_DRAWS_CHECKED, np.random.default_rng(0), np.asarray).T
        return float(np.sqrt(np.mean(gaps**2)) / max(means.std(), 1e-12 * abs(means[0]), 1e-300))

    def _rule(self, row: Row, size: int, step: int = 1) -> Rule:
        first, *other = (self._shortened(self.groups[group], size, step) for group in row)
        return first - other[0] if other else first

    def _shortened(self, group: Rule, size: int, step: int) -> Rule:
        """Return a rule of `size` nodes, or of every `step`th of those."""
        if len(group.nodes) <= size:
            return group
        inputs = self.points[group.nodes][:, self.quantity.places]
        # Rounding keeps the ties of a grid as ties, whatever the columns' units.
        order = KDTree(np.round((inputs - inputs.min(axis=0)) / self._sizes, 7), 1).indices
        # The middles of the strata could all fall at one phase of a grid or a cycle.
        shares = (np.arange(size) + np.random.default_rng(size).random(size)) / size
        picks = order[np.cumsum(group.weights[order])[:-1].searchsorted(shares[::step])]
        known = np.column_stack([self._surface[group.nodes], inputs[:, : len(picks) // 8]])
        varies = np.ptp(known[picks], axis=0) > 1e-10 * np.abs(known).max(axis=0)
        known = known[:, varies] - known[picks][:, varies].mean(axis=0)
        known /= known[picks].std(axis=0)
        tilt = np.linalg.lstsq(known[picks].T, group.weights @ known, rcond=1e-6)[0]
        return Rule(group.nodes[picks], 1 / len(picks) + tilt)

    @cached_property
    def _sizes(self) -> Array:
        return feature_sizes(self.quantity)

    @cached_property
    def _surface(self) -> Array:
        quantity = self.quantity.link if self.quantity.along else self.quantity
        f = CentralSurface(quantity)(self.points)
        theta = quantity.posterior.thetas[central_draw(quantity.posterior)]
        return np.asarray(in_units(quantity, f[None], theta)[0])
