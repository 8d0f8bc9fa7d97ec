import operator
from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import leastwise as lw
from leastwise.matrices.columns import Columns
from leastwise.moments.summarize import summarize
from leastwise.solvers.choose import solve_robust
from leastwise.solvers.method import Method
from leastwise.solvers.robust.problem import Chunk
from leastwise.solvers.robust.quantile import passes, simplex, vertex
from tests.oracle import exact_quantile, terms

COLUMNS = ["normal", "whole", "levels", "rare", "far", "redundant", "powers"]
TARGETS = ["noisy", "whole", "line", "half zero", "floored", "two scales", "tenths", "half on line"]


def hard_rows(columns, target, n, p=3):
    rng = np.random.default_rng([COLUMNS.index(columns), TARGETS.index(target)])
    X, rare = rng.normal(size=(n, p)), np.ones(n, int)
    rare[rng.choice(n, 2 * p, replace=False)] = np.arange(2 * p) % (p + 1)
    X = {
        "normal": X,
        "whole": rng.integers(3, size=(n, p)) * 1.0,
        "levels": np.eye(p + 1)[rng.integers(p + 1, size=n)],
        "rare": np.c_[X[:, 0], np.eye(p + 1)[rare][:, 1:]],
        "far": rng.standard_cauchy(size=(n, p)),
        "redundant": np.c_[X.round(), X.round().sum(axis=1), np.ones(n)],
        "powers": rng.random((n, 1)) ** np.arange(1, p + 1),
    }[columns]
    line, noise = X @ rng.integers(1, 4, size=X.shape[1]), rng.standard_t(2, n)
    half = rng.random(n) < 0.5
    return X, {
        "noisy": line + noise,
        "whole": np.round(line + noise),
        "line": line + 2,
        "half zero": (line + noise) * half,
        "floored": np.maximum(line + noise - np.median(line), 0),
        "two scales": line + noise * np.where(X[:, 0] > 0, 1e-5, 1),
        "tenths": np.round(0.1 * (line + noise), 1),
        "half on line": 0.1 * line + 0.3 + noise * half,
    }[target]


def least_loss(X, y, weights, quantile, alpha=0.0, fit_intercept=True):
    """From the dual program, by HiGHS."""
    bounds, tight = np.c_[(quantile - 1) * weights, quantile * weights], 1e-10
    return -linprog(
        -y, np.r_[X.T, -X.T], np.full(2 * X.shape[1], alpha * weights.sum()),
        np.full((1, len(y)), float(fit_intercept)), [0], bounds,
        options={"primal_feasibility_tolerance": tight, "dual_feasibility_tolerance": tight},
    ).fun  # fmt: skip


def loss(model, X, y, weights):
    residuals, q = y - model.predict(X), model.quantile
    penalty = model.alpha * weights.sum() * np.abs(model.coef_).sum()
    return weights @ np.maximum(q * residuals, (q - 1) * residuals) + penalty


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("target", TARGETS)
def test_the_loss_is_the_least(columns, target):
    X, y = hard_rows(columns, target, 120)
    counts = np.random.default_rng(0).integers(4, size=120) * 1.0
    for weights, given, settings in [
        (np.ones(120), X, {"quantile": 0.5}),
        (counts, sparse.csr_array(X), {"quantile": 0.999, "fit_intercept": False}),
        (counts, X, {"quantile": 0.25, "alpha": 0.025}),
    ]:
        model = lw.QuantileRegressor(**settings).fit(given, y, weights)
        least = least_loss(X, y, weights, **settings)
        assert loss(model, X, y, weights) == pytest.approx(least, rel=1e-9, abs=1e-10)


@pytest.mark.parametrize(
    ("x_units", "x_offsets", "y_unit", "y_offset", "spread"),
    [
        ([1, 1], [0, 0], 1, 0, 0),
        ([1e-60, 1e60], [0, 0], 1e-80, 0, 0),
        ([1, 1e-3], [1.7e12, 1e6], 1, 0, 0),
        ([1, 1], [0, 0], 1, 1e12, 0),
        ([1, 1], [0, 0], 1, 0, 12),
    ],
)
@pytest.mark.parametrize("quantile", [1e-12, 0.5, 0.75])
def test_the_line_is_the_exact_vertex(x_units, x_offsets, y_unit, y_offset, spread, quantile):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(8, 2))
    y = (X @ [1, 2] + rng.standard_cauchy(8)) * y_unit + y_offset
    X, weights = X * x_units + x_offsets, 10 ** (spread * rng.random(8))
    model = lw.QuantileRegressor(quantile=quantile).fit(X, y, weights)
    np.testing.assert_allclose(terms(model), exact_quantile(X, y, quantile, weights), rtol=1e-15)


