import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import leastwise as lw
from leastwise.estimators import kept_rows
from leastwise.solvers.robust.huber import sums


def heavy_tailed(n=300, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 + X @ np.arange(1.0, p + 1) + rng.standard_t(2, n)


def assert_optimal(model, X, y, w=None):
    """Some slopes of the loss balance, and their mean square is 1, or at no scale at most 1."""
    w, epsilon = np.ones(len(y)) if w is None else w, model.epsilon
    Z = np.c_[X, np.ones(len(y))] if model.fit_intercept else X
    pull = np.append(model.alpha * model.coef_, [0.0] * model.fit_intercept)
    residuals, sizes = y - model.predict(X), np.sqrt(w @ Z**2 * w.sum()) + 1e-300
    if model._solution.scale:
        slopes = np.clip(residuals / model.scale_, -epsilon, epsilon)
        assert w @ slopes**2 / w.sum() == pytest.approx(1, abs=1e-6)
    else:
        on = (np.abs(residuals) < 1e-9 * (1 + np.abs(y))) & (w > 0)
        slopes = epsilon * np.sign(residuals) * ~on
        balance = np.c_[(Z * w[:, None])[on].T, pull - (w * slopes) @ Z] / sizes[:, None]
        system = np.r_[1e5 * balance, np.c_[np.diag(np.sqrt(w[on] / w.sum())), np.zeros(on.sum())]]
        slopes[on] = lsq_linear(system[:, :-1], system[:, -1], (-epsilon, epsilon), "bvls").x
        assert w @ slopes**2 / w.sum() < 1 + 1e-6
    assert np.abs(((w * slopes) @ Z - pull) / sizes).max() < 1e-6


@pytest.mark.parametrize("options", [{}, {"alpha": 3.0}, {"fit_intercept": False, "epsilon": 2}])
def test_the_answer_is_scikit_learns(options):
    X, y = heavy_tailed()
    w = np.random.default_rng(1).integers(0, 4, len(y))
    ours = lw.HuberRegressor(**options).fit(X, y, w)
    theirs = linear_model.HuberRegressor(**{"alpha": 0.0} | options).fit(X, y, w)
    for name in ("coef_", "intercept_", "scale_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4)
    assert (ours.outliers_ == theirs.outliers_).all()
    assert ours.n_iter_ <= 8


def hard_case(kind, rng):
    n, options, w = 40, {}, None
    X = rng.normal(size=(n, int(rng.integers(15, 35)) if kind == "wide" else 3))
    if kind == "rare levels":
        X = np.c_[X, np.eye(12)[(12 * rng.random(n) ** 2).astype(int)]]
    if kind == "wide ridge":
        X, options = rng.normal(size=(n, 55)), {"alpha": 10 ** rng.uniform(-3, 2)}
    y, noise = X @ rng.normal(size=X.shape[1]), rng.standard_t(2, n)
    y += noise * (rng.random(n) < 0.3 if kind == "mostly exact" else 1)
    if kind == "whole numbers":
        X, y = X.round(), y.round()
    if kind == "half tied":
        y = np.maximum(y, np.median(y))
    if kind == "vast":
        y[:8] = 10 ** rng.uniform(1, 30, 8)
    if kind == "least absolute":
        options = {"epsilon": 1.0}
    if kind == "stiff weights":
        w = np.exp(4 * rng.normal(size=n))
    return lw.HuberRegressor(**options), X, y, w


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "kind",
    [
        "wide", "wide ridge", "rare levels", "mostly exact", "whole numbers", "half tied", "vast",
        "least absolute", "stiff weights",
    ],
)  # fmt: skip
def test_hard_cases_reach_the_minimum(kind):
    for seed in range(6):
        model, X, y, w = hard_case(kind, np.random.default_rng(seed))
        assert_optimal(model.fit(X, y, w), X, y, w)


@pytest.mark.parametrize("unit", [1e-100, 1.0, 1e100])
def test_no_unit_or_offset_matters(unit):
    X, y = heavy_tailed()
    X, y = (X * 1024).round() / 1024, (y * 1024).round() / 1024  # so that offsets do not round
    plain = lw.HuberRegressor().fit(X, y)
    units, power = np.array([2.0**-30, 2.0**10, 1]), 2.0 ** round(np.log2(unit))
    moved = lw.HuberRegressor().fit(np.add(X, [0, 1.7e9, -4e6]) * units, (y + 1e10) * power)
    np.testing.assert_allclose(moved.coef_ * units / power, plain.coef_, rtol=1e-8)
    assert moved.scale_ / power == pytest.approx(plain.scale_, rel=1e-8)
    errors = moved.summary().stderr[1:] * units / power
    np.testing.assert_allclose(errors, plain.summary().stderr[1:], rtol=1e-4)


@pytest.mark.parametrize("kind", [lw.HuberRegressor, lw.QuantileRegressor])
def test_rows_that_pin_the_line_leave_the_rest_of_it_to_the_others(kind):
    X, y = heavy_tailed()
    loose, tight, unseen = (np.r_[weight, weight, np.ones(298)] for weight in (1e6, 1e20, 1e30))
    np.testing.assert_allclose(kind().fit(X, y, tight).coef_, kind().fit(X, y, loose).coef_, 1e-6)
    with pytest.raises(ValueError, match="Lower its weight"):
        kind().fit(X, y, unseen)


def test_ill_conditioned_columns_give_the_same_predictions():
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 12, 300)
    y = np.sin(x) + 0.1 * rng.standard_t(2, 300)
    raw, centred = (np.vander(values, 6)[:, :-1] for values in (x, x - 11))
    ours, expected = (lw.HuberRegressor().fit(X, y).predict(X) for X in (raw, centred))
    np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spoiled", [0, 1, 30])
