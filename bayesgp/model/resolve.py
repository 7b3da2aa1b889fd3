"""Settle a model against its training data: names, default priors and centring.

This happens once. Refits, calibration and saved fits reuse the result.
"""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array
from bayesgp.data.columns import Column
from bayesgp.data.table import Data, Schema
from bayesgp.errors import InputError
from bayesgp.model import defaults
from bayesgp.model.families import Family, Given, LinkScale
from bayesgp.model.inputs import Selection, select_inputs
from bayesgp.model.kernels import Elementary, Group, Trend
from bayesgp.model.kernels.coregion import output_columns
from bayesgp.model.layout import component_name
from bayesgp.model.mean import MEAN, Mean
from bayesgp.model.mean_setup import rough_fit, with_terms
from bayesgp.model.mean_terms import MeanSetting, functions_of, has_intercept, slopes_of
from bayesgp.model.model import Model
from bayesgp.model.noise import MOST_NOISE_LEVELS, Noise, step_basis
from bayesgp.model.offset_sizes import Unexplained
from bayesgp.model.pace import Pace
from bayesgp.model.parameters import require_few_parameters
from bayesgp.model.priors import Prior, as_number, is_duration
from bayesgp.model.response import refuse_faults, warn_if_discrete
from bayesgp.model.signal_setup import checked_signal, columns_read, level_of
from bayesgp.model.specification import Specification

_NEGLIGIBLE = 1e-5
_OWN_OUTPUTS = "Each output of the Coregion has its own level and noise, unless those were given."


def resolve(
    asked: Specification,
    X: Any,
    y: Any,
    latent_scale: float | None = None,
    unexplained: Unexplained | None = None,
) -> tuple[Model, Data, list[str]]:
    """Return the resolved model, its training data, and notes on how the data were read.

    With f's `latent_scale`, y has no say in the default priors. With an offset from the user's own
    model, they go by what that leaves `unexplained`.
    """
    chosen = read(asked, X, y)
    notes = chosen.notes
    if asked.family is None and not chosen.family.is_discrete:
        notes = notes + warn_if_discrete(chosen.data.y, chosen.schema.response.name)
    written = replace(asked, kernel=asked.kernel or chosen.kernel)
    if not latent_scale and (own := _for_outputs(written, chosen)) != written:
        written, notes = own, [*notes, _OWN_OUTPUTS]
    model = resolve_selection(written, chosen, asked, latent_scale, unexplained)
    return model, chosen.data, notes


def _for_outputs(written: Specification, chosen: Selection) -> Specification:
    """Give different outputs each a level and a noise, unless the user has set those."""
    if not (outputs := output_columns(chosen.kernel)):
        return written
    noise = Noise(varies_with=outputs) if chosen.family.has_noise else None
    mean = outputs if written.mean == "constant" else written.mean
    return replace(written, mean=mean, noise=written.noise or noise)


def read(written: Specification, X: Any, y: Any) -> Selection:
    """Read the rows and columns that a model uses."""
    names = [*slopes_of(written.mean), *columns_read(functions_of(written.mean), X, y)]
    return select_inputs(written.kernel, names, written.noise, written.family, X, y)


