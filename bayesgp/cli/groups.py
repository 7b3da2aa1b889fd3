"""`bayesgp fit --by`: one saved fit for each group, and tables that cover them all."""

import sys
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pandas as pd

from bayesgp.cli.tables import write_table
from bayesgp.errors import InputError
from bayesgp.fitted import posterior_of
from bayesgp.gp import GP
from bayesgp.many import fit_many
from bayesgp.storage.atomic import staged

GROUP_FILES = ("groups.csv", "summary.csv")
_MOST_SHOWN = 5


def fit_groups(gp: GP, table: pd.DataFrame, options: Namespace) -> bool:
    """Fit every group, write `groups.csv` and `summary.csv`, and say whether all converged."""
    with _cluster(options.scheduler) as client:
        fits = fit_many(
            table,
            options.y,
            by=options.by,
            gp=gp,
            executor=client,
            out=options.out / "fits",
            seed=options.seed,
            draws=options.draws,
            solver=options.solver,
        )
    rows, summaries, notes = list[tuple[Any, ...]](), {}, {}
    for group, path in fits.paths.items():
        fit = fits[group]
        summaries[group] = fit.summary()
        if remarks := [*fit.notes, *posterior_of(fit).record.shortfalls]:
            notes[group] = " ".join(f"{remark.rstrip('.')}." for remark in remarks)
        status = "converged" if fit.converged else "not converged"
        rows.append((group, status, fit.n_obs, f"fits/{path.name}", "", notes.get(group, "")))
    rows += [(group, "failed", None, "", str(error), "") for group, error in fits.failures.items()]
    groups = pd.DataFrame(rows, columns=["group", "status", "rows", "file", "error", "notes"])
    groups = groups.astype({"rows": "Int64"})
    with staged(options.out) as staging:
        write_table(groups, staging / "groups.csv")
        summary = (
            pd.concat(summaries, names=["group", "parameter"]).reset_index()
            if summaries
            else pd.DataFrame()
        )
        write_table(summary, staging / "summary.csv")
    print(f"{len(fits)} groups are fitted, of which {len(fits.skipped)} were up to date already.")
    print(f"Wrote groups.csv, summary.csv and fits/ in {options.out}")
    for group, note in list(notes.items())[:_MOST_SHOWN]:
        print(f"{group}: {note}")
    if len(notes) > _MOST_SHOWN:
        print(f"groups.csv has notes on {len(notes) - _MOST_SHOWN} more groups.")
    for group, error in list(fits.failures.items())[:_MOST_SHOWN]:
        print(f"{group}: {error}", file=sys.stderr)
    if fits.failures:
        raise InputError(
            f"{len(fits.failures)} groups could not be fitted. groups.csv has each cause."
        )
    return bool((groups["status"] == "converged").all())


def _cluster(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client

        client: AbstractContextManager[Any] = Client(address, timeout=10)
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install bayesgp with its [dask] extra."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    return client
