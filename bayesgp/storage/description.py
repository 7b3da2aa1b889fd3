"""A resolved model as plain JSON values, and back."""

from dataclasses import asdict, fields
from fractions import Fraction
from typing import Any

import numpy as np

from bayesgp.data.columns import Column
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model.families import Family, LinkScale, Normal
from bayesgp.model.kernels import Elementary, Kernel, Product, Sum
from bayesgp.model.mean import Mean
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.priors import Prior, as_number, is_duration
from bayesgp.model.specification import Specification


def describe(model: Model) -> dict[str, Any]:
    """Return everything that `rebuild` needs."""
    return {
        "schema": asdict(model.schema),
        "kernel": _encode(model.kernel),
        "noise": _encode(model.noise),
        "family": _encode(model.family),
        "scale": asdict(model.scale),
        "mean": {
            "centre": model.mean.centre,
            "width": model.mean.width,
            "places": model.mean.places,
            "mixing": model.mean.mixing,
        },
        "step_offsets": model.step_offsets,
        "written": _encode(model.written),
        "asked": _encode(model.asked),
    }


def rebuild(description: dict[str, Any]) -> Model:
    """Return the model that `describe` described."""
    layout, mean = description["schema"], description["mean"]
    response, *columns = (
        Column(**column | {"levels": tuple(column["levels"])})
        for column in (layout["response"], *layout["columns"])
    )
    schema = Schema(tuple(columns), response, layout["named"], layout["width"])
    trend = tuple(columns[place] for place in mean["places"])
    mixing = tuple(map(tuple, mean.get("mixing", ())))
    kernel, noise = _decode(description["kernel"]), _decode(description["noise"])
    family = _decode(description.get("family")) or Normal()
    # Older files hold only the resolved model, which is also one that a user could have written.
    stated_mean = tuple(c.name for c in trend) or ("constant" if mean["width"] else "zero")
    written = _decode(description.get("written")) or Specification(
        kernel, stated_mean, noise, family
    )
    return Model(
        schema,
        kernel,
        noise,
        Mean(mean["centre"], mean["width"], trend, tuple(mean["places"]), mixing),
        description["step_offsets"],
        family,
        LinkScale(**description.get("scale", {"centre": response.mean, "sd": response.sd})),
        written,
        _decode(description.get("asked")) or written,
    )


def _encode(value: Any) -> Any:
    if isinstance(value, Prior):
        return {"type": "Prior", "distribution": value.distribution, **dict(value.keywords)}
    if is_duration(value) or isinstance(value, np.number | Fraction):
        return as_number(value, "A setting")
    if isinstance(value, Kernel | Noise | Family | Specification):
        members = {field.name: _encode(getattr(value, field.name)) for field in fields(value)}  # type: ignore[arg-type]
        return {"type": type(value).__name__, **members}
    return list(map(_encode, value)) if isinstance(value, tuple) else value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if not isinstance(value, dict):
        return value
    classes = {
        "Prior": Prior,
        "Noise": Noise,
        "Specification": Specification,
        "Sum": Sum,
        "Product": Product,
        **Elementary.registry,
        **Family.registry,
    }
    if value["type"] not in classes:
        raise InputError(
            f"The fit uses the class {value['type']!r}. Import the module that defines it first."
        )
    return classes[value["type"]](**{key: _decode(v) for key, v in value.items() if key != "type"})
