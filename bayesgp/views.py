"""The function, one of its components, or a slope of either, as users predict and plot it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesgp.prediction.averages import Averages, average
from bayesgp.prediction.prediction import Prediction
from bayesgp.prediction.quantity import Quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class View:
    """Something to predict or plot: a `Fit`, or a part or a slope of its function."""

    def __init__(self, quantity: Quantity) -> None:
        self._quantity = quantity

    def __repr__(self) -> str:
        return f"<View of {self.name}>"

    @property
    def name(self) -> str:
        """What this is, in words."""
        return self._quantity.name

    @property
    def components(self) -> list[str]:
        """The names of the additive components, which sum to the whole function."""
        return self._quantity.components

    @property
    def columns(self) -> list[str]:
        """The input columns that this depends on."""
        return self._quantity.columns

    @property
    def is_whole(self) -> bool:
        """Whether this is the whole function, on the scale of the observations."""
        return self._quantity.is_whole

    @property
    def link(self) -> "View":
        """The same on the scale of f: a log rate, log odds, or the transformed response."""
        return View(self._quantity.link)

    def detail(self, column: str) -> float:
        """Return the size of the finest features along `column`: a guide to a grid's spacing."""
        return self._quantity.detail(column)

    def component(self, name: str) -> "View":
        """Return one additive term, by its kernel's name, on the scale of f.

        Each term is centred over the training inputs, and the offsets go to the component
        "mean". Uncentred, every term would share the others' uncertainty about the level.
        """
        return View(self._quantity.component(name))

    def without(self, *names: str) -> "View":
        """Return the same with some terms set to zero, as for a population's curve.

        Each name is a component, or a column, which stands for every term that uses it. New data
        need not have such a column. Unlike a component, the result is not centred, and is in y's
        units. Past a link or a transform, leaving out the subjects gives the curve of a typical
        (median) subject. For the mean over the subjects, use `average`.
        """
        return View(self._quantity.without(*names))

    def derivative(self, column: str) -> "View":
        """Return the slope along `column`: per unit of it, or per day for dates."""
        return View(self._quantity.derivative(column))

    def predict(self, X: Any, *, draws: int | None = None) -> Prediction:
        """Return the posterior of the noise-free value at each row of X, in y's units.

        Columns are matched by name, and those that are not needed are ignored. `draws` asks for
        so many evenly thinned posterior draws to be mixed, in place of the fit's own choice.
        """
        return self._quantity.predict(X, draws)

    def contrast(self, X_a: Any, X_b: Any, *, draws: int | None = None) -> Prediction:
        """Return the posterior of f(a) − f(b), row by row. One side may be a single row."""
        return self._quantity.contrast(X_a, X_b, draws)

    def integral(
        self, column: str, low: Any, high: Any, at: Any = None, *, draws: int | None = None
    ) -> Prediction:
        """Return the posterior of the integral along `column` from `low` to `high`.

        Dates count in days. `at` gives the other columns, with a row for each result.
        """
        return self._quantity.integral(column, low, high, at, draws)

    def average(
        self, X: Any, *, weights: Any = None, by: Any = None, draws: int | None = None
    ) -> Averages:
        """Return the posterior of the mean over the rows of X, in y's units.

        Parameters
        ----------
        X
            The points: a grid over an area, the days of a period, or a sample of cases.
        weights
            A column of X, or a number for each row. Only their ratios within a group matter.
        by
            A column of X, a list of columns, or a label for each row. The result has one mean for
            each group that occurs, in sorted order, and its `difference_from` compares them.
        draws
            As for `predict`. By default, fewer are mixed if the points are very many.
        """
        return average(self._quantity, X, weights, by, draws)

    def importance(self, *, prob: float = 0.95) -> pd.DataFrame:
        """Return each input's share of the variance, in y's units: Sobol's indices.

        `main` is what the input explains alone, and `total` adds its interactions with the others.
        Both are posterior means, beside the ends of their intervals, with the largest total first.

        The inputs vary independently, each as it does in the training data. So the shares say what
        the function does with an input, and give it no credit for another that it is correlated
        with. Where the data cannot tell two inputs apart, their intervals are wide.
        """
        from bayesgp.prediction.importance import importance

        return importance(self._quantity, prob)

    def optimum(self, goal: str = "max", *, at: Any = None) -> pd.DataFrame:
        """Return 1,000 posterior draws of where the peak is, and of its `value` in y's units.

        Each row is the peak of one possible function, so rival peaks each have their share of the
        rows. Numbers and dates range over the training data's range, and labels over the
        combinations that occur there.

        Parameters
        ----------
        goal
            "max" or "min".
        at
            A value for each input that is held still, or a (low, high) pair to search between.
            Or a data frame of candidates, such as a map's grid, to choose among its rows.
        """
        from bayesgp.prediction.optimum import optimum

        return optimum(self._quantity, goal, at)

    def plot_importance(self, *, prob: float = 0.95) -> "Figure":
        """Plot each input's share of the variance, as `importance` gives it."""
        from bayesgp.plots.shares import shares

        return shares(self._quantity, prob)

    def plot(
        self,
        columns: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        limits: tuple[Any, Any] | None = None,
        prob: float = 0.95,
        above: float | None = None,
        covariates: Any = None,
    ) -> "Figure":
        """Plot what suits the design: a curve, a series, treatments, maps, or slices.

        Parameters
        ----------
        columns
            The inputs to vary. By default, all that `at` does not fix.
        at
            Values for other inputs. By default, the median or the commonest label.
        limits
            The range of a curve, which may go past the data to show a forecast.
        above
            A level. The second map then shows the probability that the value exceeds it.
        covariates
            A table of places with other inputs' values there, such as a grid, for a map to use.
        """
        from bayesgp.plots.function import plot

        return plot(self._quantity, columns, at, limits, prob, above, covariates)
