"""Fits that are solved from the rows: wide, nearly square and sparse ones."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import leastwise as lw
from leastwise.fitting import unsummarised
from leastwise.solvers.choose import solve_rows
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


@pytest.mark.parametrize("alpha", [0.0, 1e-6, 1.0])
@pytest.mark.parametrize("has_copies", [False, True])
def test_few_sparse_rows_equal_the_summary(alpha, has_copies):
    rng = np.random.default_rng(0)
    X = sparse.random_array((30, 250), density=0.025, format="csr", rng=rng)
    X, y = X[np.arange(30) % (28 if has_copies else 30)], rng.normal(size=30)
    model, expected = lw.Ridge(alpha).fit(X, y), streamed(lw.Ridge(alpha), X, y)
    assert_allclose(terms(model), terms(expected), atol=1e-9)
    assert model.rank_ == expected.rank_


@pytest.mark.parametrize("kind", ["plain", "near copy", "heavy rows", "outlier"])
@pytest.mark.parametrize("density", [0.025, 0.2])
def test_few_hard_sparse_rows_keep_the_summarys_digits(density, kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 210)) * (rng.random((30, 210)) < density)
    X[:, 0], y, w = np.eye(30)[5], rng.normal(size=30), np.ones(30)
    X[5, 1:] = 0  # so the first column alone fits this row, and is not redundant
    if kind == "near copy":
        X[1] = X[0] * (1 + 1e-8 * rng.normal(size=210))
    elif kind == "heavy rows":
        w[:2] = 1e18
    elif kind == "outlier":
        X[0, -3:] = 1e8
    X, centred = sparse.csr_array(X), kind != "plain"
    model = lw.LinearRegression(fit_intercept=centred).fit(X, y, w)
    expected = lw.LinearRegression(fit_intercept=centred).partial_fit(X, y, w)
    assert_allclose(model.coef_, expected.coef_, atol=1e-12 * np.abs(expected.coef_).max(), rtol=0)
    assert model.redundant_features_ == expected.redundant_features_


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("shape", [(90, 20), (20, 90)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_choosing_a_ridge_needs_no_compilation(form, shape, cv, request):
    rng = np.random.default_rng(0)
    X, y = form(rng.normal(size=shape) * (rng.random(shape) < 0.2)), rng.normal(size=shape[0])
    expected = lw.RidgeCV(cv=cv).fit(X, y)
    request.getfixturevalue("uncompiled")
    model = lw.RidgeCV(cv=cv).fit(X, y)
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=1e-12)
    assert_allclose(model.coef_, expected.coef_, atol=1e-12)


def test_a_wide_fit_can_go_on_learning():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 80)), rng.normal(size=120)
    first = X[:30].copy()
    model = lw.LinearRegression().fit(first, y[:30])
    assert model.rank_ == 29
    first[:] = 0
    model.merge(lw.LinearRegression().fit(X[30:60], y[30:60])).partial_fit(X[60:], y[60:])
    assert_allclose(terms(model), terms(lw.LinearRegression().fit(X, y)), rtol=1e-10)


def narrow_problem(kind):
    """Rows that could be summarised, and whether they should be solved without that."""
    rng = np.random.default_rng(0)
    n, p = (230, 210) if "square" in kind else (2000, 210)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < (1 if "square" in kind else 0.03))
    if "one-hot" in kind:
        X[:, :200] = np.hstack([np.eye(k)[rng.integers(0, k, n)] for k in (3, 47, 150)])
    coef, noise = rng.normal(size=p), rng.normal(size=n)
    if "near copy" in kind:
        X[:, -1], noise = X[:, -2] * (1 + 1e-10 * noise), 0
    elif "units" in kind:
        X, coef = X * (units := 10.0 ** rng.integers(-6, 6, p)), coef / units
    elif "timestamp" in kind:
        X[:, -1] = 1.7e12 + rng.integers(0, 9, n)
    elif "tiny effect" in kind:
        coef[-1], noise = 1e-9, 0
    is_hard = any(fault in kind for fault in ("near copy", "timestamp", "tiny effect"))
    return X if "square" in kind else sparse.csr_array(X), X @ coef + 3 + noise, not is_hard


@pytest.mark.parametrize("kind", ["plain", "units", "near copy", "timestamp", "tiny effect"])
@pytest.mark.parametrize("layout", ["sparse", "square", "one-hot"])
def test_a_shortcut_is_taken_only_where_it_equals_the_summary(layout, kind):
    X, y, is_easy = narrow_problem(f"{layout} {kind}")
    w = np.linspace(0, 2, len(y))
    model, expected = lw.LinearRegression().fit(X, y, w), streamed(lw.LinearRegression(), X, y, w)
    assert_allclose(terms(model), terms(expected), rtol=1e-9)
    if (layout, kind) != ("one-hot", "units"):
        assert (
            bool(solve_rows(model._fit.method, *model._read(X, y, w, first=True)[0].arrays()))
            == is_easy
        )


@pytest.mark.parametrize("layout", ["sparse", "square", "one-hot"])
@pytest.mark.parametrize("alpha", [0.0, 0.01, 10.0])
def test_a_shortcut_loses_nothing_that_the_summary_gives(layout, alpha):
    X, y, _ = narrow_problem(layout)
    given = X.copy()
    model, expected = lw.Ridge(alpha).fit(given, y), streamed(lw.Ridge(alpha), X, y)
    given *= 0
    copied = pickle.loads(pickle.dumps(model))
    assert_allclose(terms(model), terms(expected), rtol=1e-9)
    assert (model.rank_, model.redundant_features_) == (
        expected.rank_,
        expected.redundant_features_,
    )
    assert_allclose(terms(copied.merge(model)), terms(expected.merge(expected)), rtol=1e-9)


@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_a_square_table_keeps_its_digits(alpha):
    X, y, _ = narrow_problem("square")
    X, y = X[:210], y[:210]
    expected = streamed(lw.Ridge(alpha), X, y).coef_
    assert_allclose(lw.Ridge(alpha).fit(X, y).coef_, expected, atol=1e-12)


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


@pytest.mark.parametrize("columns", [30, 300, 1100])
def test_sparse_fits_need_no_compilation(columns, request):
    X, y, w = sparse_problem("plain")
    X = X[:, :columns]
    expected = lw.Ridge().fit(X, y, w).coef_
    request.getfixturevalue("uncompiled")
    assert_allclose(lw.Ridge().fit(X, y, w).coef_, expected, atol=1e-10)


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


def test_many_models_do_not_each_keep_a_copy_of_the_rows(monkeypatch):
    monkeypatch.setattr(unsummarised, "_MOST_SURPLUS", 1)
    monkeypatch.setattr(unsummarised, "_surpluses", {})
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((5000, 70), density=0.1, rng=rng), rng.normal(size=5000)

    def holds_rows(model):
        return isinstance(model._fit._moments, unsummarised.Unsummarised)

    first, second = lw.Ridge().fit(X, y), lw.Ridge().fit(X, y)
    assert (holds_rows(first), holds_rows(second)) == (True, False)
    assert first.coef_.tolist() == second.coef_.tolist()
    first.summary()  # which lets its rows go
    assert holds_rows(lw.Ridge().fit(X, y))
    assert not unsummarised._surpluses


def test_a_pickle_of_more_rows_than_columns_keeps_their_summary(monkeypatch):
    monkeypatch.setattr("leastwise.fitting.fit._SAVED_SUMMARY_COLUMNS", 100)
    X, y, _ = narrow_problem("square")
    assert pickle.loads(pickle.dumps(lw.LinearRegression().fit(X, y))).singular_.shape == (210,)


@pytest.mark.parametrize("p", [300, 1500])
def test_a_pickle_holds_no_rows(p):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, p)), rng.normal(size=20)
    model = lw.Ridge().fit(X, y)
    saved = pickle.dumps(model)
    assert X[3, :2].tobytes() not in saved
    assert y[:2].tobytes() not in saved
    assert_allclose(pickle.loads(saved).predict(X), model.predict(X))
