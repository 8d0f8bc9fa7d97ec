import itertools
import pickle
import tracemalloc
import warnings

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
SHAPES = {"tall": (120, 12), "square": (70, 70), "wide": (30, 200), "sparse": (80, 300)}


def make(kind, seed=0):
    rng = np.random.default_rng(seed)
    n, p = SHAPES[kind]
    X = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1)) + 1
    if kind == "sparse":
        X *= rng.random((n, p)) < 0.1
    y = X[:, :5] @ [3, -2, 1.5, 1, -1] + 4 + rng.normal(size=n)
    return sparse.csr_array(X) if kind == "sparse" else X, y, rng.random(n) + 0.1


def objective(model, X, y, w=None):
    error = np.average((y - model.predict(X)) ** 2, weights=w) / 2
    l1, l2 = np.abs(model.coef_).sum(), model.coef_ @ model.coef_ / 2
    return error + model.alpha * (model.l1_ratio * l1 + (1 - model.l1_ratio) * l2)


def exact_lasso(X, y, alpha):
    """Try every pattern of signs at 80 digits, and keep the one that is optimal."""
    n, p = X.shape
    with mpmath.workdps(80):
        rows = np.vectorize(mpmath.mpf)(np.c_[X, y])
        rows -= rows.sum(axis=0) / n
        products = rows.T @ rows / n
        for signs in map(np.array, itertools.product([-1, 0, 1], repeat=p)):
            used, coef = np.flatnonzero(signs), np.zeros(p, object)
            if len(used):
                system = mpmath.matrix(products[np.ix_(used, used)].tolist())
                rhs = products[used, p] - alpha * signs[used]
                coef[used] = list(mpmath.inverse(system) * mpmath.matrix(rhs.tolist()))
            slopes = products[:p, p] - products[:p, :p] @ coef
            if (coef[used] * signs[used] > 0).all() and (abs(slopes[signs == 0]) <= alpha).all():
                return coef.astype(float)
    raise AssertionError("no pattern of signs is optimal")


@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4, 0.0])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_objective_is_scikit_learns_or_lower(kind, l1_ratio, options, weighted):
    X, y, w = make(kind)
    w = np.where(np.arange(len(w)) % 9, w, 0) if weighted else None
    options = {"alpha": 0.05, "l1_ratio": l1_ratio, **options}
    with warnings.catch_warnings(action="ignore"):
        theirs = linear_model.ElasticNet(tol=1e-13, max_iter=5000, **options).fit(X, y, w)
    best = objective(theirs, X, y, w)
    tight, default = (lw.ElasticNet(**more, **options).fit(X, y, w) for more in (TIGHT, {}))
    assert objective(tight, X, y, w) <= best * (1 + 1e-12)
    assert not (options.get("positive") and tight.coef_.min() < 0)
    best = objective(tight, X, y, w)
    excess = objective(default, X, y, w) - best
    assert excess <= default.dual_gap_ + 1e-12 * best
    assert default.dual_gap_ <= 1.001e-4 * best


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_shapes_are_scikit_learns(kind, targets):
    X, y, _ = make(kind)
    y = y if not targets else np.outer(y, np.arange(1, targets[0] + 1))
    ours, theirs = (lib.Lasso(0.2, **TIGHT).fit(X, y) for lib in (lw, linear_model))
    for name in ("coef_", "intercept_", "n_iter_", "dual_gap_", "sparse_coef_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8, strict=True)


@pytest.mark.parametrize("alpha", [1e-9, 1e-5, 1e-2, 10.0])
@pytest.mark.parametrize("kind", ["raw powers", "mixed units", "near copies", "timestamps"])
def test_hard_columns_get_the_exact_answer(kind, alpha, request):
    rng = np.random.default_rng(1)
    z = rng.normal(size=(50, 4))
    year = 2000 + 10 * z[:, 0]
    X = {
        "raw powers": np.c_[year, year**2, year**3, year**4],
        "mixed units": z * [1e-9, 1, 1e9, 1e30],
        "near copies": np.c_[z[:, 0], z[:, 0] + 1e-7 * z[:, 1], z[:, 2:]],
        "timestamps": np.round(z * 1000) + np.array([1.7e15, 1e9, 0, -1e12]),
    }[kind]
    y = z @ [1, 2, -1, 0.5] + z[:, 0] ** 3 + rng.normal(size=50)
    expected = exact_lasso(X, y, alpha)
    assert_allclose(lw.Lasso(alpha).fit(X, y).coef_, expected, rtol=1e-6)
    request.getfixturevalue("uncompiled")
    assert_allclose(lw.Lasso(alpha).fit(X, y).coef_, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "redundant"])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"positive": True}], ids=str)
