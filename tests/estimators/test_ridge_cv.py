import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit

import leastwise as lw
from leastwise.solvers.exact import ridge_path

ALPHAS = [30.0, 0.01, 1.0, 1000.0]
SHAPES = {"tall": (90, 8), "wide": (25, 120), "sparse tall": (300, 70), "sparse wide": (40, 150)}


def make(kind, targets=()):
    rng = np.random.default_rng(0)
    n, p = SHAPES[kind]
    X = rng.normal(size=(n, p)) + 1
    if "sparse" in kind:
        X *= rng.random((n, p)) < 0.04
    noise = rng.normal(size=(n, *targets)) * (1 + 4 * np.arange(*targets or [1]))
    y = X @ rng.normal(size=(p, *targets)) + 5 + noise
    return sparse.csr_array(X) if "sparse" in kind else X, y, rng.random(n) + 0.1


def exact_left_out(X, y, alpha):
    """Each row's leave-one-out residual, at 120 digits."""
    n = len(y)
    with mpmath.workdps(120):
        rows = np.vectorize(mpmath.mpf)(X)
        # A constant column this large is an intercept with no penalty.
        kernel = mpmath.matrix((rows @ rows.T + mpmath.mpf(10) ** 80).tolist())
        inverse = (kernel + alpha * mpmath.eye(n)) ** -1
        duals = inverse * mpmath.matrix(y.tolist())
        return np.array([float(duals[i] / inverse[i, i]) for i in range(n)])


def assert_same(ours, theirs, names):
    for name in names:
        mine, expected = (np.asarray(getattr(model, name), float) for model in (ours, theirs))
        assert_allclose(mine, expected, rtol=1e-7, atol=1e-8, strict=True, err_msg=name)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize(
    ("options", "weighted", "targets"),
    [
        ({}, False, ()),
        ({}, True, (1,)),
        ({}, True, (3,)),
        ({"fit_intercept": False}, True, (3,)),
        ({"alpha_per_target": True}, False, (3,)),
        ({"scoring": "neg_mean_absolute_error"}, True, ()),
        ({"scoring": "neg_mean_absolute_error"}, False, (3,)),
        ({"scoring": "r2", "alpha_per_target": True}, True, (3,)),
    ],
)
def test_leave_one_out_agrees_with_scikit_learn(kind, targets, options, weighted):
    X, y, w = make(kind, targets)
    ours, theirs = (
        lib.RidgeCV(ALPHAS, store_cv_results=True, **options).fit(X, y, w if weighted else None)
        for lib in (lw, linear_model)
    )
    assert_same(ours, theirs, ["alpha_", "best_score_", "cv_results_", "coef_", "intercept_"])
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize(
    ("options", "targets"),
    [
        ({"cv": 4}, ()),
        ({"cv": KFold(3, shuffle=True, random_state=0), "fit_intercept": False}, (2,)),
        ({"cv": TimeSeriesSplit(2), "scoring": "neg_root_mean_squared_error"}, (2,)),
        ({"cv": 3, "scoring": make_scorer(mean_absolute_error, greater_is_better=False)}, (1,)),
    ],
)
def test_folds_agree_with_scikit_learn(kind, options, targets):
    X, y, w = make(kind, targets)
    dense = X.toarray() if "sparse" in kind else X  # scikit-learn stops early on sparse input
    theirs = linear_model.RidgeCV(ALPHAS, **options).fit(dense, y, w)
    ours = lw.RidgeCV(ALPHAS, **options).fit(X, y, w)
    assert_same(ours, theirs, ["alpha_", "best_score_", "coef_", "intercept_"])


@pytest.mark.parametrize("p", [4, 30])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "kind", ["mixed units", "offsets", "raw powers", "lone row", "copied rows", "copied columns"]
)
def test_leave_one_out_is_exact_on_hard_columns(kind, form, p):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(14, p))
    y = X[:, :4].sum(axis=1) + rng.normal(size=14)
    if kind == "mixed units":
        X[:, :3] *= [1e12, 1e-6, 1e7]
    elif kind == "offsets":
        X[:, :2] = np.round(X[:, :2] * 100) + np.array([1.7e15, -1e9])
        y += 1e9
    elif kind == "raw powers":
        X[:, :3] = (2000 + 10 * X[:, :1]) ** [1, 2, 3]
    elif kind == "lone row":
        X[:, 0], X[3, 1] = 1e8 * (np.arange(14) == 5), 1e9
    elif kind == "copied rows":
        X[7] = X[2]
        X *= 1e4
    else:
        X[:, 1] = X[:, 0] = 1e4 * X[:, 0]
    alphas = [1e-10, 1e-3, 10.0, 1e8]
    model = lw.RidgeCV(alphas, store_cv_results=True).fit(form(X), y)
    expected = np.array([exact_left_out(X, y, alpha) for alpha in alphas]).T
    assert_allclose(np.sqrt(model.cv_results_), np.abs(expected), rtol=1e-5)
    assert_allclose(model.coef_, lw.Ridge(model.alpha_).fit(X, y).coef_, rtol=1e-6)


