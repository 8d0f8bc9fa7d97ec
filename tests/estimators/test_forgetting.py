"""`half_life`, and learning a row at a time."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.model_selection import cross_validate

import leastwise as lw
from tests.oracle import exact_terms, in_chunks, terms


def sample(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X @ np.arange(1, p + 1) + 5 + rng.normal(size=n), rng.uniform(0.5, 2, n)


def decays(n, half_life):
    return 0.5 ** (np.arange(n)[::-1] / half_life)


@pytest.mark.parametrize("half_life", [0.3, 7, 1e9])
@pytest.mark.parametrize(("alpha", "fit_intercept"), [(0, True), (0, False), (2.0, True)])
def test_fading_is_exact_however_the_rows_are_cut(half_life, alpha, fit_intercept):
    X, y, w = sample(60)
    X[:, 0] += 1.7e9
    exact = exact_terms(X, y, w * decays(60, half_life), alpha, fit_intercept)
    model = lw.Ridge(alpha, half_life=half_life, fit_intercept=fit_intercept)
    assert_allclose(terms(clone(model).fit(X, y, w)), exact, rtol=1e-12)
    for size in (1, 7):
        assert_allclose(terms(in_chunks(clone(model), X, y, size, w)), exact, rtol=1e-12)
    early, late = (clone(model).fit(X[run], y[run], w[run]) for run in np.s_[:25, 25:])
    assert_allclose(terms(early.merge(late)), exact, rtol=1e-12)


def test_a_row_of_no_weight_ages_no_other():
    X, y, w = sample(40)
    w[[3, 20, 21, 39]] = 0
    model = lw.Ridge(half_life=5)
    expected = terms(clone(model).fit(X[w > 0], y[w > 0], w[w > 0]))
    assert_allclose(terms(in_chunks(clone(model), X, y, 1, w)), expected, rtol=1e-13)
    assert_allclose(terms(model.fit(csr_array(X), y, w)), expected, rtol=1e-13)


@pytest.mark.parametrize("half_life", [1e-300, 1e-6, 0.01])
def test_billions_of_half_lives(half_life):
    X, y, _ = sample(2000, 1)
    for size in (400, 2000):
        model = in_chunks(lw.LinearRegression(half_life=half_life), X, y, size)
        assert_allclose(model.predict(X[-1:]), y[-1], rtol=1e-12)
        if half_life == 0.01:
            assert_allclose(model.coef_, (y[-1] - y[-2]) / (X[-1] - X[-2]), rtol=1e-12)
        assert "half-life" in str(model.summary())


@pytest.mark.parametrize("constant", [0.0, 3.3, 1.7e9])
@pytest.mark.parametrize("size", [1, 100])
def test_a_column_that_stays_constant_does_no_harm(constant, size):
    X, y, _ = sample(6000)
    y += 3 * (np.arange(6000) >= 100) * -X[:, 2]
    X[100:, 2] = 0
    X[:, 2] += constant
    model, largest = lw.LinearRegression(half_life=4), 0
    for start in range(0, 6000, 100):
        in_chunks(model, X[start : start + 100], y[start : start + 100], size)
        largest = max(largest, np.abs(model.coef_).max())
    assert largest < 20
    assert model.redundant_features_ == ["x2"]
    assert_allclose(model.coef_[:2], clone(model).fit(X[:, :2], y).coef_, rtol=1e-12)
    X, y, _ = sample(300, seed=1)
    X[:, 2] += constant
    assert_allclose(in_chunks(model, X, y, size).coef_, clone(model).fit(X, y).coef_, rtol=1e-12)


def test_errors_rest_on_the_effective_rows():
    X, y, _ = sample(24_000, 1)
    model, slopes, errors = lw.LinearRegression(half_life=20), [], []
    for start in range(0, 24_000, 100):
        summary = model.partial_fit(X[start : start + 100], y[start : start + 100]).summary()
        slopes.append(summary.coef[1]), errors.append((summary.stderr[1], summary.residual_sd))
    assert summary.n_rows == 58
    assert_allclose(np.mean(errors, axis=0), [np.std(slopes), 1], rtol=0.1)
    lower, upper = model.predict_interval(X)
    assert 0.88 < ((lower < y) & (y < upper)).mean() < 0.99
    with pytest.raises(ValueError, match="sample_weight"):
        model.summary(X, y, cov="HC1")
    assert_array_equal(pickle.loads(pickle.dumps(model)).summary().stderr, summary.stderr)


def test_cross_validation_forgets_too():
    X, y, _ = sample(60)
    model = lw.LinearRegression(half_life=5)
    ours, theirs = (how(model, X, y, cv=3) for how in (lw.cross_validate, cross_validate))
    assert_allclose(ours["test_score"], theirs["test_score"])


def test_refusals():
    X, y, _ = sample(3000)
    for bad in (0, -1, np.nan, "30d", True):
        with pytest.raises(ValueError, match="half_life must"):
            lw.LinearRegression(half_life=bad).fit(X, y)
    with pytest.raises(ValueError, match="Give both the same"):
        lw.LinearRegression().merge(lw.LinearRegression(half_life=9).fit(X, y))
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 4"):
        lw.LinearRegression(half_life=1).fit(X, y)


def test_a_model_pickled_without_a_half_life_carries_on():
    X, y, _ = sample(30)
    old = lw.Ridge().fit(X[:9], y[:9])
    del old.half_life
    model = in_chunks(pickle.loads(pickle.dumps(old)), X[9:], y[9:], 1)
    assert_allclose(terms(model), exact_terms(X, y, alpha=1), rtol=1e-14)


def hard_rows(kind):
    X, y, _ = sample(40, 4)
    if kind == "timestamps":
        X[:, 0] = 1.7e15 + np.arange(40)
    elif kind == "outlier":
        X[15, 1] = 1e12
    elif kind == "collinear":
        X[:, 3] = 0.1 * X[:, 0] + X[:, 1] + (np.arange(40) > 30)
    elif kind == "constant":
        X[:30, 2] = 0.1
    elif kind == "two targets":
        y = np.c_[y, -y]
    return X.astype(np.float32) if kind == "float32" else X, y


@pytest.mark.parametrize(
    "kind", ["timestamps", "outlier", "collinear", "constant", "two targets", "float32"]
)
@pytest.mark.parametrize(
    "model",
    [lw.LinearRegression(), lw.LinearRegression(fit_intercept=False), lw.Ridge(half_life=9)],
    ids=repr,
)
def test_a_row_at_a_time_is_a_fresh_fit(model, kind):
    X, y = hard_rows(kind)
    stream = in_chunks(clone(model), X[:8], y[:8], 1)
    opened, usual = stream._stream, copy.copy(stream)  # a copy goes the usual way
    for i in range(8, 40):
        fresh = clone(model).fit(X[:i], y[:i])
        ours, expected = stream.predict(X[i : i + 1]), fresh.predict(X[i : i + 1])
        assert_allclose(ours, expected, rtol=1e-9, strict=True)
        stream.partial_fit(X[i : i + 1], y[i : i + 1])
        usual = copy.copy(usual).partial_fit(X[i : i + 1], y[i : i + 1])
    assert stream._stream is opened is not None
    assert_allclose(stream.coef_, fresh.fit(X, y).coef_, rtol=1e-12)
    assert_allclose(stream._fit.moments.resolution, usual._fit.moments.resolution)


def test_a_row_at_a_time_is_checked_and_sees_changes():
    X, y, w = sample(30)
    model = in_chunks(lw.Ridge(), X[:20], y[:20], 1)
    before, twin = terms(model), copy.copy(model)
    bad = [([[1, np.nan, 3]], [1]), (X[:1], [np.inf]), (X[:1, :2], [1]), (X[:1], [1], [-1.0])]
    for arguments in [*bad, (X[0], [1]), (X[:1], 1.0), (X[:1], y[:2]), ([[1, "a", 3]], [1])]:
        with pytest.raises(ValueError):  # noqa: PT011
            model.partial_fit(*arguments)
    assert_array_equal(terms(model), before)
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[1, np.nan, 3]])
    for i in range(20, 30):
        model.set_params(alpha=7.0) if i == 25 else None
        model.partial_fit([X[i].tolist()], [y[i]], w[i])
    w[:20] = 1
    assert_allclose(terms(model), exact_terms(X, y, w, alpha=7), rtol=1e-14)
    assert_array_equal(terms(twin), before)
    model.coef_ = np.zeros(3)
    assert model.predict(X[:1]) == model.intercept_


def test_one_row_frames_keep_their_names():
    X, y, _ = sample(20)
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = in_chunks(lw.LinearRegression(), frame, y, 1)
    assert_allclose(model.predict(frame[:1]), model.predict(frame)[:1])
    assert_allclose(terms(model), exact_terms(X, y), rtol=1e-14)
    with pytest.raises(ValueError, match="names should match"):
        model.partial_fit(frame[[*"bac"]][:1], y[:1])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X[:1])


def test_threads_may_learn_and_predict_rows_together():
    X, y, _ = sample(2000)
    model = in_chunks(lw.LinearRegression(), X[:9], y[:9], 1)

    def step(i):
        model.predict(X[i : i + 1 + (i % 50 == 0)])
        model.partial_fit(X[i : i + 1], y[i : i + 1], np.float16(1) if i % 70 == 0 else None)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step, range(9, 2000)))
    assert_allclose(terms(model), terms(clone(model).fit(X, y)), rtol=1e-13)
