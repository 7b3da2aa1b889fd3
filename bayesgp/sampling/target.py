"""What the samplers need of a density."""

from typing import Protocol

from bayesgp.arrays import Array


class Target(Protocol):
    """An unnormalised log density on all of ℝᵈ, evaluated at the rows of a (batch, d) array."""

    centre: Array
    spread: Array
    """The prior's location and scale in each coordinate."""

    def values(self, u: Array) -> Array:
        """Return the log density; −∞ where it cannot be computed."""

    def gradients(self, u: Array) -> tuple[Array, Array]:
        """Return the log density and its gradient, at about three times the cost."""
