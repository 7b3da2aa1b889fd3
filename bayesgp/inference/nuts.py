"""NUTS through `pm.sample`, with the same jumps between modes as the default sampler."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import DictToArrayBijection, RaveledVars
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt, QuadPotentialFull

from bayesgp.arrays import Array
from bayesgp.inference.any_prior import INTERPRETED
from bayesgp.inference.pymc_priors import in_float64
from bayesgp.sampling.chains import Draws
from bayesgp.sampling.moves import Jump, Walkers
from bayesgp.sampling.target import Target
from bayesgp.sampling.warmup import WarmUp

_STATISTICS = ("lp", "acceptance_rate", "energy", "diverging", "n_steps", "step_size", "tree_depth")


class _JumpingNUTS(pm.NUTS):
    """PyMC's NUTS, with an independence proposal before each trajectory."""

    target: Target
    jump: Jump

    def astep(self, q0: RaveledVars) -> Any:
        u = np.vstack([q0.data, self.jump.mixture.draw(1, self.rng)])
        values = np.concatenate([self.target.values(row[None]) for row in u])
        walker = Walkers(u[:1], values[:1])
        self.jump.apply(walker, u[1:], values[1:], self.rng)
        return super().astep(RaveledVars(walker.u[0], q0.point_map_info))


class NutsChains:
    """Chains on a PyMC model whose first free variables are the target's coordinates."""

    name = "nuts"

    @in_float64
    def __init__(
        self,
        model: pm.Model,
        target: Target,
        plan: WarmUp | None,
        starts: Array,
        cores: int,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.target, self.plan, self.cores, self.rng = model, target, plan, cores, rng
        point = model.initial_point()
        self._template = DictToArrayBijection.map({v.name: point[v.name] for v in model.value_vars})
        self._positions = np.tile(self._template.data, (len(starts), 1))
        self._positions[:, : starts.shape[1]] = starts
        self.latent = "F" in model.named_vars
        # F needs hundreds of small steps a draw, which repays compiling the model. And PyTensor's
        # interpreter cannot add more than 32 terms.
        self._compiling = {} if self.latent or len(model.basic_RVs) > 30 else {"mode": INTERPRETED}
        self.tune = 1000 if self.latent else 200

    def _step(self) -> pm.NUTS:
        if self.latent or self.plan is None:
            size = self._positions.shape[1]
            potential = QuadPotentialDiagAdapt(
                size, self._positions.mean(axis=0), np.ones(size), 10
            )
            return pm.NUTS(potential=potential, target_accept=0.95)
        root = self.plan.hills[0].shape.root
        potential = QuadPotentialFull(root.T @ root)
        step = _JumpingNUTS(
            potential=potential, target_accept=0.9, compile_kwargs=dict(self._compiling)
        )
        step.target, step.jump = self.target, self.plan.jump
        return step

    @in_float64
    def advance(self, draws: int, tick: Callable[[], object]) -> Draws:
        """Tune, then continue every chain by `draws` draws."""
        names = [name for name, *_ in self._template.point_map_info]
        points = [RaveledVars(row, self._template.point_map_info) for row in self._positions]

        def callback(trace: Any, draw: Any) -> None:
            if not draw.tuning and draw.chain == 0:
                tick()

        with self.model, _interruptible(), warnings.catch_warnings():
            # The only other threads are idle, in a pool that a forked process does not use.
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
            idata = pm.sample(
                draws,
                tune=self.tune,
                step=self._step(),
                initvals=list(map(DictToArrayBijection.rmap, points)),
                chains=len(points),
                cores=self.cores,
                blas_cores=None,
                random_seed=int(self.rng.integers(2**62)),
                nuts_sampler="pymc",
                quiet=True,
                callback=callback,
                compute_convergence_checks=False,
                idata_kwargs={"include_transformed": True},
                compile_kwargs=dict(self._compiling),
            )
        u = np.dstack(
            [idata.posterior[name].values.reshape(len(points), draws, -1) for name in names]
        )
        self._positions = u[:, -1]
        statistics = {name: idata.sample_stats[name].values for name in _STATISTICS}
        latent = idata.posterior["F"].values if self.latent else None
        return Draws(u[..., : len(self.target.centre)], statistics, latent)


class _Interrupted(BaseException):
    """Ctrl-C, under a name that `pm.sample` does not swallow."""


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C through. PyMC would return the draws so far as if they were the result."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Interrupted

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except _Interrupted:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, previous)
