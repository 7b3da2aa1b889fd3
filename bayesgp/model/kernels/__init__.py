"""Kernels. Each is one class that holds its formula, its derivatives and its default priors."""

from bayesgp.model.kernels.base import Elementary, Kernel, Product, Sum
from bayesgp.model.kernels.coregion import Coregion
from bayesgp.model.kernels.finite import Group, Linear
from bayesgp.model.kernels.oscillator import Oscillator
from bayesgp.model.kernels.periodic import Periodic
from bayesgp.model.kernels.radial import (
    RBF,
    Matern,
    Matern12,
    Matern32,
    Matern52,
    Radial,
    RationalQuadratic,
)
from bayesgp.model.kernels.step import Step
from bayesgp.model.kernels.trend import Trend

__all__ = [
    "RBF",
    "Coregion",
    "Elementary",
    "Group",
    "Kernel",
    "Linear",
    "Matern",
    "Matern12",
    "Matern32",
    "Matern52",
    "Oscillator",
    "Periodic",
    "Product",
    "Radial",
    "RationalQuadratic",
    "Step",
    "Sum",
    "Trend",
]
