"""One netCDF file that holds a whole fit, with a format version, a checksum and a seal."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import h5netcdf
import xarray as xr
from xarray.backends import H5NetCDFStore

from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.inference.fingerprint import Form
from bayesgp.inference.pseudo_data import Cavities
from bayesgp.posterior.approximation import Approximation
from bayesgp.posterior.draws import Posterior, Record
from bayesgp.posterior.inference_data import dataset, has_whole_latent, posterior_dataset
from bayesgp.posterior.reading import read_coefficients, read_latent, read_theta
from bayesgp.posterior.surroundings import Surroundings
from bayesgp.runtime.memory import require_memory
from bayesgp.storage import results
from bayesgp.storage.atomic import replacing
from bayesgp.storage.description import describe, rebuild
from bayesgp.storage.seal import is_safe_to_parse, seal
from bayesgp.storage.signature import Codes

FORMAT = "bayesgp fit"
VERSION = 4
_LAST_THINNED_VERSION, _THINNED_DRAWS = 2, 400
"""The releases that wrote these versions mixed so many evenly thinned draws."""
_GROUPS = (
    "posterior",
    "sample_stats",
    "training_data",
    "cavities",
    "latent",
    "surroundings",
    "results",
)
_CAVITIES = {
    "table": ("anchor", "term", "moment", "cell"),
    "centres": ("anchor", "parameter"),
    "whitening": ("anchor", "parameter", "direction"),
    "nodes": (),
    "sweeps": (),
}


def write(posterior: Posterior, path: Path, fingerprint: str = "") -> None:
    """Save `posterior`, replacing any file at `path` only once the new one is complete.

    `fingerprint` identifies the job that made it, so that a rerun can skip that job.
    """
    data = posterior.data
    training = {
        "X": (("observation", "column"), data.X),
        "y": ("observation", data.y),
        "row": ("observation", data.rows),
        "offered": data.offered,
    }
    tree = xr.DataTree.from_dict(
        {
            "posterior": posterior_dataset(posterior),
            "sample_stats": dataset(posterior.model, posterior.statistics),
            "training_data": xr.Dataset(training),
            **_family_groups(posterior),
            **({"results": group} if (group := results.as_group(posterior.memo)) else {}),
        }
    )
    tree.attrs = {
        "format": FORMAT,
        "format_version": VERSION,
        "fingerprint": fingerprint,
        "model": json.dumps(describe(posterior.model)),
        "record": json.dumps(asdict(posterior.record)),
    }
    require_memory(2 * tree.nbytes, "Saving the fit", "Free some, or fit with fewer draws.")
    tree.attrs["checksum"] = _checksum(tree)
    content = _as_bytes(tree)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines([content, seal(content)])


def _family_groups(posterior: Posterior) -> dict[str, xr.Dataset]:
    """Return the cavities, the user's variables, and any F that is not in the posterior group."""
    groups = {}
    if cavities := posterior.cavities:
        arrays = {name: (dims, getattr(cavities, name)) for name, dims in _CAVITIES.items()}
        groups["cavities"] = xr.Dataset(arrays)
    if posterior.surroundings:
        groups["surroundings"] = posterior.surroundings.as_group()
    elif posterior.latent is not None and not has_whole_latent(posterior):
        F = ("chain", "kept_draw", "site"), posterior.latent
        groups["latent"] = xr.Dataset({"F": F, "kept": ("kept_draw", posterior.kept)})
    return groups


def _as_bytes(tree: xr.DataTree) -> bytes:
    """Build the file in memory, because HDF5 crashes the process after a failed write."""
    buffer = io.BytesIO()
    # `to_netcdf` would ask any Dask cluster in use for a lock, which fails for a buffer.
    with h5netcdf.File(buffer, "w") as file:
        for node in tree.subtree:
            group = file if node.is_root else file.create_group(node.path)
            node.to_dataset(inherit=False).dump_to_store(H5NetCDFStore(group, mode="w"))
    return buffer.getvalue()


