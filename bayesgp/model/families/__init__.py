"""Families: how y depends on f. Each is one class, and `base` says what it provides."""

from bayesgp.model.families.base import Family, LinkScale
from bayesgp.model.families.binomial import Bernoulli, Binomial
from bayesgp.model.families.discrete import Discrete
from bayesgp.model.families.given import Given
from bayesgp.model.families.marginals import Marginals
from bayesgp.model.families.negative_binomial import NegativeBinomial
from bayesgp.model.families.normal import Normal
from bayesgp.model.families.poisson import Poisson
from bayesgp.model.families.student_t import StudentT

__all__ = [
    "Bernoulli",
    "Binomial",
    "Discrete",
    "Family",
    "Given",
    "LinkScale",
    "Marginals",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
]
