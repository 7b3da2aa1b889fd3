"""Data that ships with the package."""

from importlib.resources import files

import pandas as pd


def mauna_loa() -> pd.DataFrame:
    """Return monthly CO2 at Mauna Loa from March 1958 to December 2001: `date`, and `co2` in ppm.

    Each of the 521 values is the mean of a month's weekly averages, from Keeling and Whorf (2004),
    Scripps Institution of Oceanography. The record is in the public domain.
    """
    with (files("bayesgp.data") / "co2.csv").open() as file:
        return pd.read_csv(file, comment="#", parse_dates=["date"])
