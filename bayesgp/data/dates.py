"""Dates, however they are stored or spelled, each with the zone that it was given in."""

from datetime import datetime, timedelta, timezone

import pandas as pd
from pandas.api import types

from bayesgp.data.cells import refuse

# These patterns also run in Arrow, which has no look-arounds.
_MONTH = (
    r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*[yhletr]|[A-Z]*[YHLETR])?\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CLOCK = r"(?:(?:T|,? +)\d{1,2}:\d{2}.*)?"
_YEAR_FIRST = (
    rf"\d{{4}}(?:[-/]\d{{1,2}}|[-/.]\d{{1,2}}[-/.]\d{{1,2}}|[-/ ]{_MONTH}(?:[-/ ]\d{{1,2}})?"
    r"|\d{4}T\d{4}(?:\d{2})?(?:Z|[-+]\d{2,4})?)"
)
_YEAR_LAST = r"(\d{1,2})(?:[-/]|\. ?)(\d{1,2})(?:[-/]|\. ?)(\d{4}|\d{2})"
_NAMED = rf"(?:[A-Za-z]+,? )?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}(?:[-/ ]{_DAY})?),?[-/ ]?"
DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|\d{{1,2}}/\d{{4}}|{_NAMED}(?:\d{{4}}|\d{{2}})){_CLOCK}"
"""Whatever is meant as a date, even if it cannot be read as one."""

_PLAIN = r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d[\d:.]*)?)?"
_OFFSET = r"[-+](?:[01]?\d|2[0-3])(?::?[0-5]\d)?"
_ZONED = (
    r"^(.*(?:\d:\d\d(?::\d\d)?|\dT\d{2,6})(?:[.,]\d+)?(?: ?[AaPp][Mm])?) *"
    rf"((?i:utc|gmt|z)|(?i:utc|gmt)? ?{_OFFSET})$"
)
_REMEDY = "Write it like 2020-12-31"


def as_dates(series: pd.Series) -> pd.Series:
    """Return a column without blanks as datetimes, which are objects if their zones differ."""
    if isinstance(series.dtype, pd.PeriodDtype):
        return pd.Series(series.dt.to_timestamp())
    if types.is_datetime64_any_dtype(series):
        return series
    if types.is_numeric_dtype(series):
        refuse(series, series.notna(), "is not a date", "Convert it with pandas.to_datetime.")
    if series.dtype == object and all(isinstance(cell, datetime) for cell in series):
        return series
    # Years and 20200314 do not mark a column as dates, but can be nothing else in one.
    text = series.astype("str").str.strip()
    text = text.str.replace(r"^(\d{4})$", r"\1-01", regex=True)
    return parse_dates(text.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True))


def parse_dates(text: pd.Series, order: str | None = None) -> pd.Series:
    """Read text as `as_dates` does. `order`, "dmy" or "mdy", settles what the text leaves open."""
    remedy = f"{_REMEDY}, or mark it as missing (on the command line, with --na-values)."
    plain = text.str.fullmatch(_PLAIN)
    if plain.all():  # The usual spelling leaves nothing open, and is read far more quickly.
        dates = pd.to_datetime(text, format="ISO8601", errors="coerce")
        refuse(text, dates.isna(), "is not a date", remedy)
        return dates
    refuse(text, ~(plain | text.str.fullmatch(DATE)), "is not a date", remedy)
    no_year = text.str.fullmatch(rf"{_MONTH}[-/ ]?\d{{2}}")
    refuse(text, no_year, "may end in a day or a year", f"{_REMEDY}.")
    # Parsers disagree on the sign of UTC+2, so none of them is shown a zone.
    clock = text.str.replace(_ZONED, r"\1", regex=True)
    zones = text.str.replace(_ZONED, r"\2", regex=True).where(clock != text, "")

    ask = f"{_REMEDY}, or on the command line give --date-order dmy or --date-order mdy"
    short_year = rf"^(\d{{1,2}}[-/.] ?\d{{1,2}}[-/.] ?|{_NAMED})(\d{{2}})({_CLOCK})$"
    short = clock.str.fullmatch(short_year) & ~clock.str.fullmatch(rf"{_NAMED}\d{{4}}{_CLOCK}")
    if order is None:
        refuse(text, short, "has a two-digit year", f"{ask} to read it as 1950 to 2049.")
    elif short.any():
        clock = clock.str.replace(
            short_year, lambda m: f"{m[1]}{19 if m[2] >= '50' else 20}{m[2]}{m[3]}", regex=True
        ).where(short, clock)
    orders = [order] if order else ["dmy", "mdy"] if text.str.match(_YEAR_LAST).any() else ["dmy"]
    readings = [_parse(clock, order) for order in orders]
    dates = max(readings, key=lambda reading: reading.count())
    refuse(text, dates.isna(), "is not a date" + (f" in {order} order" if order else ""), remedy)
    if all(reading.notna().all() for reading in readings):
        refuse(text, readings[0] != readings[-1], "may have the day or the month first", f"{ask}.")
    return _in_zones(dates, zones)


def _parse(clock: pd.Series, order: str) -> pd.Series:
    """Read dates and times that have no zone. Any other is missing."""
    iso = clock.str.replace(
        f"^{_YEAR_LAST}", r"\3-\2-\1" if order == "dmy" else r"\3-\1-\2", regex=True
    )
    # What still follows the time is a zone that was not understood, such as EST.
    iso = iso.mask(iso.str.replace(r"(?i)[ap]m$", "", regex=True).str.contains(":.*[-+−A-Za-z]"))
    dates = pd.to_datetime(iso, format="ISO8601", errors="coerce")
    # The lenient parser reads month names and AM/PM, but would swap an impossible month and day.
    rest = dates.isna() & iso.notna() & ~iso.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)")
    if not rest.any():
        return dates
    lenient = pd.to_datetime(iso.where(rest), format="mixed", errors="coerce")
    return dates.dt.as_unit("us").mask(rest, lenient.dt.as_unit("us"))


def _in_zones(dates: pd.Series, spellings: pd.Series) -> pd.Series:
    zones = {spelling: _zone(spelling) for spelling in spellings.unique()}
    if len(set(zones.values())) == 1:
        return pd.Series(dates.dt.tz_localize(zones[spellings.iloc[0]]))
    moments = dates.to_numpy(object, copy=True)
    for spelling, zone in zones.items():
        rows = spellings.eq(spelling).to_numpy()
        moments[rows] = dates[rows].dt.tz_localize(zone).to_numpy(object)
    return pd.Series(moments, dates.index, object, dates.name)


def _zone(spelling: str) -> timezone | None:
    if not spelling:
        return None
    offset = spelling.upper().lstrip("UTCGMZ ").replace(":", "") or "+0"
    hours, minutes = (offset[1:], "0") if len(offset) <= 3 else (offset[1:-2], offset[-2:])
    size = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-size if offset[0] == "-" else size)
