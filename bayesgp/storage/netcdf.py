"""One netCDF file that holds a whole fit, with a format version and a checksum."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import xarray as xr

from bayesgp.data.table import Data
from bayesgp.errors import InputError
from bayesgp.posterior.draws import Posterior, Record, read_theta, read_variable
from bayesgp.posterior.inference_data import dataset, posterior_dataset
from bayesgp.storage.atomic import replacing
from bayesgp.storage.description import describe, rebuild

FORMAT = "bayesgp fit"
VERSION = 1


def write(posterior: Posterior, path: Path) -> None:
    """Save `posterior`, replacing any file at `path` only once the new one is complete."""
    data = posterior.data
    training = {
        "X": (("observation", "column"), data.X),
        "y": ("observation", data.y),
        "row": ("observation", data.rows),
    }
    tree = xr.DataTree.from_dict(
        {
            "posterior": posterior_dataset(posterior),
            "sample_stats": dataset(posterior.model, posterior.statistics),
            "training_data": xr.Dataset(training),
        }
    )
    tree.attrs = {
        "format": FORMAT,
        "format_version": VERSION,
        "model": json.dumps(describe(posterior.model)),
        "record": json.dumps(asdict(posterior.record)),
    }
    tree.attrs["checksum"] = _checksum(tree)
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def read(path: Path) -> Posterior:
    """Load a saved fit, or raise an `InputError` that says why it cannot be used."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path that fit.save() wrote to.")
    damaged = InputError(
        f"{path} is damaged or is not a bayesgp fit. Restore it from a copy, or fit again."
    )
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            _check_format(tree, path)
            tree.load()
        if tree.attrs["checksum"] != _checksum(tree):
            raise damaged
        return _posterior(tree)
    except InputError:
        raise
    except Exception as error:  # HDF5 reports damage through almost any kind of exception.
        raise damaged from error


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


def _posterior(tree: xr.DataTree) -> Posterior:
    model, draws, training = (
        rebuild(json.loads(tree.attrs["model"])),
        tree["posterior"],
        tree["training_data"],
    )
    data = Data(training["X"].values, training["y"].values, training["row"].values)
    theta = read_theta(model, draws)
    coefficients = np.dstack(
        [theta[..., :0], *(read_variable(draws, name, 1) for name in model.coefficients)]
    )
    latent = read_variable(draws, "F", len(data.y)) if "F" in draws else None
    statistics = {
        str(name): values.values for name, values in tree["sample_stats"].data_vars.items()
    }
    record = Record(**json.loads(tree.attrs["record"]))
    return Posterior(model, data, theta, coefficients, latent, statistics, record)


def _checksum(tree: xr.DataTree) -> str:
    digest = hashlib.sha256((tree.attrs["model"] + tree.attrs["record"]).encode())
    for group in ("posterior", "sample_stats", "training_data"):
        for name, variable in sorted(tree[group].data_vars.items()):
            digest.update(str(name).encode() + variable.values.astype("<f8").tobytes())
    return digest.hexdigest()
