"""When two labels are the same group, and when they only look as if they might be."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Indices
from bayesgp.data.cells import first_of, in_numpy_types, is_missing, refuse
from bayesgp.data.kinds import TRUTHS
from bayesgp.errors import DataWarning, warn

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0*")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_CODE = re.compile(r"[-+]?0[0-9].*|[0-9]+[eE][0-9]+")
"""Text such as 007, or the well 1E3, which may be a name that only looks like a number."""
_OPEN_BAND = re.compile(r"([<>≤≥])=? *([0-9]+)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def label_text(series: pd.Series) -> pd.Series:
    """Spell labels so that 1, 1.0, "1" and "1.0" are the same group."""
    codes, labels = _distinct(series)
    return pd.Series(np.array(_spelled(labels), dtype=object)[codes])


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sort labels with numbers by their value: 2 comes before 10, and "plot 2" before "plot 10".

    Bands such as "<25", "25-29" and ">35" come in that order.
    """

    def key(label: str) -> tuple[Any, ...]:
        if _NUMBER.fullmatch(label):
            return 0, Decimal(label), label
        if band := _OPEN_BAND.match(label):
            return 1, ["", Decimal(band[2]), "" if band[1] in "<≤" else "~"], label
        pieces = re.split("([0-9]+)", label)
        return 1, [Decimal(p) if place % 2 else p for place, p in enumerate(pieces)], label

    return tuple(sorted(labels, key=key))


def spelled_alike(series: pd.Series) -> pd.Series:
    """Give every label of a group the spelling that comes first, and make blanks missing."""
    if series.dtype != object and not isinstance(series.dtype, pd.StringDtype):
        return series
    _, first, codes = np.unique(
        pd.factorize(label_text(series))[0], return_index=True, return_inverse=True
    )
    return series.iloc[first[codes]].set_axis(series.index).mask(is_missing(series))


def label_codes(series: pd.Series, levels: Sequence[str]) -> Array:
    """Code labels by their place in `levels`, and each new one by a place of its own after them.

    A label that is no level, but resembles one, is refused.
    """
    codes, labels = _distinct(series)
    places = {level: place for place, level in enumerate(levels)}
    # A saved fit may hold levels that are spelled as they were stored, such as "1.0".
    stored = [str(label).strip() for label in labels]
    text = [
        old if old in places else new for old, new in zip(stored, _spelled(labels), strict=True)
    ]
    if strangers := sorted(set(text) - set(places)):
        by_value, by_likeness = _grouped(levels, _value), _grouped(levels, _likeness)
        new: dict[Hashable, int] = {}
        for label in strangers:
            if len(same := by_value.get(_value(label), [])) == 1:
                places[label] = places[same[0]]
            elif similar := by_likeness.get(_likeness(label)):
                refuse(
                    series,
                    np.equal(text, label)[codes],
                    f"is not a training label, but resembles {similar[0]!r}",
                    "Spell it so if it is that group, or give a new group a name of its own.",
                )
            else:
                places[label] = new.setdefault(_value(label), len(levels) + len(new))
    return np.array([places[label] for label in text], float)[codes]


def warn_of_lookalikes(series: pd.Series) -> None:
    """Warn if two training labels may be spellings of one. Genotypes, say, are not."""
    text = label_text(series)
    for first, *others in _grouped(list(text.unique()), _likeness).values():
        if others:
            fault = first_of(series, text == others[0], f"and {first!r} are different groups")
            warn(f"{fault} Spell them alike if they are one.", DataWarning)
            return


def _distinct(series: pd.Series) -> tuple[Indices, pd.Index]:
    series = in_numpy_types(series)
    codes, labels = pd.factorize(series, use_na_sentinel=False)
    rounded = [
        isinstance(label, float | np.floating) and abs(np.spacing(label)) > 1
        for label in labels.to_numpy()
    ]
    fault = "is too long for floating point, which may have merged it with other labels"
    refuse(series, np.array(rounded, bool)[codes], fault, "Read the column as text or as Int64.")
    return codes, labels


def _spelled(labels: pd.Index) -> list[str]:
    # Iterating over an index would turn single precision's 0.1 into 0.10000000149.
    floats = labels.to_numpy().dtype.kind == "f"
    return list(map(_spelling, labels.to_numpy() if floats else labels))


def _spelling(label: Any) -> str:
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    elif isinstance(label, bytes):
        label = label.decode("utf-8", "backslashreplace")
    elif isinstance(label, timedelta):
        label = pd.Timedelta(label)
    # macOS may store an accent apart from its letter.
    text = unicodedata.normalize("NFC", str(label)).strip().removesuffix(" 00:00:00")
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _value(label: str) -> Hashable:
    """Return the number, the truth or the instant that a label spells, or else its text."""
    label = TRUTHS.get(label.lower(), label)
    if _NUMBER.fullmatch(label) and not _CODE.fullmatch(label):
        return Decimal(label)
    if _ISO_DATE.fullmatch(label):
        with suppress(ValueError):
            return pd.Timestamp(label)
    return unicodedata.normalize("NFC", label)


def _likeness(label: str) -> Hashable:
    """Return what a label has in common with slips in its case, spacing, accents or zeros."""
    if _NUMBER.fullmatch(label):  # A fraction may have been through single precision.
        whole = (number := Decimal(label)) == number.to_integral_value()
        return number if whole else f"{float(number):.7g}"
    if isinstance(value := _value(label), pd.Timestamp):
        return value.tz_localize(None)
    letters = unicodedata.normalize("NFKD", label).casefold().rstrip(".\0")
    # Only Latin accents are dropped, since in other scripts such marks make different words.
    letters = re.sub("(?<=[a-z])[\u0300-\u036f]+|[\u200b-\u200d\ufeff]", "", letters)
    letters = re.sub(r"(?<=[^\W\d_])[.'’](?=[\s\w])", "", letters)  # St. Louis, O’Neil.
    # A gap between digits, and a sign at either end, tell labels apart: 1-11 and 11-1, A and A-.
    words = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)|(?<=\w)[\s_-]+(?=[^\W\d_])", "", letters)
    return re.sub(r"(?<![0-9.])0+(?=[0-9])", "", " ".join(words.split()))


def _grouped(levels: Sequence[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for level in levels:
        groups.setdefault(key(level), []).append(level)
    return groups