def test_tuning_needs_no_compilation(kind, options, request):
    X, y, w = make("tall" if kind == "redundant" else kind)
    if kind == "redundant":
        X = np.c_[X, X[:, 0], np.ones(len(y)), np.eye(4)[np.arange(len(y)) % 4]]
    model = lw.ElasticNetCV(alphas=20, eps=0.01, cv=2, **TIGHT, **options)
    errors, predictions = model.fit(X, y, w).mse_path_, model.predict(X)
    request.getfixturevalue("uncompiled")
    assert_allclose(model.fit(X, y, w).mse_path_, errors, rtol=1e-8)
    assert_allclose(model.predict(X), predictions, atol=1e-8)


@pytest.mark.parametrize(
    ("n", "p", "offset", "alpha"), [(60, 100, 0, 1e-10), (250, 440, 0.7, 1e-5)]
)
def test_a_slight_penalty_on_wide_rows_ends_at_the_minimum(n, p, offset, alpha):
    rng = np.random.default_rng(1)
    X = rng.integers(0, 2, (n, p)) + offset
    y = X @ rng.normal(size=p)
    model = lw.Lasso(alpha, max_iter=2000).fit(X, y)
    slopes = (y - model.predict(X)) @ (X - X.mean(axis=0)) / (n * alpha)
    assert np.count_nonzero(model.coef_) < n
    assert np.abs(slopes).max() == pytest.approx(1, rel=1e-2)


@pytest.mark.parametrize("unit", [1, 1e60])
def test_sweeps_in_float32_still_end_at_the_minimum(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 300))
    y = X @ rng.normal(size=300) + rng.normal(size=400)
    model = lw.Lasso(0.1 * unit, tol=1e-12).fit(X * unit, y)
    slopes, used = (y - model.predict(X * unit)) @ X / 40, model.coef_ != 0
    assert_allclose(slopes[used], np.sign(model.coef_[used]), atol=1e-9)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-100, 1), (1e100, 1e-30), (1, 1e100)])
def test_units_only_rescale_the_answer(kind, x_unit, y_unit):
    X, y, _ = make(kind)
    scaled = lw.LassoCV(alphas=10).fit(X * x_unit, y * y_unit)
    plain = lw.LassoCV(alphas=10).fit(X, y)
    assert scaled.alpha_ == pytest.approx(plain.alpha_ * x_unit * y_unit, rel=1e-9, abs=0)
    assert_allclose(scaled.coef_ * x_unit / y_unit, plain.coef_, atol=1e-7)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_a_vast_offset_changes_only_the_intercept(kind):
    X, y, w = make(kind)
    form = sparse.csc_array if kind == "sparse" else np.asarray
    X = np.round(8 * (X.toarray() if kind == "sparse" else X))
    moved = X + np.eye(1, X.shape[1]) * 1e14
    plain, shifted = (lw.Lasso(0.5, **TIGHT).fit(form(A), y, w) for A in (X, moved))
    assert plain.coef_[0] != 0
    assert_allclose(shifted.coef_, plain.coef_, atol=1e-10)


def test_a_wide_column_in_vast_units_is_as_good_as_unpenalised():
    X, y, _ = make("wide")
    basis = np.linalg.qr(np.c_[np.ones(len(y)), X[:, 0]])[0]
    rest, target = (v - basis @ (basis.T @ v) for v in (X[:, 1:], y))
    X[:, 0] *= 1e25
    expected = linear_model.Lasso(0.1, **TIGHT).fit(rest, target).coef_
    assert_allclose(lw.Lasso(0.1).fit(X, y).coef_[1:], expected, atol=1e-6)