def test_an_exact_line_is_found_and_only_the_rows_off_it_are_outliers(spoiled):
    rng = np.random.default_rng(0)
    seconds = 1.7e9 + rng.uniform(0, 1e7, 100)
    y = 0.002 * seconds + 7
    y[:spoiled] += rng.normal(size=spoiled) * 1e4
    model = lw.HuberRegressor().fit(seconds[:, None], y)
    assert model.coef_[0] == pytest.approx(0.002, rel=1e-12)
    assert np.flatnonzero(model.outliers_).tolist() == [*range(spoiled)]
    assert 0 < model.scale_ < 1e-6
    assert np.isnan(model.summary().stderr).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "share"), [(0.0, 0.7), (5.0, 0.7), (5.0, 1.0), (0.0, 1.0)])
def test_targets_that_mostly_tie_give_a_flat_line(value, share):
    X, y = heavy_tailed()
    y[: int(share * len(y))] = value
    model = lw.HuberRegressor().fit(X, y)
    assert (model.coef_.tolist(), model.intercept_) == ([0, 0, 0], value)
    assert (model.outliers_ == (y != value)).all()
    assert model.scale_ > 0


def test_redundant_columns_share_their_effect():
    X, y = heavy_tailed()
    a, b, c = lw.HuberRegressor().fit(X, y).coef_
    model = lw.HuberRegressor().fit(np.c_[X, 2 * X[:, 0], np.full(len(y), 3.0)], y)
    np.testing.assert_allclose(model.coef_, [a / 5, b, c, 2 * a / 5, 0], atol=1e-8)
    assert model.summary().identified.tolist() == [False, False, True, True, False, False]


def test_every_kind_of_array_gives_one_answer(monkeypatch):
    da = pytest.importorskip("dask.array")
    device = pytest.importorskip("array_api_strict")
    X, y = heavy_tailed(5000)
    X[:, 0] += 1e6
    w = np.random.default_rng(1).integers(0, 3, len(y)).astype(float)
    expected = lw.HuberRegressor().fit(X, y, w)
    monkeypatch.setattr(sums, "_RUN_VALUES", 1)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]})
    for held in (frame, sparse.csc_array(X), da.from_array(X, (2000, 3)), device.asarray(X)):
        model = lw.HuberRegressor().fit(held, y, w)
        assert (model._unmeasured is None) == (held is not frame and not sparse.issparse(held))
        np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
        np.testing.assert_allclose(model.summary().stderr, expected.summary().stderr, rtol=1e-6)
        assert (model.outliers_ == expected.outliers_).all()


def test_a_warm_start_saves_steps_and_too_few_steps_warn():
    X, y = heavy_tailed()
    model = lw.HuberRegressor(warm_start=True).fit(X, y + 1e3 * (X[:, 0] > 1))
    cold = model.n_iter_
    assert model.fit(X, y + 1e3 * (X[:, 0] > 1)).n_iter_ < cold
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        lw.HuberRegressor(max_iter=1).fit(X, y)


