"""Numba's cache, shared between processes or missing."""

import os
import subprocess
import sys

import pytest

FIT = """
import numpy as np, bayesgp as bg
x = np.linspace(0, 9, 30)
for kind, solver in {}:
    gp = bg.GP(kind(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.1))
    a, b = (gp.fit(x, np.sin(x), solver=s)._draws.log_likelihood for s in (solver, "dense"))
    assert abs(a - b) < 1e-8
"""


def run(fits, **environment):
    command = [sys.executable, "-c", FIT.format(fits)]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)


@pytest.mark.slow
def test_each_variant_has_its_own_index(tmp_path):
    """Two processes can then never number different code alike."""
    run('[(bg.Matern32, "statespace"), (bg.Matern52, "statespace")]', NUMBA_CACHE_DIR=str(tmp_path))
    indices, compiled = (list(tmp_path.rglob(f"*forward*.{end}")) for end in ("nbi", "nbc"))
    assert len(indices) == len(compiled) >= 2


@pytest.mark.slow
def test_without_a_writable_cache_the_solvers_run_uncached(tmp_path):
    (tmp_path / "file").touch()
    run(
        '[(bg.Matern32, "statespace"), (bg.RBF, "vecchia")]',
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
