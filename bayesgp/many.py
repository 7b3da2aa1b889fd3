"""One fit for each group of a table."""

import hashlib
import json
import re
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgp import __version__
from bayesgp.data.frames import as_frame, select
from bayesgp.data.table import Data
from bayesgp.errors import ConvergenceWarning, DataWarning, InputError, require_count, warn
from bayesgp.fitted import Fit
from bayesgp.gp import GP
from bayesgp.jobs import run_jobs
from bayesgp.model.kernels.base import column_names
from bayesgp.model.resolved import Model
from bayesgp.posterior.draws import Posterior
from bayesgp.posterior.infer import infer, prepare, whole_seed
from bayesgp.sampling.run import Options
from bayesgp.storage.description import describe
from bayesgp.storage.netcdf import read, read_fingerprint, write


@dataclass(frozen=True)
class _Saved:
    path: Path
    fingerprint: str


class Fits(Mapping[Hashable, Fit]):
    """A mapping from each group to its `Fit`.

    Attributes
    ----------
    failures
        The error of each group that could not be fitted.
    skipped
        The groups whose saved fit was up to date.
    """

    def __init__(self) -> None:
        self._fits: dict[Hashable, Fit | _Saved] = {}
        self.failures: dict[Hashable, BaseException] = {}
        self.skipped: list[Hashable] = []

    @property
    def paths(self) -> dict[Hashable, Path]:
        """With `out`, the file of each fit. Such fits are read from there when asked for."""
        return {group: fit.path for group, fit in self._fits.items() if isinstance(fit, _Saved)}

    def __getitem__(self, group: Hashable) -> Fit:
        fit = self._fits[group]
        return Fit(read(fit.path, fit.fingerprint)) if isinstance(fit, _Saved) else fit

    def __contains__(self, group: object) -> bool:
        return group in self._fits

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        return f"<Fits of {len(self):,} groups; {len(self.failures):,} failed>"


def fit_many(
    frame: Any,
    y: str,
    *,
    by: str | Sequence[str],
    gp: GP | None = None,
    executor: Any = None,
    out: str | PathLike[str] | None = None,
    seed: int | None = None,
    solver: str = "auto",
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Fits:
    """Fit the same model separately to each group of rows. One bad group does not stop the rest.

    Parameters
    ----------
    by
        The column, or columns, whose values are the groups. They are not inputs.
    gp
        The model, by default `GP()`. Its default priors are scaled to each group.
    executor
        Any `concurrent.futures.Executor`, or a Dask client. By default, `cores` local processes.
        Each fit uses one core and a seed made from `seed` and its group, so results do not
        depend on the executor or on the other groups.
    out
        A folder in which each fit is saved as it finishes. A rerun skips a group whose data,
        model and options are unchanged.
    **options
        `draws`, `chains`, `sampler` and `latent`, as for `GP.fit`.
    """
    settings, root = Options(progress=False, **options), whole_seed(seed)
    require_count(1 if cores is None else cores, "cores")
    if not isinstance(gp, GP | None):
        raise InputError(f"gp must be a bg.GP, such as bg.GP(kernel), not {gp!r}.")
    groups, fits = _split(frame, y, column_names(by, "by")), Fits()
    jobs: dict[Hashable, _Job] = {}
    for group, rows in groups.items():
        try:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                model, data, notes = (gp or GP()).resolve(rows, y)
            # Columns that the model does not use stay on this machine.
            own_seed, data = int(_digest(root, str(group))[:8], 16), replace(data, table=None)
            jobs[group] = _Job(model, data, notes, solver, settings, own_seed, seed is not None)
        except InputError as error:
            fits.failures[group] = error

    saved = (
        {}
        if out is None
        else {
            g: _Saved(Path(out, f"{file_stem(g)}.nc").expanduser().resolve(), job.fingerprint())
            for g, job in jobs.items()
        }
    )
    fits.skipped = [
        g for g, file in saved.items() if read_fingerprint(file.path) == file.fingerprint
    ]
    done: dict[Hashable, Fit | _Saved] = {group: saved[group] for group in fits.skipped}
    pending = {group: job.run for group, job in jobs.items() if group not in done}
    unconverged = []
    for group, future in run_jobs(pending, executor, cores, progress):
        if failure := future.exception():
            fits.failures[group] = failure
            continue
        posterior = future.result()
        unconverged += [group] if posterior.record.shortfalls else []
        if out is None:
            done[group] = Fit(replace(posterior, data=replace(posterior.data, table=groups[group])))
            continue
        file = saved[group]
        if posterior.record.shortfalls:  # A rerun will then try again.
            file = replace(file, fingerprint=f"{file.fingerprint}, not converged")
        write(
            posterior, file.path, file.fingerprint
        )  # Here, since workers need not see the folder.
        done[group] = file
    fits._fits = {group: done[group] for group in groups if group in done}

    incomplete = [group for group, job in jobs.items() if job.notes]
    _warn_about(incomplete, "had rows or columns left out; see their .notes", DataWarning)
    _warn_about(list(fits.failures), "could not be fitted; see .failures", DataWarning)
    _warn_about(unconverged, "did not converge", ConvergenceWarning)
    return fits


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to fit one group."""

    model: Model
    data: Data
    notes: list[str]
    solver: str
    options: Options
    seed: int
    seed_was_given: bool

    def run(self) -> Posterior:
        likelihood = prepare(self.model, self.data, self.solver, 1)
        # A copy has no prepared solver, thousands of which would fill the memory.
        return replace(infer(likelihood, self.data, self.options, self.seed, self.notes))

    def fingerprint(self) -> str:
        arrays = (
            hashlib.sha256(a.tobytes()).hexdigest()
            for a in (self.data.X, self.data.y, self.data.rows)
        )
        settings = (
            self.solver,
            self.options.changed(),
            self.seed_was_given and self.seed,
            __version__,
        )
        return _digest(describe(self.model), *arrays, *settings)


def _split(frame: Any, y: str, by: tuple[str, ...]) -> dict[Hashable, pd.DataFrame]:
    table, _ = as_frame(frame)
    if not isinstance(y, str) or y in by:
        raise InputError("y must be the name of a column of the table, other than `by`.")
    keys = [select(table, name) for name in (y, *by)][1:]
    if unlabelled := int(pd.concat(keys, axis=1).isna().any(axis=1).sum()):
        warn(f"Left out {unlabelled} rows whose group is missing.", DataWarning)
    grouped = table.drop(columns=list(by)).groupby(keys, sort=False, observed=True)
    return {group if len(by) > 1 else group[0]: rows for group, rows in grouped}


def file_stem(group: Hashable) -> str:
    """Return a name that is safe on any file system and differs for every group."""
    parts = group if isinstance(group, tuple) else (group,)
    readable = re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, parts)).lower()).strip("-")[:40]
    exact = [(isinstance(part, str), str(part)) for part in parts]
    return f"{readable or 'group'}-{_digest(exact)[:16]}"


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _warn_about(groups: list[Hashable], what: str, category: type[Warning]) -> None:
    if groups:
        listed = ", ".join(map(str, groups[:5])) + ", …" * (len(groups) > 5)
        warn(f"{len(groups)} of the groups {what} ({listed}).", category)
