"""PyTensor operations that call a solver, so that PyMC differentiates no linear algebra itself."""

import warnings
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify

from bayesgp.inference.likelihood import Likelihood
from bayesgp.runtime.cores import one_blas_thread
from bayesgp.solvers import lapack
from bayesgp.solvers.dense import Dense


class _SolverOp(Op):
    """An operation with float64 outputs of known shapes, computed in Python."""

    def shapes(self, theta: Any) -> list[tuple[int | None, ...]]:
        raise NotImplementedError

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply[Any]:
        variables = [pt.as_tensor(value).astype("float64") for value in inputs]
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in self.shapes(variables[0])]
        return Apply(self, variables, outputs)

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        # The chains are the parallel work, and a sampler may try any theta, however wild.
        with one_blas_thread(), np.errstate(all="ignore"):
            for storage, value in zip(output_storage, self.compute(*inputs), strict=True):
                storage[0] = np.asarray(value)


@numba_funcify.register(_SolverOp)
def _call_from_numba(op: _SolverOp, node: Any, **_: Any) -> Any:
    """Call back into Python, where the time goes to LAPACK. PyTensor never caches this route."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return generate_fallback_impl(op, node)


class LogLikelihood(_SolverOp):
    """(theta, y) → log p(y | theta) and its gradient, from one factorisation."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def shapes(self, theta: Any) -> list[tuple[int | None, ...]]:
        return [(), theta.type.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        theta, y = inputs
        same = np.array_equal(y, self.likelihood.y)
        return (self.likelihood if same else self.likelihood.observing(y)).value_and_gradient(theta)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        by_y = grad_not_implemented(self, 1, inputs[1])
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0], "Second derivatives."), by_y]
        return [cotangents[0] * outputs[1], by_y]


class Simulate(_SolverOp):
    """(theta, seed) → a draw of Y."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood

    def shapes(self, theta: Any) -> list[tuple[int | None, ...]]:
        return [self.likelihood.y.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        theta, seed = inputs
        return (self.likelihood.simulate(theta, np.random.default_rng(int(seed))),)


class CovarianceMatrix(_SolverOp):
    """theta → K at the sites."""

    def __init__(self, solver: Dense) -> None:
        self.solver = solver
        self.rows, self.columns = lapack.pairs(solver.n)

    def shapes(self, theta: Any) -> list[tuple[int | None, ...]]:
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

    def shapes(self, theta: Any) -> list[tuple[int | None, ...]]:
        return [theta.type.shape]

    def compute(self, *inputs: Any) -> tuple[Any, ...]:
        (theta, W), solver = inputs, self.matrix.solver
        weights = (W + W.T)[self.matrix.rows, self.matrix.columns]
        weights[solver.diagonal] /= 2
        return (solver.pairs.evaluate(theta, np.empty_like(weights))(weights),)