def test_of_equal_lines_the_lowest_is_taken_in_any_order():
    X, y = np.repeat([[0.0], [1.0]], 4, axis=0), np.array([1, 2, 3, 4, 10, 20, 30, 40.0])
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(8)
        assert terms(lw.QuantileRegressor().fit(X[order], y[order])).tolist() == [2, 18]


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("target", TARGETS)
def test_the_ways_for_many_terms_lead_to_the_same_line(columns, target, monkeypatch):
    X, y = hard_rows(columns, target, 4500 if target == "whole" else 150, p=8)
    expected = lw.QuantileRegressor(quantile=0.3).fit(X, y).predict(X)
    monkeypatch.setattr(vertex, "_MANY_TERMS", 2)
    monkeypatch.setattr(vertex, "_WHITENED_SPARSE_TERMS", 2)
    monkeypatch.setattr(vertex, "_SPARSE", 0.3)
    found = lw.QuantileRegressor(quantile=0.3).fit(X, y).predict(X)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_an_outlier_of_any_size_has_the_same_pull():
    X, y = hard_rows("normal", "noisy", 200)
    near, far = (lw.QuantileRegressor().fit(X, np.r_[size, y[1:]]) for size in (1e3, 1e100))
    np.testing.assert_array_equal(terms(near), terms(far))


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(weight):
    X, y = hard_rows("normal", "noisy", 200)
    plain, weighted = (lw.QuantileRegressor().fit(X, y, w) for w in (None, np.full(200, weight)))
    np.testing.assert_array_equal(terms(plain), terms(weighted))


def test_redundant_columns_share_their_coefficient():
    X, y = hard_rows("normal", "noisy", 100, p=1)
    one, two = (lw.QuantileRegressor().fit(table, y) for table in (X, np.c_[X, X + 5]))
    np.testing.assert_allclose(two.coef_, np.repeat(one.coef_ / 2, 2), rtol=1e-12)


@pytest.mark.parametrize(("n", "p"), [(10, 30), (30, 260), (150, 80)])
@pytest.mark.parametrize("alpha", [0, 0.02])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_columns(n, p, alpha, form):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.3)
    X[:3] = X[3]  # so that no line passes through every row
    y, weights = X[:, :4].sum(axis=1) + rng.standard_t(2, n), rng.integers(1, 4, size=n) * 1.0
    model = lw.QuantileRegressor(quantile=0.7, alpha=alpha).fit(form(X), y, weights)
    least = least_loss(X, y, weights, 0.7, alpha)
    assert loss(model, X, y, weights) == pytest.approx(least, rel=1e-9)
    assert not alpha or np.count_nonzero(model.coef_) < min(n, p)


def test_the_pivots_are_the_same_without_numba(monkeypatch):
    X, y = hard_rows("whole", "whole", 200)
    compiled = lw.QuantileRegressor().fit(X, y)
    monkeypatch.setattr(vertex, "pivot", simplex.pivot.__wrapped__)
    np.testing.assert_array_equal(terms(lw.QuantileRegressor().fit(X, y)), terms(compiled))


class InParts:
    """Notes the most rows that any pass came back with."""

    whole, most_kept = None, 0

    def __init__(self, X, y, count):
        pairs = zip(np.array_split(X, count), np.array_split(y, count), strict=True)
        self.chunks = [Chunk(Columns([X]), y, None) for X, y in [*pairs, (X[:0], y[:0])]]

    def reduce(self, of):
        total = reduce(operator.iadd, map(of, self.chunks))
        kept = sum(len(part.rows) for part in getattr(total, "parts", ()))
        self.most_kept = max(self.most_kept, kept)
        return total


@pytest.mark.parametrize(
    ("columns", "target", "quantile", "copies"),
    [
        ("normal", "noisy", 0.9, 1),
        ("normal", "noisy", 0.9999, 1),
        ("normal", "half zero", 0.5, 1),
        ("normal", "half on line", 0.5, 1),
        ("normal", "line", 0.3, 1),
        ("levels", "floored", 0.5, 1),
        ("levels", "two scales", 0.5, 1),
        ("whole", "whole", 0.5, 1),
        ("whole", "whole", 0.5, 5),
        ("rare", "noisy", 0.5, 1),
        ("redundant", "tenths", 0.25, 1),
    ],
)
def test_a_few_passes_that_keep_few_sorted_rows_find_the_same_line(
    monkeypatch, columns, target, quantile, copies
):
    X, y = hard_rows(columns, target, 40_000 // copies)
    X, y = np.tile(X[y.argsort()], (copies, 1)), np.tile(np.sort(y), copies)
    in_memory = lw.QuantileRegressor(quantile=quantile).fit(X, y)
    monkeypatch.setattr(passes, "_KEPT_VALUES", 2000 * (X.shape[1] + 5))
    monkeypatch.setattr(passes, "_MOST_GROWTH", 1)
    parts = InParts(X, y, 5)
    solution = solve_robust(Method(loss="quantile", quantile=quantile), summarize(X, y), parts)
    assert solution.shortfall is None
    assert solution.passes <= 5
    assert parts.most_kept < 12_000
    monkeypatch.setattr(passes, "_FEW_ROWS", len(y))
    direct = terms(lw.QuantileRegressor(quantile=quantile).fit(X, y))
    np.testing.assert_allclose(np.append(solution.intercept, solution.coef), direct, 1e-14, 1e-15)
    np.testing.assert_allclose(terms(in_memory), direct, 1e-14, 1e-15)
    assert solution.scale == pytest.approx(in_memory._solution.scale)