def read(path: Path, fingerprint: str | None = None, function: Codes = None) -> Posterior:
    """Load a saved fit, given any mean `function`, or say why not with an `InputError`."""
    with _opened(path) as tree:
        if fingerprint not in (None, tree.attrs["fingerprint"]):
            raise InputError(
                f"{path} has been replaced by another fit. Give each model its own `out`."
            )
        return _posterior(tree, function)


@contextmanager
def _opened(path: Path) -> Iterator[xr.DataTree]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path that fit.save() wrote to.")
    damaged = InputError(
        f"{path} is damaged or is not a bayesgp fit. Restore it from a copy, or fit again."
    )
    try:
        with path.open("rb") as file:
            is_safe = is_safe_to_parse(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Copy it elsewhere.") from error
    if not is_safe:
        raise damaged
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            _check_format(tree, path)
            require_memory(3 * path.stat().st_size, f"Loading {path}", "Free some first.")
            tree.load()
        if tree.attrs["checksum"] != _checksum(tree):
            raise damaged
        yield tree
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through almost any kind of exception.
        raise damaged from error


def read_fingerprint(path: Path) -> str | None:
    """Return the fingerprint of a saved fit, or None if there is no sound one at `path`."""
    try:
        with _opened(path) as tree:
            return str(tree.attrs["fingerprint"])
    except InputError:
        return None


def _check_format(tree: xr.DataTree, path: Path) -> None:
    if tree.attrs.get("format") != FORMAT:
        raise InputError(
            f"{path} is a netCDF file but not a bayesgp fit. For draws from pm.sample, "
            "read them with ArviZ and use gp.from_posterior."
        )
    if (version := tree.attrs["format_version"]) > VERSION:
        raise InputError(
            f"{path} was saved by a newer bayesgp (format version {version}; this one reads up "
            f"to {VERSION}). Upgrade bayesgp."
        )


def _posterior(tree: xr.DataTree, function: Codes) -> Posterior:
    model, draws, training = (
        rebuild(json.loads(tree.attrs["model"]), function),
        tree["posterior"],
        tree["training_data"].to_dataset(),
    )
    data = Data(
        training["X"].values, training["y"].values, training["row"].values, int(training["offered"])
    )
    theta = read_theta(model, draws)
    coefficients = read_coefficients(model, draws)
    latent, kept, cavities = read_latent(model, data, draws), None, None
    if "latent" in tree:
        latent, kept = (tree["latent"].to_dataset()[name].values for name in ("F", "kept"))
    surroundings = None
    if "surroundings" in tree:
        surroundings = Surroundings.from_group(tree["surroundings"].to_dataset())
        if surroundings.form is Form.LATENT:
            latent = read_latent(model, data, surroundings.variables, surroundings.name)
    if "cavities" in tree:
        stored = tree["cavities"].to_dataset()
        table, centres, whitening, nodes, sweeps = (stored[name].values for name in _CAVITIES)
        cavities = Cavities(table, centres, whitening, int(nodes), int(sweeps))
    statistics = {
        str(name): values.values for name, values in tree["sample_stats"].data_vars.items()
    }
    plain = json.loads(tree.attrs["record"])
    outcome = plain.pop("approximation", None)
    if tree.attrs["format_version"] <= _LAST_THINNED_VERSION:
        plain["mixed_draws"] = _THINNED_DRAWS
    record = Record(**plain, approximation=outcome and Approximation.from_plain(outcome))
    posterior = Posterior(
        model, data, theta, coefficients, latent, statistics, record, cavities, kept, surroundings
    )
    if "results" in tree:
        posterior.memo.update(results.from_group(tree["results"].to_dataset()))
    return posterior


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256((tree.attrs["model"] + tree.attrs["record"]).encode())
    if "results" in tree:
        digest.update(tree["results"].attrs["layout"].encode())
    for group in filter(tree.__contains__, _GROUPS):
        for name, variable in sorted(tree[group].data_vars.items()):
            digest.update(str(name).encode() + variable.values.astype("<f8").tobytes())
    return digest.hexdigest()
