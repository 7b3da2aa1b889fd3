"""The `bayesgp` command: its arguments and its exit status. The work is in `commands`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bayesgp import __version__
from bayesgp.cli import family
from bayesgp.errors import InputError

BAD_INPUT, NOT_CONVERGED, INTERRUPTED, CLOSED_PIPE = 2, 3, 130, 141
_MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayesgp",
        description="Fully Bayesian Gaussian-process regression.",
        epilog="Exit status: 0 on success, 2 for bad input, 3 if the fit did not converge.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    reading = argparse.ArgumentParser(add_help=False)
    group = reading.add_argument_group("reading the table")
    group.add_argument(
        "--names", metavar="COLUMN", help="every column's name, for a file with no header", **_MANY
    )
    group.add_argument(
        "--na-values",
        metavar="V",
        help="more spellings of a missing value; keep:V says that a code-like V is real",
        **_MANY,
    )
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','"
    )
    group.add_argument("--date-order", choices=["dmy", "mdy"], help="how to read 03/04/2020")
    group.add_argument(
        "--dates", metavar="COLUMN", help="columns in which 20200314 or 43904 is a date", **_MANY
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="a workbook's sheet; by default the first with the columns"
    )
    group.add_argument(
        "--encoding", default="utf-8-sig", metavar="NAME", help="of a text file; by default UTF-8"
    )

    demo = commands.add_parser("demo", help="fit and forecast the Mauna Loa CO2 record")
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")

    fit = commands.add_parser("fit", parents=[reading], help="fit a table, and write the results")
    fit.add_argument("data", type=Path, metavar="DATA", help="a CSV, text, Excel or Parquet file")
    fit.add_argument("--y", required=True, metavar="COLUMN", help="the response")
    _add_fitting(fit)
    fit.add_argument("--by", metavar="COLUMN", help="fit each group of rows separately")
    fit.add_argument("--scheduler", metavar="ADDRESS", help="with --by, a Dask scheduler to fit on")
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the results go")

    forecast = commands.add_parser("forecast", parents=[reading], help="forecast a series")
    forecast.add_argument(
        "data", type=Path, metavar="FIT.nc|DATA", help="a saved fit, or with --y a table to fit"
    )
    forecast.add_argument("--horizon", type=int, required=True, metavar="N", help="steps ahead")
    forecast.add_argument(
        "--at", type=Path, metavar="FILE", help="other inputs' future values: 1 row, or N"
    )
    forecast.add_argument("--along", metavar="COLUMN", help="the time; by default the only date")
    forecast.add_argument(
        "--backtest", action="store_true", help="give the scores of past forecasts instead"
    )
    forecast.add_argument("--out", type=Path, metavar="FILE.csv", help="default: standard output")
    forecast.add_argument("--y", metavar="COLUMN", help="the response, if a table is to be fitted")
    _add_fitting(forecast)
    forecast.set_defaults(by=None)

    predict = commands.add_parser("predict", parents=[reading], help="predict at new inputs")
    predict.add_argument("fit", type=Path, metavar="FIT.nc")
    predict.add_argument("data", type=Path, metavar="NEW_DATA")
    predict.add_argument("--out", type=Path, metavar="FILE.csv", help="default: standard output")

    report = commands.add_parser("report", help="write the HTML report of a saved fit")
    report.add_argument("fit", type=Path, metavar="FIT.nc")
    report.add_argument(
        "--out", type=Path, metavar="FILE.html", help="default: report.html beside the fit"
    )
    for command in (predict, report):
        command.add_argument(
            "--model",
            type=Path,
            metavar="FILE.py",
            help="the model file, if it has a mean function",
        )
    return parser


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what model is fitted, and how."""
    parser.add_argument(
        "--x", metavar="COLUMN", help="the inputs; by default all other columns", **_MANY
    )
    parser.add_argument(
        "--model", type=Path, metavar="FILE.py", help="a Python file that defines `gp`"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="makes the draws repeatable")
    parser.add_argument(
        "--draws", type=int, metavar="N", help="draws a chain; by default, until converged"
    )
    parser.add_argument(
        "--solver",
        choices=["auto", "dense", "statespace", "vecchia"],
        default="auto",
        help="dense and statespace are exact, and vecchia is approximate; default: auto",
    )
    family.add_options(parser)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As Python does for stderr.
    try:
        from bayesgp.cli import commands

        with warnings.catch_warnings():
            say_once = cache(_say)
            warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
            converged = getattr(commands, options.command)(options)
        print(end="", flush=True)
    except BrokenPipeError:
        # Python flushes once more on its way out, which would fail aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except (InputError, OSError) as error:
        _say(f"error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        _say("Interrupted.")
        return INTERRUPTED
    return 0 if converged else NOT_CONVERGED


def _say(message: str) -> None:
    with suppress(BrokenPipeError):  # A warning that nobody reads must not stop a fit.
        print(message, file=sys.stderr)