@pytest.mark.parametrize("bad", [{"epsilon": 0.9}, {"alpha": -1}, {"tol": "a"}, {"max_iter": 1.5}])
def test_bad_parameters_are_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        lw.HuberRegressor(**bad).fit(*heavy_tailed())


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC3", "cluster"])
def test_the_errors_are_the_sandwich_of_the_line_and_the_scale(cov):
    X, y = heavy_tailed()
    y, n = np.abs(y), len(y)
    w, groups = np.random.default_rng(1).uniform(1, 3, n), np.arange(n) % 40
    model = lw.HuberRegressor().fit(X, y, w)
    Z, z = np.c_[np.ones(n), X], (y - model.predict(X)) / model.scale_
    slopes, inside = z.clip(-1.35, 1.35), np.c_[Z, z] * ~model.outliers_[:, None]
    scores = np.c_[Z * slopes[:, None], (slopes**2 - 1) / 2] * w[:, None]
    factor = {"HC1": n / (n - 4), "cluster": 40 / 39 * (n - 1) / (n - 4)}.get(cov, 1)
    if cov == "HC3":
        scores /= 1 - (w * np.vecdot(Z @ np.linalg.inv(Z.T * w @ Z), Z))[:, None]
    if cov == "cluster":
        scores = np.eye(40)[groups].T @ scores
    moves = model.scale_ * scores @ np.linalg.inv(inside.T * w @ inside)[:, :4]
    summary = model.summary(X, y, w, cov=cov, groups=groups if cov == "cluster" else None)
    np.testing.assert_allclose(summary.covariance, factor * moves.T @ moves, rtol=1e-7)
    np.testing.assert_array_equal(summary.coef, [model.intercept_, *model.coef_])
    assert summary.test("x0 = 0").f_statistic == pytest.approx(summary.t[1] ** 2)
    assert summary.r2 == pytest.approx(model.score(X, y, w))
    assert np.isnan([summary.aic, summary.adjusted_r2, summary.residual_sd]).all()


def test_a_term_of_one_row_has_no_error():
    X, y = heavy_tailed()
    summary = lw.HuberRegressor().fit(np.c_[X, np.arange(len(y)) == 0], y).summary()
    assert np.isnan(summary.stderr).tolist() == [False] * 4 + [True]


def test_a_pickle_holds_the_errors_and_no_rows():
    X, y = heavy_tailed(3000)
    saved = pickle.dumps(lw.HuberRegressor().fit(X, y))
    expected = lw.HuberRegressor().fit(X, y).summary(X, y)
    np.testing.assert_array_equal(pickle.loads(saved).summary().stderr, expected.stderr)
    assert len(saved) < y.nbytes


def test_errors_are_never_taken_from_other_rows_or_from_least_squares():
    X, y = heavy_tailed()
    model = lw.HuberRegressor().fit(X, y)
    with pytest.raises(ValueError, match="those very rows"):
        model.summary(X, y[::-1])
    with pytest.raises(ValueError, match="only for least squares"):
        model.summary(cov="nonrobust")
    with pytest.raises(ValueError, match="holds for least squares"):
        model.predict_interval(X)
    assert "penalty" in str(lw.HuberRegressor(alpha=1).fit(X, y).summary())


@pytest.mark.parametrize("kind", [lw.HuberRegressor, lw.QuantileRegressor])
def test_arrays_that_are_written_to_after_the_fit_never_give_other_errors(kind, monkeypatch):
    (X, y), w = heavy_tailed(), np.ones(300)
    X[0, 0] = y[0] = 1e9  # beside which a summary sees no other row
    expected = kind().fit(X, y, w).summary().stderr
    small = kind().fit(X, y, w)
    monkeypatch.setattr(kept_rows, "_COPIED_VALUES", 100)
    large, stale, gapped = (kind().fit(X, y, w) for _ in range(3))
    y[1:] += 1
    w[1:] = 0
    np.testing.assert_allclose(large.summary().stderr, expected)
    X[1:, 0] *= 2
    np.testing.assert_allclose(small.summary().stderr, expected)
    with pytest.raises(ValueError, match="X has changed"):
        stale.summary()
    X[1:, 0] /= 2
    X[1] = np.nan
    with pytest.raises(ValueError, match="X has changed"):
        pickle.loads(pickle.dumps(gapped)).summary()