def test_many_blocks_and_threads_give_the_errors_of_real_refits():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(30_000, 40)), rng.random(30_000)
    y = X.sum(axis=1) + rng.normal(size=30_000)
    model = lw.RidgeCV([1e4, 1.0], store_cv_results=True).fit(X, y, w)
    assert model.best_score_ == pytest.approx(-model.cv_results_[:, 1].mean(), rel=1e-12)
    for row in (0, 15_000, 29_999):
        refit = lw.Ridge(1e4).fit(X, y, w * (np.arange(30_000) != row))
        error = w[row] * (y[row] - refit.predict(X[[row]])[0]) ** 2
        assert model.cv_results_[row, 0] == pytest.approx(error, rel=1e-9)


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_zero_weight_drops_its_row(kind, scoring):
    X, y, w = make(kind)
    w[:5], y[:5] = 0, 1e30
    ours = lw.RidgeCV(ALPHAS, scoring=scoring).fit(X, y, w)
    assert_same(ours, lw.RidgeCV(ALPHAS, scoring=scoring).fit(X[5:], y[5:], w[5:]), ["coef_"])


def test_one_fold_a_row_is_leave_one_out():
    X, y, _ = make("tall")
    folds = lw.RidgeCV(ALPHAS, cv=LeaveOneOut(), scoring="neg_mean_squared_error").fit(X, y)
    assert_same(folds, lw.RidgeCV(ALPHAS).fit(X, y), ["alpha_", "best_score_"])


@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_folds_may_try_no_penalty(kind):
    X, y, _ = make(kind)
    expected = lw.cross_validate(lw.LinearRegression(), X, y)["test_score"].mean()
    assert lw.RidgeCV([0], cv=5).fit(X, y).best_score_ == pytest.approx(expected, rel=1e-9)


def test_too_large_for_leave_one_out_is_refused_and_folds_work():
    X = sparse.random_array((9000, 100_000), density=2e-5, rng=0, format="csr")
    y = X @ np.ones(100_000)
    with pytest.raises(ValueError, match=r"Use folds: RidgeCV\(cv=5\)"):
        lw.RidgeCV().fit(X, y)
    expected = lw.cross_validate(lw.Ridge(), X, y, cv=2)["test_score"].mean()
    assert lw.RidgeCV([1.0], cv=2).fit(X, y).best_score_ == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [0, 1]}, "above zero"),
        ({"alphas": []}, "alphas must be"),
        ({"cv": 3, "alpha_per_target": True}, "leave-one-out only"),
        ({"cv": LeaveOneOut()}, "No fold can be scored"),
        ({"scoring": "best"}, "not a valid scoring"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lw.RidgeCV(**options).fit(*make("tall")[:2])


def rare_levels(rng):
    """Levels that one row alone has, beside indicators of common ones which add up to 1."""
    common = np.eye(3)[np.arange(40) % 3]
    return np.hstack([rng.normal(size=(40, 3)) * [1, 1e4, 1e-3], common, np.eye(40, 8)])


LONE_ROWS = {
    "rare levels": rare_levels,
    "coded in reverse": lambda rng: 1 - rare_levels(rng),
    "mixed": lambda rng: rare_levels(rng).round() @ rng.integers(-2, 3, (14, 14)),
    "outliers": lambda rng: rng.normal(size=(20, 4)) + 1e9 * np.eye(20, 4),
    "every row": lambda rng: rng.normal(size=(9, 8)),
}


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", LONE_ROWS)
def test_rows_that_alone_fix_a_direction_match_their_refits(kind, fit_intercept):
    rng = np.random.default_rng(0)
    X, alphas = LONE_ROWS[kind](rng), [1e-40, 1e-14, 1e-11, 1e-10]
    y, w = rng.normal(size=(len(X), 2)), rng.random(len(X)) + 0.5
    model = lw.RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True).fit(X, y, w)
    for row in range(4):
        rest = np.arange(len(X)) != row
        for at, alpha in enumerate(alphas):
            refit = lw.Ridge(alpha, fit_intercept=fit_intercept).fit(X[rest], y[rest], w[rest])
            expected = w[row] * (y[row] - refit.predict(X[[row]])[0]) ** 2
            np.testing.assert_allclose(model.cv_results_[row, :, at], expected, rtol=1e-6)


@pytest.mark.parametrize("alpha", [2e-8, 2e-7, 2e-6])
def test_rows_of_nearly_full_leverage_keep_their_digits(alpha):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(200, 4)), np.eye(200, 4)])
    y = 100 * X[:, 0] + rng.normal(size=200)
    errors = lw.RidgeCV([alpha], store_cv_results=True).fit(X, y).cv_results_[:, 0]
    for row in range(4):
        refit = lw.Ridge(alpha).fit(np.delete(X, row, 0), np.delete(y, row))
        assert errors[row] == pytest.approx((y[row] - refit.predict(X[[row]])[0]) ** 2, rel=2e-6)


def test_rare_levels_cost_no_factorisation_each(monkeypatch):
    X, calls, factor = np.eye(300, 100), [], ridge_path.factor_features
    monkeypatch.setattr(ridge_path, "factor_features", lambda *a: calls.append(a) or factor(*a))
    lw.RidgeCV(np.logspace(-10, 2, 13)).fit(X, np.arange(300.0))
    assert len(calls) < 10
