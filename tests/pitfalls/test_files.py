"""Failed writes and damaged files. A crash or a hang is the fault, so children do the work."""

import sys
from pathlib import Path

import h5py
import pytest
import xarray as xr

import bayesgp as bg
from tests.pitfalls.child import run

FIXTURES = Path(__file__).parents[1] / "edges" / "fixtures"

WRITE_PAST_A_LIMIT = """
import resource, matplotlib.pyplot, bayesgp as bg
from bayesgp.cli.main import main

fit = bg.load("fit.nc")
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for write, path in [(fit.save, "fit.nc"), (fit.save, "a/b/fit.nc"), (fit.report, "c/report.html")]:
    try:
        write(path)
    except bg.InputError as error:
        print(error)
for command in [
    "predict fit.nc data.csv --out predictions.csv",
    "fit data.csv --y y --x x --model model.py --out .",
]:
    assert main(command.split()) == 2
"""

LOAD_EACH = """
import pathlib, bayesgp as bg

for path in pathlib.Path().glob("spoilt*"):
    try:
        print(bg.load(path).posterior.identical(bg.load("whole.nc").posterior))
    except bg.InputError:
        print("refused")
"""


def zeroed(content, start, length=512):
    return (content[:start] + bytes(length) + content[start + length :])[: len(content)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_failed_write_is_an_error_that_changes_nothing(wave, tmp_path):
    model = "bg.GP(bg.RBF('x', lengthscale=2, amplitude=1), noise=bg.Noise(sd=0.2))"
    eval(model).fit(wave, "y", seed=1).save(tmp_path / "fit.nc")
    wave.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "model.py").write_text(f"import bayesgp as bg\ngp = {model}")
    (tmp_path / "predictions.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    said = run(WRITE_PAST_A_LIMIT, tmp_path)
    assert said.count("File too large. Choose another path") == 5
    assert ".bayesgp-" not in said
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()} == before


def test_damage_anywhere_is_refused_before_hdf5_sees_it(wave_fit, tmp_path, monkeypatch):
    path, parsed = tmp_path / "fit.nc", []
    wave_fit.save(path)
    whole = path.read_bytes()
    spoilt = [whole[:20], whole[:-1], whole + b"\n", zeroed(whole, len(whole) - 70, 1)]
    for start in range(0, len(whole), 512):
        spoilt += [zeroed(whole, start), zeroed(whole, start, len(whole)), whole[:start]]
    monkeypatch.setattr(xr, "open_datatree", lambda *arguments, **_: parsed.append(arguments))
    for content in set(spoilt) - {whole}:
        path.write_bytes(content)
        with pytest.raises(bg.InputError, match="damaged"):
            bg.load(path)
    assert parsed == []


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_file_from_before_seals_does_not_hang(version, tmp_path):
    whole = (FIXTURES / f"version_{version}.nc").read_bytes()
    (tmp_path / "whole.nc").write_bytes(whole)
    starts = range(0, 8192, 512)
    for start in starts:
        (tmp_path / f"spoilt{start}.nc").write_bytes(zeroed(whole, start))
    outcomes = run(LOAD_EACH, tmp_path).split()
    assert outcomes.count("refused") + outcomes.count("True") == len(starts)


def test_other_programs_can_read_and_annotate_a_sealed_file(wave_fit, tmp_path):
    path = tmp_path / "no extension"
    wave_fit.save(path)
    with xr.open_dataset(path, group="posterior") as posterior:
        assert posterior.lengthscale.equals(wave_fit.posterior.lengthscale)
    with h5py.File(path, "r+") as file:
        file.attrs["project"] = "waves"
    assert bg.load(path).posterior.identical(wave_fit.posterior)
