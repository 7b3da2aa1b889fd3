"""PyTensor operations that call a solver, so that PyMC differentiates no linear algebra itself."""

import warnings
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

from bayesgp.arrays import Array
from bayesgp.inference.likelihood import Likelihood
from bayesgp.inference.process import Process
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.solvers import lapack
from bayesgp.solvers.dense import Dense

type Shape = tuple[int, ...]

_STEP = 1e-5
"""Relative, for central differences."""


class _SolverOp(Op):
    """An operation with float64 outputs of known shapes, computed in Python."""

    def shapes(self, *inputs: Any) -> list[Shape]:
        raise NotImplementedError

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply[Any]:
        variables = [pt.as_tensor(value).astype("float64") for value in inputs]
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in self.shapes(*variables)]
        return Apply(self, variables, outputs)

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        # The chains are the parallel work, and a sampler may try any theta, however wild.
        with one_blas_thread(), np.errstate(all="ignore"):
            try:
                values = self.compute(*inputs)
            except np.linalg.LinAlgError:  # A sampler rejects NaN, but an exception would end it.
                values = tuple(np.full(output.type.shape, np.nan) for output in node.outputs)
        for storage, value in zip(output_storage, values, strict=True):
            storage[0] = np.asarray(value)


@numba_funcify.register(_SolverOp)
def _call_from_numba(op: _SolverOp, node: Any, **_: Any) -> Any:
    """Call back into Python, where the time goes to LAPACK. PyTensor never caches this route."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return generate_fallback_impl(op, node)


class _LikelihoodOp(_SolverOp):
    """An operation on one data set, whose first inputs are theta and the offset at each row."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [self.likelihood.y.shape]


class LogLikelihood(_LikelihoodOp):
    """(theta, offset, y) → log p(y | theta, offset) and both gradients, from one factorisation."""

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [(), inputs[0].type.shape, self.likelihood.y.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        (theta, offset, y), likelihood = inputs, self.likelihood
        if not np.array_equal(y, likelihood.y):
            likelihood = likelihood.observing(y)
        if offset.any():
            likelihood = likelihood.offset_by(offset)
        return likelihood.value_and_gradients(theta)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            return [
                grad_not_implemented(self, *each, "Second derivatives.")
                for each in enumerate(inputs)
            ]
        (theta, _, y), (_, by_theta, by_offset), model = inputs, outputs, self.likelihood.model
        by_y = -by_offset
        if (link := model.family.link).name:
            log_jacobian = link.log_jacobian(y, model.given(theta), pt)
            by_y = by_y * pt.exp(log_jacobian) + pt.grad(log_jacobian.sum(), y)
        return [cotangents[0] * each for each in (by_theta, by_offset, by_y)]


class Simulate(_LikelihoodOp):
    """(theta, offset, seed) → a draw of Y around a new function."""

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        theta, offset, seed = inputs
        rng = np.random.default_rng(int(seed))
        return (self.likelihood.offset_by(offset).simulate(theta, rng),)


class Replicate(_LikelihoodOp):
    """(theta, offset, seed) → a draw of Y around a draw of F given the data.

    By Matheron's rule, with a prior draw f₀ and noise e₀ of variance N, both centred, offset + F
    is g(y) − e₀ − N·C⁻¹(g(y) − offset − mean − f₀ − e₀). That takes one solve, by any solver.
    """

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        (theta, offset, seed), likelihood = inputs, self.likelihood
        rng, family = np.random.default_rng(int(seed)), likelihood.model.family
        given = likelihood.model.given_at(likelihood.X)(theta)
        noise = np.sqrt(given.noise) * rng.standard_normal(len(offset))
        mean = (likelihood.expected + likelihood.signal(theta))[likelihood.replicates.site_of_row]
        moved = offset + (likelihood.draw_f(theta, rng) - mean) + noise
        solved = likelihood.offset_by(moved).condition(theta).by_offset
        fitted = family.link.forward(likelihood.y, given) - noise - given.noise * solved
        return (family.draw(fitted, given, rng),)


class MeanFunctions(_SolverOp):
    """theta → the user's own mean functions at the sites."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [self.process.expected.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        return (self.process.signal(*inputs),)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [_MeanPullback(self.process)(inputs[0], cotangents[0])]


class _MeanPullback(_SolverOp):
    """(theta, g) → the gradient of g · the mean functions."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [inputs[0].type.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        return (self.process.signal_pullback(*inputs),)


class CovarianceMatrix(_SolverOp):
    """theta → K at the sites."""

    def __init__(self, solver: Dense) -> None:
        self.solver = solver
        self.rows, self.columns = lapack.pairs(solver.n)

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [(self.solver.n, self.solver.n)]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        packed, K = np.empty(len(self.rows)), np.empty((self.solver.n, self.solver.n))
        self.solver.pairs.evaluate(inputs[0], packed)
        K[self.rows, self.columns] = K[self.columns, self.rows] = packed
        return (K,)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [_CovariancePullback(self)(inputs[0], cotangents[0])]


class _CovariancePullback(_SolverOp):
    """(theta, W) → ∇θ Σ W·K."""

    def __init__(self, matrix: CovarianceMatrix) -> None:
        self.matrix = matrix

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [inputs[0].type.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        (theta, W), solver = inputs, self.matrix.solver
        weights = (W + W.T)[self.matrix.rows, self.matrix.columns]
        weights[solver.diagonal] /= 2
        return (solver.pairs.evaluate(theta, np.empty_like(weights))(weights),)


class RootTimes(_SolverOp):
    """(theta, white) → S·white at the sites, where SSᵀ = K. Neither matrix is formed.

    `white` has `columns` entries: the solver's own, then the linear terms', whose number must not
    depend on theta.
    """

    def __init__(self, process: Process) -> None:
        self.process, self.sites = process, len(process.replicates.sites)
        self.columns = self.sites + self.design(np.ones(process.model.size)).shape[1]

    def design(self, theta: Array) -> Array:
        """Return the linear terms' columns of S."""
        linear = self.process.linear
        return linear.beside(np.zeros(self.sites), theta)[:, linear.mean.size : -1]

    def times(self, theta: Array, white: Array) -> Array:
        """Return S·white."""
        own = self.process.solver.prior_root(theta).apply(white[: self.sites])
        return own + self.design(theta) @ white[self.sites :]

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [(self.sites,)]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        return (self.times(*inputs),)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return list(_RootPullback(self).make_node(*inputs, cotangents[0]).outputs)


class _RootPullback(_SolverOp):
    """(theta, white, g) → the gradients of g·S·white: in theta by differences, and in white."""

    def __init__(self, root: RootTimes) -> None:
        self.root = root

    def shapes(self, *inputs: Any) -> list[Shape]:
        return [inputs[0].type.shape, (self.root.columns,)]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        (theta, white, g), root, model = inputs, self.root, self.root.process.model
        by_theta = np.zeros_like(theta)
        for slot in np.setdiff1d(model.free, [*model.observation_slots, *model.signal_slots]):
            step = np.zeros_like(theta)
            step[slot] = _STEP * (1 if model.signed[slot] else theta[slot])
            change = root.times(theta + step, white) - root.times(theta - step, white)
            by_theta[slot] = g @ change / (2 * step[slot])
        by_own = root.process.solver.prior_root(theta).transpose(g)
        return by_theta, np.concatenate([by_own, g @ root.design(theta)])