def test_copies_constants_and_a_full_set_of_indicators_reach_the_minimum():
    X, y, _ = make("tall")
    X = np.c_[X, X[:, 0], -X[:, 1], np.full(len(y), 0.1), np.eye(4)[np.arange(len(y)) % 4]]
    y = y + 3 * (np.arange(len(y)) % 4)
    for alpha in (1e-6, 1e-2):
        ours = lw.Lasso(alpha).fit(X, y)
        with warnings.catch_warnings(action="ignore"):
            theirs = linear_model.Lasso(alpha, **TIGHT).fit(X, y)
        assert objective(ours, X, y) <= objective(theirs, X, y) * (1 + 1e-11)
        assert ours.coef_[14] == 0


@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_no_penalty_is_least_squares(kind):
    X, y, _ = make(kind)
    assert_allclose(lw.Lasso(0).fit(X, y).coef_, lw.LinearRegression().fit(X, y).coef_, rtol=1e-12)


@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_streams_and_merges_give_the_answer_of_fit(kind):
    X, y, w = make(kind)
    whole = lw.ElasticNet(0.05, **TIGHT).fit(X, y, w)
    stream = lw.ElasticNet(0.05, **TIGHT).fit(X[:7], y[:7], w[:7])
    stream = pickle.loads(pickle.dumps(stream.partial_fit(X[7:20], y[7:20], w[7:20])))
    stream.merge(lw.LinearRegression().fit(X[20:], y[20:], w[20:]))
    assert_allclose(stream.coef_, whole.coef_, atol=1e-10)
    assert stream.intercept_ == pytest.approx(whole.intercept_, abs=1e-9)


def test_running_out_of_passes_warns_and_a_warm_start_carries_on():
    X, y, _ = make("wide")
    model = lw.Lasso(0.01, max_iter=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.fit(X, y)
    assert (model.n_iter_, model.dual_gap_ > 1e-4) == (1, True)
    model.set_params(max_iter=1000).fit(X, y)
    assert model.set_params(max_iter=1).fit(X, y).dual_gap_ < 1e-8
    assert model.set_params(max_iter=1000).fit(X[:, :90], y).coef_.shape == (90,)


def test_a_hundred_thousand_sparse_columns_take_little_memory():
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 100_000), density=2e-4, rng=rng, format="csr")
    y = X @ (rng.normal(size=100_000) * (rng.random(100_000) < 0.01)) + 1
    lw.Lasso().fit(X[:9], y[:9])  # compiling takes memory too
    tracemalloc.start()
    ours = lw.Lasso(2e-5).fit(X, y)
    tuned = lw.LassoCV(alphas=5, eps=0.1, cv=2).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert tuned.mse_path_.shape == (5, 2)
    slopes = (y - ours.predict(X)) @ X / (2000 * 2e-5)
    assert np.count_nonzero(ours.coef_) > 100
    assert np.abs(slopes).max() < 1.001
    assert_allclose(slopes[ours.coef_ != 0], np.sign(ours.coef_[ours.coef_ != 0]), atol=1e-3)


@pytest.mark.parametrize("kind", ["tall", "wide"])
@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, pd.DataFrame, pl.DataFrame, sparse.csc_matrix, sparse.coo_array, np.int32],
    ids=lambda form: form.__name__,
)
def test_every_kind_of_input_gives_the_same_answer_and_is_left_unchanged(kind, form):
    X, y, w = make(kind)
    X = np.round(3 * X)
    for model in (lw.Lasso(0.1, **TIGHT), lw.LassoCV(alphas=5, **TIGHT), lw.RidgeCV()):
        expected, given = model.fit(X, y, w).coef_, form(X.copy())
        assert_allclose(model.fit(given, y, w).coef_, expected, atol=1e-8)
        assert np.array_equal(given.toarray() if sparse.issparse(given) else given, X)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
