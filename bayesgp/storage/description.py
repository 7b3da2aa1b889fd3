"""A resolved model as plain JSON values, and back."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from bayesgp.data.columns import Column
from bayesgp.data.table import Schema
from bayesgp.errors import InputError
from bayesgp.model.families import Family, LinkScale, Normal
from bayesgp.model.function import Function
from bayesgp.model.kernels import Elementary, Kernel, Product, Sum
from bayesgp.model.mean import Linear, Mean
from bayesgp.model.mean_terms import Slope
from bayesgp.model.model import Model
from bayesgp.model.noise import Noise
from bayesgp.model.priors import Prior, as_number, is_duration
from bayesgp.model.signal import Signal
from bayesgp.model.specification import Specification
from bayesgp.storage.signature import Codes, require_same, signature, supplied


def describe(model: Model) -> dict[str, Any]:
    """Return everything that `rebuild` needs."""
    return {
        "schema": {key: value for key, value in asdict(model.schema).items() if key != "closed"},
        "kernel": _encode(model.kernel),
        "noise": _encode(model.noise),
        "family": _encode(model.family),
        "scale": asdict(model.scale),
        "mean": _describe_mean(model.mean),
        "step_offsets": model.step_offsets,
        "written": _encode(model.written),
        "asked": _encode(model.asked),
    }


def _describe_mean(mean: Mean) -> dict[str, Any]:
    description = {
        "centre": mean.centre,
        "width": mean.width,
        "places": [term.place for term in mean.terms],
        "mixing": mean.mixing,
        "slopes": [(term.expected, term.is_fixed) for term in mean.terms],
    }
    if signal := mean.signal:
        description["signal"] = {
            "functions": _encode(signal.functions),
            "places": signal.places,
            "typical": signal.typical,
            "sds": signal.sds,
            "probes": signal.probes,
            "signature": signature(signal),
        }
    return description


def _rebuild_mean(description: dict[str, Any], schema: Schema, codes: Codes) -> Mean:
    places, saved = description["places"], description.get("signal", {"functions": []})
    slopes = zip(places, description.get("slopes", [()] * len(places)), strict=True)
    terms = tuple(Linear(schema.columns[place], place, *slope) for place, slope in slopes)
    callables, signal = supplied(codes, [each["name"] for each in saved["functions"]]), None
    if callables:
        signal = Signal(
            tuple(map(_function, saved["functions"], callables)),
            tuple(schema.columns[place] for place in saved["places"]),
            **{key: _decode(saved[key]) for key in ("places", "typical", "sds", "probes")},
        )
        require_same(signal, saved["signature"])
    mixing = _decode(description.get("mixing", []))
    return Mean(description["centre"], description["width"], terms, mixing, signal)


def _function(saved: dict[str, Any], code: Callable[..., Any]) -> Function:
    try:
        return Function(code, **{name: _decode(setting) for name, setting in saved["parameters"]})
    except InputError as error:
        raise InputError(
            f"That is not the function {saved['name']} that was fitted. {error}"
        ) from error


def _specification(saved: dict[str, Any], mean: Mean) -> Specification:
    """Decode a model as it was written. Its functions are the `mean`'s, in the same order."""
    functions = iter(mean.signal.functions if mean.signal else ())

    def term(value: Any) -> Any:
        is_function = isinstance(value, dict) and value["type"] == "Function"
        return next(functions) if is_function else _decode(value)

    terms = saved["mean"]
    written = tuple(map(term, terms)) if isinstance(terms, list) else term(terms)
    others: Specification = _decode(saved | {"mean": "zero"})
    return replace(others, mean=written)


def rebuild(description: dict[str, Any], function: Codes = None) -> Model:
    """Return the model that `describe` described, with the code of any mean `function`."""
    layout = description["schema"]
    response, *columns = (
        Column(**column | {"levels": tuple(column["levels"])})
        for column in (layout["response"], *layout["columns"])
    )
    schema = Schema(tuple(columns), response, layout["named"], layout["width"])
    mean = _rebuild_mean(description["mean"], schema, function)
    kernel, noise = _decode(description["kernel"]), _decode(description["noise"])
    family = _decode(description.get("family")) or Normal()
    if "written" in description:
        written, asked = (_specification(description[key], mean) for key in ("written", "asked"))
    else:  # Older files hold only the resolved model, which a user could also have written.
        stated = tuple(c.name for c in mean.columns) or ("constant" if mean.width else "zero")
        written = asked = Specification(kernel, stated, noise, family)
    return Model(
        schema,
        kernel,
        noise,
        mean,
        description["step_offsets"],
        family,
        LinkScale(**description.get("scale", {"centre": response.mean, "sd": response.sd})),
        written,
        asked,
    )


def _encode(value: Any) -> Any:
    if isinstance(value, Prior):
        return {"type": "Prior", "distribution": value.distribution, **dict(value.keywords)}
    if is_duration(value) or isinstance(value, np.number | Fraction):
        return as_number(value, "A setting")
    if isinstance(value, Function):
        return {"type": "Function", "name": value.name, "parameters": _encode(value.parameters)}
    if isinstance(value, Kernel | Noise | Family | Slope | Specification):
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
        "Slope": Slope,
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