def resolve_selection(
    written: Specification,
    chosen: Selection,
    asked: Specification,
    latent_scale: float | None = None,
    unexplained: Unexplained | None = None,
) -> Model:
    """Resolve a model against data that have been read. The kernel and family are `chosen`'s."""
    schema, data, noise = chosen.schema, chosen.data, written.noise
    check_observed_columns(noise, chosen.family, schema, data.X, data.labels)
    family, link = _with_data(chosen.family, schema, data)
    z = family.on_link(data.y, _given(family, schema, data))

    # Only a default prior needs the scale, so a constant response is fine if there is none.
    scale = partial(_response_scale, schema.response, family, link, centred=written.mean != "zero")
    if latent_scale:
        link, scale = LinkScale(0.0, latent_scale), partial(float, latent_scale)
    if unexplained:
        scale = partial(float, unexplained.reach)
    mean = _mean(written.mean, chosen, family, (unexplained or link).centre, scale)
    if not latent_scale and (mean.terms or mean.signal):
        rough = rough_fit(mean, data.X, z, link, family)
        mean, z = rough.mean, rough.residuals
        link, scale = replace(link, sd=rough.scale), partial(float, rough.scale)
    if unexplained:
        link, scale = replace(link, sd=unexplained.sd), partial(float, unexplained.sd)

    leaves = _named(list(chosen.kernel.leaves()), family, mean)
    pace = None
    if any(isinstance(leaf, Trend) for leaf in leaves):
        pace = Pace.of(chosen.kernel, schema, data.X, z, link.sd or scale())
        if latent_scale:
            pace = replace(pace, change=latent_scale / math.sqrt(pace.steps))
        if unexplained:
            pace = replace(pace, change=unexplained.change)
        leaves = [pace.completing(leaf) if isinstance(leaf, Trend) else leaf for leaf in leaves]

    for term in (term for term in chosen.kernel.expand() if not leaves[term.owner].amplitude):
        leaf = leaves[term.owner]
        if len(term.factors) == 1 and _repeats_fixed_effects(leaf, written.mean, schema):
            amplitude = defaults.amplitude(_NEGLIGIBLE * scale())
        else:
            amplitude = pace.amplitude(leaf) if pace else family.amplitude_prior(scale())
        leaves[term.owner] = replace(leaf, amplitude=amplitude)
    shaped = (_with_shape(leaf, schema, data.X, None if latent_scale else z) for leaf in leaves)
    kernel = chosen.kernel.with_leaves(shaped)

    noise = _with_level(noise or Noise(), scale, pace) if family.has_noise else None
    offsets = _step_offsets(noise, schema, data) if noise else []
    model = Model(schema, kernel, noise, mean, offsets, family, link, written, asked)
    require_few_parameters(len(model.free))
    return model


def _repeats_fixed_effects(leaf: Elementary, mean: MeanSetting, schema: Schema) -> bool:
    """Say whether a term could only blur fixed effects that are free to explain all that it can."""
    if not isinstance(leaf, Group) or not leaf.columns:
        return False
    name = leaf.columns[0]
    is_free = name in (slopes := slopes_of(mean)) and slopes[name] is None
    return is_free and schema.columns[schema.index(name)].kind == "label"


def _with_data(family: Family, schema: Schema, data: Data) -> tuple[Family, LinkScale]:
    """Check the responses, fill in the family's priors, and find the scale of f."""
    given = _given(family, schema, data)
    refuse_faults(family.faults(data.y, given), data.y, data.labels, schema.response.name)
    family = family.with_defaults(data.y)
    plain: dict[str, Any] = {
        name: _plain(getattr(family, name), name, dated=False) for name in family.parameters
    }
    return replace(family, **plain), family.link_scale(data.y, given)


def _given(family: Family, schema: Schema, data: Data) -> Given:
    return Given(column=data.X[:, schema.index(family.column)] if family.column else None)


def _mean(
    written: MeanSetting,
    chosen: Selection,
    family: Family,
    centre: float,
    scale: Callable[[], float],
) -> Mean:
    """Return the mean, with priors that let it explain a response of this `scale`."""
    functions, schema, data = functions_of(written), chosen.schema, chosen.data
    signal = checked_signal(functions, schema, data) if functions else None
    if not has_intercept(written):
        return Mean(signal=signal)
    level, reach = level_of(signal, data.X) if signal else (0.0, 0.0)
    width = family.mean_width(math.hypot(scale(), reach))
    return with_terms(Mean(centre - level, width, signal=signal), written, schema, data.X)


def _response_scale(response: Column, family: Family, link: LinkScale, *, centred: bool) -> float:
    if family.is_discrete:  # Even all zeros say something about f.
        return link.sd if centred else math.hypot(link.centre, link.sd)
    on_link = response if response.is_constant else replace(response, mean=link.centre, sd=link.sd)
    return defaults.response_scale(on_link, centred=centred)


def _with_level(noise: Noise, scale: Callable[[], float], pace: Pace | None) -> Noise:
    if noise.setting is None:
        beta = pace.noise_precision if pace else defaults.noise_precision(scale())
        noise = replace(noise, beta=beta)
    level: dict[str, Any] = {noise.quantity: _plain(noise.setting, "The noise", dated=False)}
    return replace(noise, **level)


