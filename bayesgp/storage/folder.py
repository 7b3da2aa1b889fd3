"""A folder with one saved fit for each group."""

import hashlib
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from bayesgp.model.function import Function
from bayesgp.posterior.draws import Posterior
from bayesgp.storage import netcdf


@dataclass(frozen=True)
class Slot:
    """Where one group's fit is saved, and the fingerprint of the job that makes it."""

    path: Path
    fingerprint: str
    functions: tuple[Function, ...] = ()
    """The model's mean functions, which the file does not hold."""

    @classmethod
    def of(
        cls, folder: Path, group: Hashable, fingerprint: str, functions: tuple[Function, ...] = ()
    ) -> Self:
        """Return a group's slot in `folder`."""
        return cls(folder.expanduser().resolve() / f"{file_stem(group)}.nc", fingerprint, functions)

    def is_filled(self) -> bool:
        """Say whether the file is sound and came from this job."""
        return netcdf.read_fingerprint(self.path) == self.fingerprint

    def fill(self, posterior: Posterior) -> Self:
        """Save a fit. One that did not converge is marked, so that a rerun tries again."""
        mark = ", not converged" if posterior.record.shortfalls else ""
        netcdf.write(posterior, self.path, self.fingerprint + mark)
        return replace(self, fingerprint=self.fingerprint + mark)

    def read(self) -> Posterior:
        """Load the fit, unless another has replaced it."""
        return netcdf.read(self.path, self.fingerprint, self.functions)


def file_stem(group: Hashable) -> str:
    """Return a name that is safe on any file system and differs for every group."""
    parts = group if isinstance(group, tuple) else (group,)
    readable = re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, parts)).lower()).strip("-")[:40]
    exact = [(isinstance(part, str), str(part)) for part in parts]
    return f"{readable or 'group'}-{digest(exact)[:16]}"


def digest(*values: object) -> str:
    """Return a hash of JSON values."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
