"""A model as the Python that makes it."""

from bayesgp.model.families import Family
from bayesgp.model.kernels.base import Kernel, Sum
from bayesgp.model.mean_terms import MeanSetting, mean_as_code
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise

_WIDTH = 88


def as_code(
    kernel: Kernel | None, mean: MeanSetting, noise: Noise | None, family: Family | None
) -> str:
    """Return the call that makes a model, with a line for each term if it is long."""
    terms = term_codes(kernel)
    keywords = [f"mean={mean_as_code(mean)}"] if mean != "constant" else []
    keywords += [f"noise={noise!r}"] if noise else []
    keywords += [f"family={family!r}"] if family else []
    line = ", ".join(filter(None, [" + ".join(terms), *keywords]))
    if len(line) <= _WIDTH:
        return f"GP({line})"
    arguments = filter(None, ["\n    + ".join(terms), *keywords])
    return "GP(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def written_model(model: Model) -> str:
    """Return the code for a fitted model, with whatever was chosen."""
    written = model.written
    return as_code(written.kernel, written.mean, written.noise, written.family)


def term_codes(kernel: Kernel | None) -> list[str]:
    """Return the code of each term of a sum."""
    if kernel is None:
        return []
    return list(map(repr, kernel.parts if isinstance(kernel, Sum) else [kernel]))
