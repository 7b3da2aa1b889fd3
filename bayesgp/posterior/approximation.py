"""What a fit records about its approximation, and how it says so."""

from dataclasses import dataclass
from typing import Any, Self

from bayesgp.solvers.vecchia.grain import Grain

TOLERANCE = 0.2
"""The largest error that passes the self-check, in posterior sds."""

REMEDY = (
    'Do not rely on its results. Use solver="dense" if that is affordable, or else fit fewer rows '
    "or a simpler kernel."
)


def shortfall(what: str, error: float) -> str:
    """Describe an error that is too large."""
    return (
        f"the Vecchia approximation's error in the {what} is {error:.2f} sd "
        f"(wanted below {TOLERANCE})"
    )


@dataclass(frozen=True)
class Approximation:
    """The outcome of the self-check.

    Attributes
    ----------
    grain
        That of predictions and cross-validation; None if they needed the exact solver.
    neighbours
        Those of the likelihood that was sampled; zero if that was the exact one.
    exact_reference
        Whether the errors are against the exact solver, and not a much finer approximation.
    errors
        For the parameters, the predictions and cross-validation, in their own sds.
    knots
        Between which that likelihood was interpolated, if it was.
    """

    grain: Grain | None
    neighbours: int
    exact_reference: bool
    errors: dict[str, float]
    knots: int = 0

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict`."""
        others = {name: value for name, value in plain.items() if name != "grain"}
        return cls(plain["grain"] and Grain(**plain["grain"]), **others)

    @property
    def shortfalls(self) -> list[str]:
        """Describe each error that is too large."""
        errors = self.errors.items()
        return [shortfall(what, error) for what, error in errors if not error < TOLERANCE]

    def __str__(self) -> str:
        kind = "shared pivots" if self.grain and self.grain.rank else "neighbours"
        used = f"the Vecchia approximation, with {self.neighbours} {kind}"
        used = used if self.neighbours else "the exact likelihood"
        used += f", interpolated between {self.knots} knots" if self.knots else ""
        if self.grain is None:
            return (
                f"Sampling used {used}. Its error is {self.errors['parameters']:.2f} posterior "
                "sds. No approximation was good enough for predictions and checks, which use the "
                "exact solver and are slow."
            )
        reference = "the exact solver" if self.exact_reference else "a much finer one"
        errors = ", ".join(f"{error:.2f} in the {what}" for what, error in self.errors.items())
        return f"This fit uses {used}. Against {reference}, its error in posterior sds is {errors}."
