"""One pass of `partial_fit` with no schedule, on streams that change as they go."""

import numpy as np
import pytest
from scipy import sparse

import leastwise as lw
from leastwise.solvers.descent.scales import RunningScales

pytestmark = pytest.mark.filterwarnings("error")


def stream(X, y, chunk, w=None, **settings):
    model = lw.SGDRegressor(random_state=0, **settings)
    for i in range(0, len(y), chunk):
        rows = slice(i, i + chunk)
        model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    return model


def shortfall(model, X, y, w=None):
    return lw.LinearRegression().fit(X, y, w).score(X, y, w) - model.score(X, y, w)


@pytest.mark.parametrize("chunk", [1, 50, 300])
@pytest.mark.parametrize(
    "change", ["column grows", "weights grow", "light first row", "outlier", "copies", "perfect"]
)
def test_a_stream_may_change_by_many_orders_of_magnitude(change, chunk):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(900, 6)), np.ones(900)
    y = X @ rng.normal(size=6) + 7 + rng.normal(size=900) * (change != "perfect")
    if change == "column grows":
        X[:300, 0] *= 1e-17
    elif change == "weights grow":
        w = np.exp(np.arange(900) / 15)
    elif change == "light first row":
        w[0] = 1e-200
    elif change == "outlier":
        X[400, 0] = 1e9
    elif change == "copies":
        X = np.c_[X, 1.8 * X[:, 0] + 32, np.eye(3)[rng.integers(3, size=900)], np.full(900, 0.1)]
    model = stream(X, y, chunk, w)
    assert shortfall(model, X, y, w) < 1e-6
    assert np.abs(model.coef_).max() < 10


@pytest.mark.parametrize(("n", "noise"), [(400, 1), (3000, 10), (9000, 0.3), (9000, 2)])
@pytest.mark.parametrize("chunk", [70, 9000])
@pytest.mark.parametrize("kind", ["correlated", "one-hot"])
def test_one_pass_over_many_columns_comes_near_the_optimum(kind, chunk, n, noise):
    rng = np.random.default_rng(0)
    if kind == "correlated":
        X = 0.2 * rng.normal(size=(n, 150)) + rng.normal(size=(n, 1))
    else:
        levels = (30 ** rng.random((n, 5))).astype(int) - 1
        X = sparse.csr_array(np.eye(30)[levels].reshape(n, 150))
    coef = rng.normal(size=150)
    y = X @ (coef - coef.mean()) + noise * rng.normal(size=n)
    assert shortfall(stream(X, y, chunk), X, y) < 0.005


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}, {"alpha": 0.01}], ids=str)
def test_columns_that_a_sparse_batch_leaves_out_lose_nothing(settings, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((600, 700)) * (rng.random((600, 700)) < 0.01)
    X[:, 0], X[:95, 1] = 100 + rng.random(600), 5 + rng.random(95)  # no gaps, and none at first
    X, y = sparse.csr_array(X), X @ rng.normal(size=700)
    found = stream(X, y, 5, **settings).predict(X)
    observe = RunningScales.observe
    monkeypatch.setattr(RunningScales, "observe", lambda *given, strict: observe(*given[:3]))
    np.testing.assert_allclose(found, stream(X, y, 5, **settings).predict(X), atol=1e-9)


@pytest.mark.parametrize("chunk", [1, 300])
def test_large_means_do_no_harm_without_an_intercept(chunk):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4)) + np.array([1e6, 0, 0, 5])
    y = X.sum(axis=1) + rng.normal(size=300)
    model = stream(X, y, chunk, fit_intercept=False)
    exact = lw.LinearRegression(fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), rtol=0, atol=1e-3)
    assert model.intercept_ == 0


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}])
def test_a_stream_refuses_what_is_too_small_to_square_and_stays_as_it_was(settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ [2.0, 3.0]
    with pytest.raises(ValueError, match="y are too small"):
        lw.SGDRegressor(**settings).partial_fit(X, y * 1e-170)
    model, untouched = (
        lw.SGDRegressor(random_state=0, **settings).partial_fit(X * [1, 0], y) for _ in range(2)
    )
    with pytest.raises(ValueError, match="column 1 are too small"):
        model.partial_fit(X * [1, 1e-170], y)
    X[0, 1] = 0.0
    untouched.partial_fit(X, y)
    X[0, 1] = 1e-170  # harmless beside larger values
    np.testing.assert_array_equal(model.partial_fit(X, y).coef_, untouched.coef_)


def test_labels_that_first_come_with_a_later_batch_are_remembered():
    frame = pytest.importorskip("pandas").DataFrame(np.random.default_rng(0).normal(size=(9, 2)))
    y = np.arange(9.0)
    model = lw.SGDRegressor().partial_fit(frame.to_numpy(), y).partial_fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame[[1, 0]], y)
