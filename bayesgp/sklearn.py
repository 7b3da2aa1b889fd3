"""A scikit-learn estimator. It needs the optional extra `sklearn`."""

from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.cells import is_blank
from bayesgp.data.frames import as_frame
from bayesgp.errors import InputError
from bayesgp.gp import GP
from bayesgp.model.families import Bernoulli, Family, Normal
from bayesgp.model.kernels import Kernel
from bayesgp.model.mean_terms import MeanSetting
from bayesgp.model.noise import Noise
from bayesgp.prediction.prediction import Prediction

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "bayesgp.sklearn needs scikit-learn. Run `pip install scikit-learn`, or install bayesgp "
        "with its extra `sklearn`.",
        name="sklearn",
    ) from error

from joblib import effective_n_jobs

type RandomState = int | np.random.RandomState | None

_FEW_VALUES = 10


class BayesianGPRegressor(RegressorMixin, BaseEstimator):
    """Gaussian-process regression that averages over the hyperparameters' posterior.

    X is a numeric array, whose columns are called `x0`, `x1`, …, or a data frame, which keeps
    its column names, dates and labels. Neither X nor y needs scaling. As elsewhere in
    scikit-learn, a missing value is an error, and the rows of X and y are paired by position.

    Parameters
    ----------
    kernel, mean, noise, family
        As for `bayesgp.GP`. With no kernel, whatever is left out is chosen from the data,
        except that a y with at most ten distinct values gets normal noise.
    draws, chains, sampler, solver, progress
        As for `bayesgp.GP.fit`.
    n_jobs
        How many cores a fit and its predictions use; -1 is all. None is one, unless
        `joblib.parallel_config` says otherwise, so parallel searches do not multiply threads.
    random_state
        An integer makes the fit repeatable. None draws on NumPy's global generator.

    Attributes
    ----------
    fit_ : bayesgp.Fit
        The posterior, with its summary, diagnosis, components and plots.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        mean: MeanSetting = "constant",
        noise: Noise | None = None,
        family: Family | None = None,
        draws: int | None = None,
        chains: int = 4,
        sampler: str = "auto",
        solver: str = "auto",
        progress: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.noise = noise
        self.family = family
        self.draws = draws
        self.chains = chains
        self.sampler = sampler
        self.solver = solver
        self.progress = progress
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior given X (n, d) and y (n,), and return the estimator."""
        numeric = not isinstance(self.family, Bernoulli)
        name = getattr(y, "name", None)
        X, y = _unmasked(X), _unmasked(y)
        if _is_table(X):
            # Checking y alone forgets the feature names, so it comes first.
            y = validate_data(self, y=y, y_numeric=numeric) if y is not None else y
            self._check_table(X, y, reset=True)
        else:
            X, y = validate_data(self, X, y, y_numeric=numeric, ensure_min_samples=2)
        # An input with the response's name would be taken for a copy of it, and left out.
        inputs = getattr(self, "feature_names_in_", ())
        named = isinstance(name, str) and name != "" and name not in inputs
        gp = GP(self.kernel, mean=self.mean, noise=self.noise, family=self._family_for(y))
        self.fit_ = gp.fit(
            X,
            {name: y} if named else y,
            draws=self.draws,
            chains=self.chains,
            seed=_seed(self.random_state),
            sampler=self.sampler,
            solver=self.solver,
            cores=effective_n_jobs(self.n_jobs),
            progress=self.progress,
        )
        return self

    def _family_for(self, y: Array) -> Family | None:
        """A regressor takes a few distinct values as measurements, and draws no warning on them."""
        is_chosen = self.kernel is None and len(pd.unique(y)) > _FEW_VALUES
        return self.family or (None if is_chosen else Normal())

    @overload
    def predict(self, X: Any, *, include_noise: bool = ...) -> Array: ...

    @overload
    def predict(
        self, X: Any, return_std: Literal[True], *, include_noise: bool = ...
    ) -> tuple[Array, Array]: ...

    @overload
    def predict(
        self, X: Any, *, return_cov: Literal[True], include_noise: bool = ...
    ) -> tuple[Array, Array]: ...

    @overload
    def predict(
        self, X: Any, return_std: bool = ..., return_cov: bool = ..., *, include_noise: bool = ...
    ) -> Array | tuple[Array, Array]: ...

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = True,
    ) -> Array | tuple[Array, Array]:
        """Return the posterior mean (m,), and if asked, its sd (m,) or its covariance (m, m).

        Parameters
        ----------
        return_std, return_cov
            At most one of them. Both include the hyperparameters' uncertainty.
        include_noise
            By default the spread is that of a new observation y, as in `BayesianRidge`, or in
            `GaussianProcessRegressor` with a `WhiteKernel`. False gives that of the function f.
        """
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        prediction = self._prediction(X, include_noise)
        mean = prediction.mean
        if np.isinf(mean).any():  # Heavy tails under a logarithm have no mean.
            mean = prediction.quantile(0.5)
        if return_cov:
            return mean, prediction.cov()
        return (mean, prediction.sd) if return_std else mean

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: RandomState = 0,
        *,
        include_noise: bool = True,
    ) -> Array:
        """Return (m, n_samples) joint draws of y at X, or without `include_noise`, of f."""
        return self._prediction(X, include_noise).draws(n_samples, _seed(random_state)).T

    def _prediction(self, X: Any, include_noise: bool) -> Prediction:
        check_is_fitted(self, "fit_")
        if _is_table(X):
            self._check_table(X, reset=False)
        else:
            X = validate_data(self, _unmasked(X), reset=False)
        return self.fit_.predict_y(X) if include_noise else self.fit_.predict(X)

    def _check_table(self, X: Any, y: Any = "no_validation", *, reset: bool) -> None:
        """Record or check a data frame's columns, but leave its dates and labels as they are."""
        frame, named = as_frame(X)
        frame = frame if named else frame.set_axis(range(frame.shape[1]), axis="columns")
        validate_data(self, frame, y, reset=reset, skip_check_array=True)
        if gaps := [name for name, column in frame.items() if is_blank(column).any()]:
            raise InputError(
                f"Input X contains NaN, in {gaps}. Drop those rows or columns, or put an imputer "
                "before this step."
            )


def _unmasked(values: Any) -> Any:
    """Put NaN in the place of masked values, which scikit-learn's checks would uncover."""
    if not np.ma.is_masked(values):
        return values
    return values.astype(float).filled(np.nan)


def _is_table(X: Any) -> bool:
    return hasattr(type(X), "columns")


def _seed(random_state: RandomState) -> int:
    """Keep an integer as it is, so that it gives the same draws as `GP.fit`'s `seed`."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
