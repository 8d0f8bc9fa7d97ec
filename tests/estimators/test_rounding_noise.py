"""Real signal is kept however small it is beside the values, and rounding noise is not."""

import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import leastwise as lw
from leastwise.matrices.columns import EXACT
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.solvers.exact.least_squares import solve
from tests.oracle import exact_robust_errors, exact_terms, in_chunks

EPOCH, DAY = 1_700_000_000_000_000, 86_400_000_000  # in microseconds


def trips(n=300, days=1, gaps=(1, 6)):
    """Start and end times, and a target that follows the duration."""
    rng = np.random.default_rng(n + days)
    start, duration = EPOCH + rng.integers(0, days * DAY, n), rng.integers(*gaps, n)
    return np.c_[start, start + duration], duration + 0.01 * rng.normal(size=n)


CONTAINERS = {
    "int64": np.asarray,
    "uint64": lambda X: X.astype(np.uint64),
    "float64": lambda X: X.astype(float),
    "mixed frame": lambda X: pd.DataFrame(X).add_prefix("t").astype({"t0": float}),
    "sparse": lambda X: sparse.csr_array(X.astype(float)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("days", [1, 365, 3650])
@pytest.mark.parametrize("chunk", [300, 7, 1])
def test_times_microseconds_apart(container, days, chunk):
    X, y = trips(days=days, gaps=(1, 30))
    model = in_chunks(lw.LinearRegression(), CONTAINERS[container](X), y, chunk)
    assert_allclose(model.coef_, exact_terms(X, y)[1:], rtol=1e-4)


def test_folds_of_times_microseconds_apart_are_scored_exactly():
    X, y = trips(days=100)
    scores = lw.cross_validate(lw.LinearRegression(), X, y)["test_score"]
    about_zero = lw.cross_validate(lw.LinearRegression(), X - EPOCH, y)["test_score"]
    assert_allclose(scores, about_zero, rtol=1e-6)


@pytest.mark.parametrize("n", [300, 600_000])
@pytest.mark.parametrize("days", [1, 3650])
@pytest.mark.parametrize("unit", [1, 1001])
def test_a_duration_beside_its_start_and_end_is_redundant(n, days, unit):
    """With a unit of 1001 the times pass 2**53, and float64 rounds them."""
    X, y = trips(n, days, (50, 450))
    X = np.c_[X, X[:, 1] - X[:, 0]] * unit
    weights = np.random.default_rng(0).uniform(0.1, 3, n)
    for rows in (X, X.astype(float)):
        assert lw.LinearRegression().fit(rows, y).rank_ == 2
        assert in_chunks(lw.LinearRegression(), rows, y, n // 7, weights).rank_ == 2


@pytest.mark.parametrize("convert", [lambda X: X / 1e6, lambda X: X * 1000], ids=["s", "ns"])
@pytest.mark.parametrize("days", [1, 365])
def test_times_under_a_millisecond_apart_in_other_units(convert, days):
    X, y = trips(days=days, gaps=(50, 450))
    assert lw.LinearRegression().fit(convert(X), y).score(convert(X), y) > 0.9999


def test_nanoseconds_that_float64_cannot_hold_give_no_signal():
    X, y = trips()
    X = X[:, :1] * 1000 + np.random.default_rng(0).integers(0, 1000, (300, 1)) + [0, 100]
    assert lw.LinearRegression().fit(X, y).rank_ == 1


@pytest.mark.parametrize(
    "model",
    [lw.Ridge(), lw.Lasso(1e-3), lw.RidgeCV(), lw.RidgeCV(cv=3), lw.Ridge(0, fit_intercept=False)],
    ids=repr,
)
def test_other_models_keep_the_duration(model):
    X, y = trips(gaps=(50, 450))
    assert model.fit(X.astype(float), y).score(X, y) > 0.9999


@pytest.mark.parametrize(
    ("n", "extra", "density"), [(60, 80, 0), (3000, 200, 0.01), (6000, 1100, 0.004)]
)
def test_the_duration_is_kept_among_many_columns(n, extra, density):
    X, y = trips(n, 365, (1, 30))
    if density:
        others = sparse.random_array((n, extra), density=density, rng=0)
        rows = sparse.hstack([sparse.csr_array(X.astype(float)), others], format="csr")
    else:
        rows = np.c_[X, np.zeros((n, extra))]
    assert_allclose(lw.LinearRegression().fit(rows, y).coef_[:2], [-1, 1], rtol=2e-3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 1e4, 1e6])
def test_fahrenheit_is_redundant_beside_whole_degrees(dtype, offset):
    rng = np.random.default_rng(0)
    celsius = (rng.integers(-20, 40, 500) + offset).astype(dtype)
    X = np.c_[celsius, celsius * dtype(1.8) + dtype(32)]
    assert lw.LinearRegression().fit(X, rng.normal(size=500)).rank_ == 1


@pytest.mark.parametrize("container", ["masked", "table", "record_batch"])
def test_float32_is_known_for_what_it_is_in_any_container(container):
    rng = np.random.default_rng(0)
    celsius = rng.normal(20, 5, 300).astype(np.float32)
    columns = {"c": celsius, "f": celsius * 1.8 + 32, "other": rng.normal(size=300)}
    if container == "masked":
        X = np.ma.array(np.column_stack([*columns.values()]), dtype=np.float32)
    else:
        X = getattr(pytest.importorskip("pyarrow"), container)(columns)
    assert lw.LinearRegression().fit(X, rng.normal(size=300)).rank_ == 2


def test_exactness_outlives_every_operation_on_a_summary():
    X, y = trips()
    days, coarse = (X - EPOCH + 19_000 * DAY) / DAY, summarize(X[:, :1].astype("f4"), y)
    marked = dataclasses.replace(summarize(days, y), resolution=np.full(3, EXACT))
    assert solve(summarize(days, y)).rank == 1
    for moments in (summarize(X, y), marked):
        standard = moments.transform(
            np.diag(1 / moments.deviations[:2]), -moments.mean[:2] / moments.deviations[:2]
        )
        stored = Moments.from_dict(json.loads(json.dumps(moments.to_dict())))
        for kept in (moments + moments, moments.select([1, -1, 0]), standard, stored):
            assert solve(kept).rank == 2
    assert coarse.transform([[2.0]], [5.0]).resolution[0] == pytest.approx(2.0**-24)


def test_a_float32_row_adds_only_its_own_noise():
    rng = np.random.default_rng(0)
    a, d = rng.normal(1e6, 100, 5000), rng.normal(0, 0.02, 5000)
    model = lw.LinearRegression().fit(np.c_[a, a + d], 50 * d)
    assert model.partial_fit(np.float32([[1e6, 1e6]]), [0.0]).coef_ == pytest.approx([-50, 50])


def test_the_noise_of_a_few_float32_rows_is_no_signal():
    rng = np.random.default_rng(0)
    for _ in range(200):
        model = lw.LinearRegression()
        for n, dtype in [(50, np.float64), (1, np.float32)]:
            celsius = rng.normal(25, 20, n).astype(dtype)
            model.partial_fit(np.c_[celsius, celsius * dtype(1.8) + dtype(32)], rng.normal(size=n))
        assert model.rank_ == 1


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("chunk", [100, 9, 1])
@pytest.mark.parametrize("heavy", [1, 2, 4, 30])
@pytest.mark.parametrize("mean", [5, 5000])
def test_a_few_rows_outweigh_the_rest(mean, heavy, chunk, container):
    rng = np.random.default_rng(heavy)
    X = rng.normal(mean, 1, (100, 4)).astype(np.float32).astype(float)
    y, w = X @ [1, 2, 3, -4] + rng.normal(size=100), np.full(100, 1e-10)
    w[rng.choice(100, heavy, replace=False)] = 1e10
    model = pickle.loads(pickle.dumps(in_chunks(lw.LinearRegression(), container(X), y, chunk, w)))
    assert_allclose(model.coef_, exact_terms(X, y, w)[1:], rtol=1e-9)
    stored = Moments.from_dict(summarize(container(X), y, w).to_dict())
    assert solve(stored).rank == 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("heavy", [1, 2, 3, 5, 30])
@pytest.mark.parametrize("ratio", [1e6, 1e14, 1e22])
def test_heavy_rows_leave_redundant_columns_redundant(ratio, heavy, dtype):
    rng = np.random.default_rng(heavy)
    for _ in range(20):
        X, w = rng.normal(15, 8, (100, 5)).astype(dtype), np.ones(100)
        X[:, 4], w[:heavy] = X[:, 0] * dtype(1.8) + dtype(32), ratio
        assert lw.LinearRegression().fit(X, rng.normal(size=100), w).rank_ == 4


def test_sparse_float32_noise_is_not_fitted():
    rng = np.random.default_rng(0)
    others = sparse.random_array((5000, 1010), density=0.01, rng=rng, dtype=np.float32)
    celsius = rng.normal(15, 8, 5000).astype(np.float32)
    both = np.c_[celsius, celsius * np.float32(1.8) + np.float32(32)]
    X = sparse.hstack([sparse.csr_array(both), others], format="csr")
    coef = lw.LinearRegression().fit(X, 3 * celsius + rng.normal(size=5000)).coef_
    assert_allclose(coef[:2], np.array([3, 5.4]) / (1 + 1.8**2), rtol=1e-2)


@pytest.mark.parametrize("mean", [0, 30])
def test_a_tiny_intercept_keeps_its_digits(mean):
    rng = np.random.default_rng(0)
    X = rng.normal(mean, 1, (200_000, 4))
    y = X @ [1, 2, -3, 0.5] + 1e-9 + 1e-10 * rng.normal(size=len(X))
    expected = in_chunks(lw.LinearRegression(), X, y, 20_000).intercept_
    assert lw.LinearRegression().fit(X, y).intercept_ == pytest.approx(expected, rel=1e-10, abs=0)


def test_a_scaler_refuses_a_stream_whose_squares_overflow():
    batch = np.tile([[1e153], [3e153]], (20, 1))
    scaler = lw.StandardScaler()
    for _ in range(4):
        scaler.partial_fit(batch)
    with pytest.raises(ValueError, match="too large"):
        scaler.partial_fit(batch)
    assert scaler.scale_ == pytest.approx(1e153)


def test_robust_errors_of_times_microseconds_apart():
    X, y = trips(days=365)
    summary = lw.LinearRegression().fit(X, y).summary(X, y, cov="HC3")
    assert_allclose(summary.stderr, exact_robust_errors(X, y, None, "HC3"), rtol=0.05)


def test_float32_noise_is_not_fitted_where_no_summary_is_possible():
    rng = np.random.default_rng(0)
    others = sparse.random_array((40_000, 8200), density=1e-3, rng=rng, dtype=np.float32)
    celsius = rng.normal(15, 8, 40_000).astype(np.float32)
    both = np.c_[celsius, celsius * np.float32(1.8) + np.float32(32)]
    X = sparse.hstack([sparse.csr_array(both), others], format="csr")
    y = 3 * celsius + others @ np.ones(8200) + 0.01 * rng.normal(size=40_000)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        coef = lw.LinearRegression().fit(X, y).coef_
    assert_allclose(coef, np.r_[np.array([3, 5.4]) / (1 + 1.8**2), np.ones(8200)], atol=0.05)


def test_exact_fractions_far_from_their_origin_give_no_false_signal():
    for n in range(100, 140):
        X, y = trips(n, 3000, (1, 10**9))
        days = np.c_[X, X[:, 1] - X[:, 0]] / DAY
        marked = dataclasses.replace(summarize(days, y), resolution=np.full(4, EXACT))
        assert solve(marked).rank == 2


def long_trips(n=1000, targets=()):
    """Microseconds over four months, and a target that follows the duration to within 0.05."""
    rng = np.random.default_rng(0)
    start, duration = 17 * 10**14 + rng.integers(0, 10**13, n), rng.integers(1, 6, n)
    y = (2.0 * duration + rng.normal(0, 0.05, (*targets, n))).T
    return np.column_stack([start, start + duration]), y


def as_dask(X):
    return pytest.importorskip("dask.array").from_array(X, chunks=(300, 2))


def on_device(X):
    return pytest.importorskip("array_api_strict").asarray(X)


@pytest.mark.parametrize("n", [1000, 20_000])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, as_dask, on_device])
def test_predictions_from_raw_times_keep_their_digits(container, n):
    X, y = long_trips(n)
    model = lw.LinearRegression().fit(X, y)
    error = np.sqrt(np.mean((np.asarray(model.predict(container(X))) - y) ** 2))
    assert error == pytest.approx(model.summary().rmse, rel=0.01)


def test_intervals_from_raw_times_cover_their_share_of_every_target():
    X, y = long_trips(targets=(600,))
    lower, upper = lw.LinearRegression().partial_fit(X, y).predict_interval(X)
    assert ((lower < y) & (y < upper)).mean(axis=0).min() > 0.92


def test_a_line_that_was_changed_by_hand_is_the_one_that_predicts():
    X, y = long_trips()
    model = lw.LinearRegression().fit(X, y)
    model.intercept_ = model.intercept_ + 1000
    assert_allclose(model.predict(X), y + 1000, atol=2)
    model.coef_[:] = 0
    assert_allclose(model.predict(X), model.intercept_)
