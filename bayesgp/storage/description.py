"""A resolved model as plain JSON values, and back."""

from dataclasses import asdict, fields
from typing import Any

from bayesgp.data.columns import Column
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model.families import Family, LinkScale, Normal
from bayesgp.model.kernels import Elementary, Kernel, Product, Sum
from bayesgp.model.mean import Mean
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.priors import Prior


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
    return Model(
        schema,
        _decode(description["kernel"]),
        _decode(description["noise"]),
        Mean(mean["centre"], mean["width"], trend, tuple(mean["places"]), mixing),
        description["step_offsets"],
        _decode(description.get("family")) or Normal(),
        LinkScale(**description.get("scale", {"centre": response.mean, "sd": response.sd})),
    )


def _encode(value: Any) -> Any:
    if isinstance(value, Prior):
        return {"type": "Prior", "distribution": value.distribution, **dict(value.keywords)}
    if isinstance(value, Kernel | Noise | Family):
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
