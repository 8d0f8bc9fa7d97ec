import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import leastwise as lw
from leastwise.estimators import streaming
from leastwise.kernels.threads import thread_count


def fit_large(_=None):
    rng = np.random.default_rng(0)
    return lw.LinearRegression().fit(rng.normal(size=(20_000, 80)), rng.normal(size=20_000)).coef_


def test_limits_are_obeyed():
    assert thread_count(1) == 1
    assert thread_count(-2) == max(1, min(thread_count(), joblib.cpu_count() - 1))
    with threadpool_limits(1):
        assert thread_count() == thread_count(8) == 1
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(thread_count)() for _ in range(2)) == [1, 1]


def test_calls_from_several_threads_agree_and_leave_blas_as_it_was():
    expected, limits = fit_large(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for coef in pool.map(fit_large, range(12)):
            assert_array_equal(coef, expected)
    assert threadpool_info() == limits


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fit_large()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_large).get(timeout=120), expected)


def test_threads_that_feed_one_model_lose_no_rows():
    X, model = np.random.default_rng(0).normal(size=(50_000, 9)), lw.LinearRegression()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X[:, 1:], X[:, 0]), range(40)))
    assert model.summary().n_rows == 2_000_000


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_model_is_being_fed_can_feed_it():
    X, model = np.random.default_rng(0).normal(size=(9, 3)), lw.LinearRegression()
    model.partial_fit(X[:, 1:], X[:, 0])
    with streaming._lock_of(model):
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=model.partial_fit, args=(X[:, 1:], X[:, 0]), daemon=True)
        child.start()
    child.join(60)
    assert child.exitcode == 0
