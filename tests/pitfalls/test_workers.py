"""Whatever becomes of a worker or a job, finished groups are kept, and no process is left over."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, Event

import bayesgp as bg
from tests.pitfalls.child import command

GP = bg.GP(bg.RBF(lengthscale=1, amplitude=1), noise=bg.Noise(sd=0.2))
FRAME = pd.DataFrame({"site": np.repeat(list("abc"), 9), "x": range(27), "y": np.sin(range(27))})

MANY_FITS = """
import numpy as np, pandas as pd, bayesgp as bg
from concurrent.futures import ProcessPoolExecutor

frame = pd.DataFrame(np.random.default_rng(0).random((2000, 2)), columns=["x", "y"])
bg.fit_many(frame.assign(g=frame.index // 20), "y", by="g", out="fits", {where})
"""


def fit_on(executor, **options):
    with pytest.warns(bg.DataWarning, match="see .failures"):
        return bg.fit_many(FRAME, "y", by="site", gp=GP, executor=executor, **options)


def eventually(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("where", ["cores=2", "executor=ProcessPoolExecutor(2)"])
def test_workers_end_with_a_terminated_parent(where, tmp_path):
    script = command(MANY_FITS.format(where=where))
    with subprocess.Popen(script, cwd=tmp_path, stderr=subprocess.DEVNULL) as parent:
        try:
            assert eventually(lambda: any(tmp_path.glob("fits/*.nc")), 120)
            workers = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.terminate()
        try:
            assert len(workers) >= 2
            assert eventually(lambda: not any(map(is_alive, workers)), 30)
        finally:
            for worker in filter(is_alive, workers):
                worker.kill()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cancelled_dask_task_fails_only_its_group(monkeypatch):
    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "silence_logs": 50}
    with Client(host="tcp://127.0.0.1", dashboard_address="127.0.0.1:0", **settings) as client:
        # The only thread is kept busy, so that no fit can finish before it is cancelled.
        gate, tasks, submit = Event(), [], client.submit
        busy = submit(gate.wait, priority=1)

        def cancelling_the_second(*arguments, **options):
            tasks.append(submit(*arguments, **options))
            if len(tasks) == 3:
                tasks[1].cancel()
                gate.set()
            return tasks[-1]

        monkeypatch.setattr(client, "submit", cancelling_the_second)
        fits = fit_on(client)
        busy.result()
    assert list(fits) == ["a", "c"]
    assert "cancelled" in str(fits.failures["b"])


def test_an_executor_that_is_shut_down_keeps_what_is_finished():
    class ShutDownEarly(ThreadPoolExecutor):
        submitted, begun, gate = 0, threading.Event(), threading.Event()

        def submit(self, job):
            future = super().submit(lambda: (self.begun.set(), self.gate.wait(), job())[-1])
            self.submitted += 1
            if self.submitted == 2:
                self.begun.wait()
                self.shutdown(wait=False, cancel_futures=True)
                self.gate.set()
            return future

    fits = fit_on(ShutDownEarly(1))
    assert list(fits) == ["a"]
    assert "cancelled" in str(fits.failures["b"])
    assert "shutdown" in str(fits.failures["c"])


def test_a_dead_worker_of_the_users_pool_keeps_what_is_finished():
    class DiesOnTheSecond(ProcessPoolExecutor):
        submitted = 0

        def submit(self, job):
            self.submitted += 1
            return super().submit(os._exit, 1) if self.submitted == 2 else super().submit(job)

    with DiesOnTheSecond(1, multiprocessing.get_context("spawn")) as pool:
        fits = fit_on(pool)
    assert list(fits) == ["a"]
    for group in "bc":
        assert isinstance(fits.failures[group], BrokenExecutor)
        assert "terminated abruptly" in str(fits.failures[group])


def test_a_group_that_cannot_be_saved_fails_alone(tmp_path):
    path = bg.fit_many(FRAME, "y", by="site", gp=GP, cores=1, out=tmp_path).paths["a"]
    path.unlink()
    path.mkdir()
    fits = fit_on(None, cores=1, out=tmp_path, seed=2)
    assert list(fits) == ["b", "c"]
    assert "Cannot write" in str(fits.failures["a"])