@pytest.mark.parametrize(
    "model", [lw.Lasso(), lw.LassoCV(), lw.RidgeCV(), lw.RidgeCV(cv=3)], ids=repr
)
def test_a_bad_value_is_named_by_its_place_in_the_whole_table(kind, model):
    X, y, _ = make(kind)
    X = X.tolil() if kind == "sparse" else X
    X[25, 3] = np.nan
    with pytest.raises(ValueError, match="NaN in column 3, row 25"):
        model.fit(X.tocsc() if kind == "sparse" else X, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lw.Lasso(-1), "alpha must be"),
        (lw.ElasticNet(l1_ratio=2), "l1_ratio must be"),
        (lw.Lasso(max_iter=0), "max_iter must be"),
        (lw.LassoCV(alphas=[1, np.nan]), "alphas must be"),
        (lw.LassoCV(cv=1), "cv must be"),
        (lw.LassoCV(cv=500), "500 folds"),
        pytest.param(lw.LassoCV(cv=iter([])), "no folds", id="used-up folds"),
        (lw.ElasticNetCV(l1_ratio=0), "List the alphas"),
    ],
    ids=repr,
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make("tall")[:2])


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"cv": KFold(3, shuffle=True, random_state=0), "positive": True}),
        ("LassoCV", {"cv": TimeSeriesSplit(2), "fit_intercept": False}),
        ("ElasticNetCV", {"cv": ShuffleSplit(2, random_state=0), "l1_ratio": [0.3, 0.9]}),
        ("ElasticNetCV", {"cv": 3, "l1_ratio": [0, 1], "alphas": [0.1, 3, 0.5]}),
    ],
)
def test_tuning_agrees_with_scikit_learn(kind, name, options):
    X, y, w = make(kind)
    options = {"alphas": 8, "eps": 0.02, **TIGHT, **options}
    ours = getattr(lw, name)(**options).fit(X, y, w)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(linear_model, name)(**options).fit(X, y, w)
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        mine, expected = (np.asarray(getattr(m, attribute), float) for m in (ours, theirs))
        assert_allclose(mine, expected, rtol=1e-5, atol=1e-7, strict=True, err_msg=attribute)
    assert ours.l1_ratio_ == getattr(theirs, "l1_ratio_", 1)


def test_default_tuning_follows_the_exact_path():
    X, y = load_diabetes(return_X_y=True)
    ours, exact = lw.LassoCV().fit(X, y), linear_model.LassoCV(**TIGHT).fit(X, y)
    assert_allclose(ours.mse_path_, exact.mse_path_, rtol=1e-8)
    assert_allclose(ours.coef_, exact.coef_, atol=1e-6)
    assert "invalid" in str(ours.summary())


def test_fold_errors_survive_raw_powers_and_a_near_perfect_fit():
    rng = np.random.default_rng(0)
    year = 2000 + 10 * rng.normal(size=60)
    X, y = np.c_[year, year**2, year**3], (year - 2000) ** 3 + 1e-2 * rng.normal(size=60)
    alphas, groups = [1e-3, 1e-9, 1e-14], np.arange(60) % 3
    model = lw.LassoCV(alphas=alphas, cv=GroupKFold(3)).fit(X, y, groups=groups)
    for fold, (train, test) in enumerate(GroupKFold(3).split(X, y, groups)):
        for at, alpha in enumerate(alphas):
            coef = exact_lasso(X[train], y[train], alpha)
            residuals = y[test] - y[train].mean() - (X[test] - X[train].mean(axis=0)) @ coef
            assert model.mse_path_[at, fold] == pytest.approx(np.mean(residuals**2), rel=1e-3)


def test_a_constant_target_and_a_weightless_fold():
    X, y, _ = make("tall")
    flat = lw.LassoCV().fit(X, np.full(len(y), 0.1))
    assert (flat.coef_.any(), flat.intercept_) == (False, 0.1)
    gap = lw.LassoCV(cv=4).fit(X, y, np.arange(120) >= 30)
    assert np.isnan(gap.mse_path_[:, 0]).all()
    assert_allclose(gap.coef_, lw.LassoCV(cv=3).fit(X[30:], y[30:]).coef_, atol=1e-9)


@pytest.mark.parametrize("alpha", [0.3, 1e-5])
def test_a_nearly_square_table_is_solved_and_can_stream_on(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 250)) + rng.normal(size=(300, 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=300)

    def objective(model):
        return np.mean((model.predict(X) - y) ** 2) / 2 + alpha * np.abs(model.coef_).sum()

    least = objective(lw.Lasso(alpha, tol=1e-10).partial_fit(X, y))
    assert objective(lw.Lasso(alpha).fit(X, y)) <= least * (1 + 1e-4)
    streamed = lw.Lasso(alpha).fit(X[:280], y[:280]).partial_fit(X[280:], y[280:])
    assert objective(streamed) <= least * (1 + 1e-4)
