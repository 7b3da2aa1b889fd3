"""Names for variables, made from the names of the user's columns and kernels."""

import re
from collections.abc import Sequence


def identifier(text: str) -> str:
    """Keep the letters and digits, so that the name can be typed as an attribute."""
    return re.sub(r"\W+", "_", text).strip("_") or "unnamed"


def identifiers(texts: Sequence[str]) -> list[str]:
    """Return a distinct name for each text: its `identifier`, unless two would share that.

    Those keep all but the characters that PyMC or netCDF forbid, and at worst get a number.
    """
    names = list(map(identifier, texts))
    names = [
        re.sub(r"[/:\x00-\x1f\x7f]|^\W|\s$", "_", text) if names.count(name) > 1 else name
        for name, text in zip(names, texts, strict=True)
    ]
    for place, name in enumerate(names):
        if name in names[:place]:
            numbered = (f"{name}_{number}" for number in range(2, len(names) + 2))
            names[place] = next(other for other in numbered if other not in names)
    return names