def _named(leaves: list[Elementary], family: Family, mean: Mean) -> list[Elementary]:
    """Give distinct names to unnamed kernels, unless one alone can do without."""
    taken = [leaf.name for leaf in leaves if leaf.name]
    if MEAN in taken:
        raise InputError(f"{MEAN!r} is the mean's own component. Give the kernel another name.")
    if repeated := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"Two kernels are called {repeated!r}. Give each its own name.")
    unnamed = [place for place, leaf in enumerate(leaves) if not leaf.name]
    functions = mean.signal.functions if mean.signal else ()
    others = {*family.parameters, *(name for f in functions for name, _ in f.parameters)}
    result = list(leaves)
    for place in unnamed:
        base = component_name(leaves[place])
        choices = (f"{base}_{count}" if count > 1 else base for count in range(1, len(leaves) + 1))
        taken.append(next(name for name in choices if name not in taken))
        clashes = others.intersection(field.name for field in fields(leaves[place]))
        if len(unnamed) > 1 or taken[-1] != base or clashes:
            result[place] = replace(leaves[place], name=taken[-1])
    return result


def _with_shape(leaf: Elementary, schema: Schema, X: Array, z: Array | None) -> Elementary:
    """Check a kernel's columns, fill in its priors and count its durations in days."""
    kind = type(leaf).__name__
    columns = [schema.columns[schema.index(name)] for name in leaf.columns or ()]
    if leaf.one_column and len(columns) > 1:
        raise InputError(f"{kind} takes one column, but got {list(leaf.columns or ())}. Name one.")
    for column in columns:
        if column.kind == "label" and not leaf.takes_labels:
            raise InputError(
                f"Column {column.name!r} holds labels, but {kind} needs numbers or dates. Name the "
                f"kernel's columns, and add bg.Group({column.name!r}) for the labels."
            )
    if z is not None:
        leaf = leaf.with_data(columns, X[:, [schema.index(c.name) for c in columns]], z)
    leaf = leaf.with_defaults(columns)
    changes: dict[str, Any] = {}
    for role in ("amplitude", *leaf.shape, *leaf.companions()):
        dated = role in leaf.in_column_units and any(column.in_days for column in columns)
        plain = tuple(_plain(setting, f"{kind}'s {role}", dated) for setting in leaf.settings(role))
        changes[role] = plain if len(plain) > 1 else plain[0]
    return replace(leaf, **changes)


def _plain(setting: Any, what: str, dated: bool) -> Prior | float | None:
    if (setting.in_days if isinstance(setting, Prior) else is_duration(setting)) and not dated:
        raise InputError(f"{what} is a timedelta but is not measured along dates. Give a number.")
    if setting is None or isinstance(setting, Prior):
        return setting
    return as_number(setting, what)


def check_observed_columns(
    noise: Noise | None, family: Family, schema: Schema, X: Array, rows: pd.Index
) -> None:
    """Refuse unusable values in the family's column, and errors that are not sds."""
    if family.column:
        values = X[:, schema.index(family.column)]
        refuse_faults(family.column_faults(values), values, rows, family.column)
    if noise is None or noise.known_sd is None:
        return
    place = schema.index(noise.known_sd)
    if schema.columns[place].kind != "number":
        raise InputError(f"Column {noise.known_sd!r} must hold numbers: each row's error sd.")
    if X[:, place].min() < 0:
        raise InputError(
            f"Column {noise.known_sd!r}, row {rows[int(X[:, place].argmin())]}: an error sd "
            "cannot be negative. Correct it or drop the row."
        )


def _step_offsets(noise: Noise, schema: Schema, data: Data) -> list[float]:
    offsets: list[float] = []
    for place in map(schema.index, noise.varies_with or ()):
        column = defaults.varying(schema.columns[place], "changing noise")
        if len(column.levels) > MOST_NOISE_LEVELS:
            raise InputError(
                f"The noise can differ between at most {MOST_NOISE_LEVELS} labels, but "
                f"{column.name!r} has {len(column.levels)}. Merge some."
            )
        offsets += np.mean(step_basis(column, data.X[:, place]), axis=0).tolist()
    return offsets
