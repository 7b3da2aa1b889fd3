import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesgp as bg
from bayesgp.cli.main import main
from bayesgp.runtime.jobs import run_jobs
from bayesgp.storage.folder import file_stem


def panel(labels, rows=20):
    rng, x = np.random.default_rng(0), np.linspace(0, 6, rows)
    parts = (
        pd.DataFrame({"site": label, "x": x, "y": i + np.sin(x) + rng.normal(0, 0.2, rows)})
        for i, label in enumerate(labels)
    )
    return pd.concat(parts, ignore_index=True)


def here(frame, **options):
    return bg.fit_many(frame, "y", **{"by": "site", "seed": 1, "cores": 1} | options)


def test_results_depend_on_neither_the_executor_nor_the_other_groups():
    frame = panel("abc")
    inline, processes = here(frame), here(frame, cores=2)
    with ThreadPoolExecutor(2) as pool:
        threads = here(frame[frame.site != "a"], executor=pool)
    assert list(inline) == list(processes) == ["a", "b", "c"]
    assert inline["c"].predict([np.pi]).mean == pytest.approx(2, abs=0.3)
    assert inline["c"].posterior.identical(processes["c"].posterior)
    assert inline["c"].posterior.identical(threads["c"].posterior)


def test_one_bad_group_does_not_stop_the_rest():
    frame = panel("abc")
    frame.loc[frame.site == "b", "y"] = 7
    with pytest.warns(bg.DataWarning, match=r"1 of the groups could not be fitted.*\(b\)"):
        fits = here(frame)
    assert list(fits) == ["a", "c"]
    assert "constant" in str(fits.failures["b"])


def test_a_rerun_skips_only_what_is_unchanged(tmp_path):
    frame = panel("abc")
    first = here(frame, out=tmp_path)
    assert first.skipped == []
    assert here(frame, out=tmp_path).skipped == ["a", "b", "c"]
    first.paths["a"].write_bytes(b"damaged")
    frame.loc[25, "y"] += 0.1
    assert here(frame, out=tmp_path).skipped == ["c"]
    assert here(frame, out=tmp_path, gp=bg.GP(bg.RBF())).skipped == []
    assert here(frame, out=tmp_path, gp=bg.GP(bg.RBF()), seed=2).skipped == []


def test_labels_are_never_trusted_as_file_names(tmp_path):
    labels = ["../up", "A", "a", "CON", "x" * 300, "温度"]
    gp = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))
    fits = here(panel(labels), gp=gp, out=tmp_path / "out")
    assert len({path.name.lower() for path in fits.paths.values()}) == 6
    assert {path.parent for path in tmp_path.rglob("*.nc")} == {tmp_path / "out"}
    assert [round(fits[label].predict([np.pi]).mean[0]) for label in labels] == list(range(6))
    assert file_stem(1) != file_stem("1")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker_loses_no_fit(tmp_path, wave):
    frame, out = panel(range(12)), tmp_path / "out"
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**settings, local_directory=tmp_path, silence_logs=50) as cluster,
        Client(cluster) as client,
    ):
        victim, saved_by_then = next(iter(client.run(os.getpid).values())), []

        def end_a_worker():
            deadline = time.monotonic() + 120
            while not list(out.glob("*.nc")) and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)
            saved_by_then.append(len(list(out.glob("*.nc"))))

        killer = threading.Thread(target=end_a_worker)
        killer.start()
        fits = here(frame, executor=client, out=out)
        killer.join()
        assert 0 < saved_by_then[0] < 12
        assert (len(fits), fits.failures) == (12, {})
        assert fits[11].posterior.identical(here(frame[frame.site == 11])[11].posterior)

        ranks = [
            bg.calibrate(bg.GP(), wave, "y", simulations=2, seed=1, cores=1, executor=e).ranks
            for e in (client, None)
        ]
        assert ranks[0].equals(ranks[1])
        panel("ab").to_csv(tmp_path / "data.csv", index=False)
        arguments = f"fit {tmp_path}/data.csv --y y --by site --out {tmp_path}/cli"
        assert main([*arguments.split(), "--scheduler", cluster.scheduler_address]) == 0


def test_a_process_that_dies_fails_only_its_own_job():
    jobs = {i: partial(os._exit, 1) if i == 2 else partial(abs, -i) for i in range(9)}
    finished = dict(run_jobs(jobs, None, 2, False))
    assert isinstance(finished.pop(2).exception(), BrokenExecutor)
    assert {key: future.result() for key, future in finished.items()} == {
        i: i for i in jobs if i != 2
    }


def test_a_fit_replaced_by_a_later_run_is_not_passed_off_as_the_earlier(tmp_path):
    first = here(panel("a"), out=tmp_path)
    here(panel("a"), out=tmp_path, gp=bg.GP(bg.RBF()))
    with pytest.raises(bg.InputError, match="replaced by another fit"):
        first["a"]
