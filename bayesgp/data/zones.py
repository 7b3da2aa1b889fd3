"""Time zones: what the training dates say about theirs, and so which instant a later date is."""

import re
from datetime import timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from bayesgp.arrays import Array, Mask
from bayesgp.data.cells import refuse

type Accepts = Literal["any", "unzoned", "zoned"]
"""Which times can be placed among a column's training times."""

EPOCH = np.datetime64("1970-01-01")
DAY = np.timedelta64(1, "D")


def zone_of(dates: pd.Series) -> tuple[str, Accepts]:
    """Return the zone of training dates, and which later times they leave in no doubt."""
    zoned = _has_zone(dates)
    if not zoned.any():
        return "", "unzoned"
    refuse(dates, ~zoned, "has no time zone, but other rows do", "Give every time one, or none.")
    # Some zones cannot be hashed.
    zones = {id(d.tzinfo): d.tzinfo for d in (dates if dates.dtype == object else dates.iloc[:1])}
    names = set(map(_name, zones.values()))
    return ("UTC", "zoned") if len(names) > 1 or "" in names else (names.pop(), "any")


def _name(zone: tzinfo) -> str:
    """Name a zone so that it can be found again on another machine, or return nothing."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    # dateutil knows a zone only by the file that it came from.
    name = re.sub(r"^tzfile\('(?:.*zoneinfo[^/]*/)?(.*)'\)$", r"\1", str(zone))
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ""


def as_days(dates: pd.Series, zone: str, accepts: Accepts) -> Array:
    """Count days since 1970 in UTC. A time without a zone is read in `zone`, if there is one."""
    zoned = _has_zone(dates)
    if accepts == "unzoned":
        remedy = "Write it as the training dates' clock would show it, or fit with their zone."
        refuse(dates, zoned, "has a time zone, but the training dates had none", remedy)
    if accepts == "zoned":
        fault = "has no time zone, and the training dates had no single one to read it in"
        refuse(dates, ~zoned, fault, "Give its offset.")
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None)
    if zone and not zoned.all():
        local = moments.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        doubtful = ~zoned & local.isna().to_numpy()
        refuse(dates, doubtful, f"is not one moment in {zone}", "Give its offset.")
        moments = moments.where(zoned, local.dt.tz_convert(None))
    return np.asarray((moments.to_numpy() - EPOCH) / DAY)


def _has_zone(dates: pd.Series) -> Mask:
    if dates.dtype == object:
        return np.array([date.tzinfo is not None for date in dates], bool)
    return np.full(len(dates), dates.dt.tz is not None)
