"""A prior from any continuous PyMC distribution, evaluated by PyMC on its unconstrained scale."""

import inspect
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.graph import vectorize_graph

from bayesgp.arrays import Array
from bayesgp.errors import InputError
from bayesgp.inference.pymc_priors import in_float64, scalar_variable
from bayesgp.model.priors import Prior

INTERPRETED = Mode(linker="py", optimizer="fast_compile")
"""Run graphs with NumPy. Compiling one takes seconds, longer than most whole fits."""


class AnyPrior:
    """One parameter with the given prior, as a function of its unconstrained value u.

    It must be positive unless it is `signed`.
    """

    def __init__(self, prior: Prior, signed: bool = False) -> None:
        family = getattr(pm, prior.distribution, None)
        if not (isinstance(family, type) and hasattr(family, "dist")) or issubclass(
            family, pm.Discrete
        ):
            raise InputError(
                f"{prior.distribution!r} is not a continuous PyMC distribution. "
                "Try LogNormal, Gamma, InverseGamma, HalfNormal, Exponential or Uniform."
            )
        # PyMC would ignore a keyword that it does not know, and use its own default.
        parameters = inspect.signature(family.dist).parameters.values()
        known = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if unknown := [key for key, _ in prior.keywords if key not in known]:
            raise InputError(
                f"PyMC's {prior.distribution} has no keyword {unknown[0]!r}. It takes {known}."
            )
        try:
            self._build(prior)
            quantiles = np.quantile(self.draw(1000, np.random.default_rng(0)), [0.16, 0.5, 0.84])
            self.centre, self.spread = quantiles[1], (quantiles[2] - quantiles[0]) / 2
            lowest = self.value(np.array([-1e3]))[0]
            proper = np.isfinite(self.log_density(quantiles[1:2])).all() and self.spread > 0
        except (
            TypeError,
            ValueError,
            NotImplementedError,
            pm.logprob.utils.ParameterValueError,
        ) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"PyMC cannot use {prior} as a proper prior: {cause}") from error
        if signed and not proper:
            raise InputError(f"{prior} must be a proper prior, such as a Normal or a Uniform.")
        if not signed and (lowest < 0 or not proper):
            raise InputError(
                f"{prior} must be a proper prior on positive values. Use bg.between(low, high), "
                "HalfNormal, or TruncatedNormal with lower=0."
            )

    @in_float64
    def _build(self, prior: Prior) -> None:
        with pm.Model(model=None) as model:
            variable = scalar_variable("parameter", prior)
        (u,), batch = model.value_vars, pt.dvector()
        transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
        value = transform.backward(u, *inputs) if transform else u
        density = pm.pytensorf.rewrite_pregrad(model.logp())
        outputs = [value, density, pt.grad(value, u), pt.grad(density, u)]
        outputs = vectorize_graph(outputs, {u: batch})

        def function(result: object) -> pytensor.compile.Function:
            return pytensor.function([batch], result, mode=INTERPRETED, on_unused_input="ignore")

        self.value, self.log_density = function(outputs[0]), function(outputs[1])
        self.slopes = function(outputs[2:])
        self.unconstrained = function(transform.forward(batch, *inputs) if transform else batch)
        count = pt.lscalar()
        drawn = pm.distributions.shape_utils.change_dist_size(variable, (count,))
        self._sample = pm.compile([count], drawn, mode=INTERPRETED)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return draws of u."""
        pm.pytensorf.reseed_rngs(self._sample.get_shared(), int(rng.integers(2**62)))
        with np.errstate(divide="ignore"):
            return np.asarray(np.clip(self.unconstrained(self._sample(count)), -700, 700))


any_prior = lru_cache(maxsize=256)(AnyPrior)
