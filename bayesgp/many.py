"""One fit for each group of a table."""

import hashlib
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgp import __version__
from bayesgp.card import Card
from bayesgp.choosing.choose import checked, settle
from bayesgp.data.frames import as_frame, select
from bayesgp.data.grids import around
from bayesgp.data.labels import spelled_alike
from bayesgp.data.table import Data
from bayesgp.errors import ConvergenceWarning, DataWarning, InputError, require_count, warn
from bayesgp.fitted import Fit, posterior_of
from bayesgp.fitting.infer import infer, prepare, whole_seed
from bayesgp.gp import GP
from bayesgp.inference.sample import Options
from bayesgp.model.kernels.base import column_names
from bayesgp.model.mean_terms import functions_of
from bayesgp.model.model import Model
from bayesgp.model.response import with_both_labels
from bayesgp.posterior.draws import Posterior
from bayesgp.runtime.jobs import run_jobs
from bayesgp.storage.atomic import staged
from bayesgp.storage.description import describe
from bayesgp.storage.folder import Slot, digest


class Fits(Mapping[Hashable, Fit]):
    """A mapping from each group to its `Fit`.

    Attributes
    ----------
    failures
        The error of each group that could not be fitted or saved, or whose job was cancelled.
    skipped
        The groups whose saved fit was up to date.
    """

    def __init__(self) -> None:
        self._fits: dict[Hashable, Fit | Slot] = {}
        self.failures: dict[Hashable, BaseException] = {}
        self.skipped: list[Hashable] = []

    @property
    def paths(self) -> dict[Hashable, Path]:
        """With `out`, the file of each fit. Such fits are read from there when asked for."""
        return {group: fit.path for group, fit in self._fits.items() if isinstance(fit, Slot)}

    def __getitem__(self, group: Hashable) -> Fit:
        fit = self._fits[group]
        return Fit(fit.read()) if isinstance(fit, Slot) else fit

    def __contains__(self, group: object) -> bool:
        return group in self._fits

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        return self._card().text()

    def _repr_html_(self) -> str:
        return self._card().html()

    def _card(self) -> Card:
        from bayesgp.display import of_fits

        held = {
            group: fit.path if isinstance(fit, Slot) else posterior_of(fit)
            for group, fit in self._fits.items()
        }
        return of_fits(held, self.failures)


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
        The model, by default `GP()`, which is chosen for each group. Default priors are scaled to
        each group.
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
    asked = (gp or GP()).specification
    groups, fits = _split(frame, y, column_names(by, "by")), Fits()
    jobs: dict[Hashable, _Job] = {}
    remarked: list[Hashable] = []
    for group, rows in groups.items():
        try:
            with warnings.catch_warnings(
                record=True, action="always", category=DataWarning
            ) as said:
                model, data, notes = checked(asked, rows, y)
            remarked += [group] if said and notes else []
            # Columns that the model does not use stay on this machine.
            data = data if asked.kernel is None else replace(data, table=None)
            own_seed = int(digest(root, str(group))[:8], 16)
            jobs[group] = _Job(
                model, data, notes, solver, settings, own_seed, seed is not None, rows[y]
            )
        except InputError as error:
            fits.failures[group] = error

    if out is not None:
        with staged(Path(out).expanduser()):
            pass  # A folder that cannot be written to is better found now than after the fits.
    slots = {
        group: Slot.of(Path(out), group, job.fingerprint(), functions_of(job.model.written.mean))
        for group, job in jobs.items()
        if out is not None
    }
    fits.skipped = [group for group, slot in slots.items() if slot.is_filled()]
    done: dict[Hashable, Fit | Slot] = {group: slots[group] for group in fits.skipped}
    pending, unconverged = {group: job.run for group, job in jobs.items() if group not in done}, []
    for group, future in run_jobs(pending, executor, cores, progress):
        if failure := future.exception():
            fits.failures[group] = failure
            continue
        posterior = future.result()
        if slots:
            try:  # Saving happens here, because workers on other machines need not see the folder.
                done[group] = slots[group].fill(posterior)
            except InputError as error:
                fits.failures[group] = error
                continue
        else:
            done[group] = Fit(replace(posterior, data=replace(posterior.data, table=groups[group])))
        if posterior.record.shortfalls:
            unconverged.append(group)
    fits._fits = {group: done[group] for group in groups if group in done}

    _warn_about(
        remarked,
        "had rows or columns left out, or need another family; see their .notes",
        DataWarning,
    )
    _warn_about(list(fits.failures), "could not be fitted; see .failures", DataWarning)
    _warn_about(unconverged, "did not converge", ConvergenceWarning)
    return fits


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to fit one group. If the model is to be chosen, that is its job."""

    model: Model
    data: Data
    notes: list[str]
    solver: str
    options: Options
    seed: int
    seed_was_given: bool
    response: pd.Series

    def run(self) -> Posterior:
        model, data, notes = self.model, self.data, self.notes
        if model.asked.kernel is None:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                model, data, notes = settle(model.asked, data.table, self.response, self.solver)
        likelihood = prepare(model, data, self.options.solver(self.solver, model), 1)
        data = replace(data, table=None)
        # A copy has no prepared solver, thousands of which would fill the memory.
        return replace(infer(likelihood, data, self.options, self.seed, notes))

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
        return digest(describe(self.model), *arrays, *settings)


def _split(frame: Any, y: str, by: tuple[str, ...]) -> dict[Hashable, pd.DataFrame]:
    if not isinstance(y, str) or y in by:
        raise InputError("y must be the name of a column of the table, other than `by`.")
    table, _ = as_frame(around(frame, y))
    select(table, y)
    keys = [spelled_alike(select(table, name)) for name in by]
    if unlabelled := int(pd.concat(keys, axis=1).isna().any(axis=1).sum()):
        warn(f"Left out {unlabelled} rows whose group is missing.", DataWarning)
    table = table.assign(**{y: with_both_labels(table[y])})
    grouped = table.drop(columns=list(by)).groupby(keys, sort=False, observed=True)
    return {group if len(by) > 1 else group[0]: rows for group, rows in grouped}


def _warn_about(groups: list[Hashable], what: str, category: type[Warning]) -> None:
    if groups:
        listed = ", ".join(map(str, groups[:5])) + ", …" * (len(groups) > 5)
        warn(f"{len(groups)} of the groups {what} ({listed}).", category)
