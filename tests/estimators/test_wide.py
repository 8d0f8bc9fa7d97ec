"""More columns than rows, and sparse matrices too wide for a summary."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import leastwise as lw
from tests.oracle import in_chunks, terms


def streamed(model, X, y, w=None):
    """The answer by the summary, which the accuracy tests hold to exact fractions."""
    return in_chunks(model, X, y, len(y), w)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 0.7])
@pytest.mark.parametrize("kind", ["plain", "weights", "repeated rows", "units", "low rank"])
def test_row_space_equals_the_summary(kind, alpha, intercept):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(20, 90)) + 3, rng.normal(size=20), None
    if kind == "weights":
        w = rng.integers(0, 4, 20).astype(float)
    elif kind == "repeated rows":
        X[:3], w = X[3], rng.random(20)
    elif kind == "units":
        X[:, :3] *= [1e9, 1e6, 1e-9]
    elif kind == "low rank":
        X = rng.normal(size=(20, 4)) @ rng.normal(size=(4, 90))
    make = lambda: lw.Ridge(alpha, fit_intercept=intercept)  # noqa: E731
    model, expected = make().fit(X, y, w), streamed(make(), X, y, w)
    assert_allclose(terms(model), terms(expected), rtol=1e-7)


def test_a_wide_fit_can_go_on_learning():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 80)), rng.normal(size=120)
    first = X[:30].copy()
    model = lw.LinearRegression().fit(first, y[:30])
    assert model.rank_ == 29
    first[:] = 0
    model.merge(lw.LinearRegression().fit(X[30:60], y[30:60])).partial_fit(X[60:], y[60:])
    assert_allclose(terms(model), terms(lw.LinearRegression().fit(X, y)), rtol=1e-10)


def sparse_problem(kind):
    rng = np.random.default_rng(0)
    n, p = 6000, 1100
    X = sparse.random_array((n, p), density=0.005, format="csr", rng=rng)
    if kind == "one-hot":
        columns = np.c_[rng.integers(0, 1000, n), rng.integers(1000, p, n)].ravel()
        X = sparse.csr_array((np.ones(2 * n), columns, np.arange(0, 2 * n + 1, 2)), (n, p))
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    if kind == "units":
        X = sparse.hstack([X * 10.0 ** rng.integers(-6, 6, p), 1.7e12 + rng.random((n, 1)) * 1e3])
    return X.tocsr(), y, rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("model", [lw.LinearRegression(), lw.Ridge(0.5)], ids=repr)
@pytest.mark.parametrize("kind", ["plain", "one-hot", "units"])
def test_wide_sparse_equals_the_summary(kind, model):
    X, y, w = sparse_problem(kind)
    expected = type(model)(**model.get_params()).partial_fit(X, y, w)
    assert_allclose(model.fit(X, y, w).coef_, expected.coef_, rtol=1e-6, atol=1e-30)


def test_wide_sparse_positive():
    X, y, _ = sparse_problem("plain")
    model = lw.Ridge(0.1, positive=True).fit(X, y)
    gradient = X.T @ (model.predict(X) - y) + 0.1 * model.coef_
    assert model.coef_.min() == 0
    assert_allclose(np.minimum(gradient, model.coef_), 0, atol=1e-4)


def test_100_000_columns_never_need_a_square_matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 100_000), density=2e-4, format="csr", rng=rng)
    y = rng.normal(size=3000)
    lw.Ridge().fit(X, y)
    tracemalloc.start()
    model = lw.LinearRegression().fit(X, y)
    with pytest.raises(ValueError, match="at most 8,192 features"):
        lw.LinearRegression().partial_fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert model.rank_ is model.redundant_features_ is None
    assert_allclose(model.predict(X), y, atol=1e-9)
    with pytest.raises(ValueError, match="too many columns"):
        model.summary()


@pytest.mark.parametrize("p", [300, 1500])
def test_a_pickle_holds_no_rows(p):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, p)), rng.normal(size=20)
    model = lw.Ridge().fit(X, y)
    saved = pickle.dumps(model)
    assert X[3, :2].tobytes() not in saved
    assert y[:2].tobytes() not in saved
    assert_allclose(pickle.loads(saved).predict(X), model.predict(X))
