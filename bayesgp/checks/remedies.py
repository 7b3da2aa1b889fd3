"""Mended models, and the code that makes each."""

import io
import tokenize
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

from bayesgp.model import code
from bayesgp.model.families import Family, NegativeBinomial, Normal, Poisson, StudentT
from bayesgp.model.kernels.base import Elementary, Kernel
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.priors import Prior, as_number, is_duration
from bayesgp.model.specification import Specification


def as_code(mended: Specification | None) -> str:
    """Return an expression for the `GP` that runs after `import bayesgp as bg`."""
    if mended is None:
        return ""
    kernel = mended.kernel and mended.kernel.with_leaves(map(_in_days, mended.kernel.leaves()))
    text = code.as_code(kernel, mended.mean, mended.noise, mended.family)
    kinds = [*Elementary.registry.values(), *Family.registry.values()]
    ours = {kind.__name__ for kind in kinds if kind.__module__.startswith("bayesgp.")}
    ours |= {"GP", "Noise", "Prior", "between", "Function"}
    lines = text.split("\n")
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    for name, following in reversed(list(pairwise(tokens))):
        if name.string in ours and following.string == "(":
            row, place = name.start
            lines[row - 1] = f"{lines[row - 1][:place]}bg.{lines[row - 1][place:]}"
    return "\n".join(lines)


def _in_days(leaf: Elementary) -> Elementary:
    """Write durations as numbers, since their own code would need another import."""
    changes: dict[str, Any] = {}
    for name in (field.name for field in fields(leaf)):
        if any(map(is_duration, settings := _settings(getattr(leaf, name)))):
            days = tuple(as_number(s, name) if is_duration(s) else s for s in settings)
            changes[name] = days if len(days) > 1 else days[0]
    return replace(leaf, **changes)


def with_term(written: Specification, term: Kernel) -> Specification:
    """Return a model with one more term."""
    return replace(written, kernel=written.kernel + term if written.kernel else term)


def with_wider_tails(model: Model) -> Specification | None:
    """Return the model with the family that allows for values further out, if there is one."""
    family = model.written.family or model.family
    wider: Family
    if isinstance(family, Poisson):
        wider = NegativeBinomial(exposure=family.exposure)
    elif isinstance(family, Normal) and not (model.noise and model.noise.setting == 0):
        wider = StudentT(transform=family.transform, censored=family.censored, power=family.power)
    else:
        return None
    return replace(model.written, family=wider)


def with_changing_noise(model: Model, names: Sequence[str]) -> Specification:
    """Return the model with a noise that also varies with some columns, and whose level is free."""
    noise = with_free_noise(model).noise or Noise()
    return replace(
        model.written, noise=replace(noise, varies_with=[*(noise.varies_with or ()), *names])
    )


def with_free_noise(model: Model) -> Specification:
    """Return the model with the default prior on the noise's level."""
    if not model.written.noise or model.written.noise.setting is None:
        return model.written
    noise = replace(model.written.noise, sd=None, variance=None, beta=None)
    return replace(model.written, noise=None if noise == Noise() else noise)


def without_prior(written: Specification, prior: Prior) -> Specification:
    """Return the model with the default wherever the user gave `prior`."""

    def freed(part: Any) -> Any:
        names = [field.name for field in fields(part)] if part else []
        given = [name for name in names if prior in _settings(getattr(part, name))]
        return replace(part, **dict.fromkeys(given)) if given else part

    kernel = written.kernel and written.kernel.with_leaves(map(freed, written.kernel.leaves()))
    noise = freed(written.noise)
    noise = None if noise == Noise() != written.noise else noise
    return replace(written, kernel=kernel, noise=noise, family=freed(written.family))


def _settings(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)
