"""BLAS is held to one thread in whichever thread fits, and the user's own limits keep working."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import bayesgp as bg
from bayesgp.runtime import cores
from bayesgp.runtime.blas import BlasLimit, blas_threads
from bayesgp.solvers import lapack

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not len(BLAS), reason="this BLAS has no thread limit")


def limits():
    return {library.get_num_threads() for library in BLAS.lib_controllers}


def test_a_fit_in_any_thread_is_limited_and_leaves_the_users_limits_working(wave, monkeypatch):
    seen, original = set(), lapack.cholesky
    monkeypatch.setattr(lapack, "cholesky", lambda *a: (seen.update(limits()), original(*a))[1])
    gp = bg.GP(bg.RBF(lengthscale=2, amplitude=1), noise=bg.Noise(sd=0.2))

    def fit():
        before = limits()
        assert gp.fit(wave, "y", seed=1, cores=1, solver="dense").predict([1.0]).sd > 0
        assert limits() == before

    def users_limit():
        with threadpool_limits(3):
            return limits()

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        pool.submit(fit).result()
        assert users_limit() == {3}
        fit()
        pool.submit(fit).result()
        assert seen == {1}
    with ThreadPoolExecutor(1) as pool:
        fit()
        assert pool.submit(users_limit).result() == {3}


def test_overlapping_limits_are_undone_by_whichever_thread_leaves_last():
    first, second = blas_threads(3), blas_threads(1)
    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        before = limits(), pool.submit(limits).result()
        first.__enter__()
        assert limits() == {3}
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert pool.submit(limits).result() == {1}
        pool.submit(second.__exit__, None, None, None).result()
        assert (limits(), pool.submit(limits).result()) == before


def test_a_library_with_a_setting_for_each_thread_is_limited_in_each(monkeypatch):
    class LikeMkl(threading.local):
        internal_api, threads = "mkl", 8

        def get_num_threads(self):
            return self.threads

        def set_num_threads(self, threads):
            self.threads = threads

    library, together = LikeMkl(), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(cores, "blas_threads", BlasLimit([library]))
    seen = cores.parallel_map(lambda _: (together.wait(), library.threads)[1], "ab", 2, 1.0)
    assert (seen, library.threads) == ([1, 1], 8)
