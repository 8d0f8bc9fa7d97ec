"""The lasso, the estimators that choose their own penalty, and `cross_validate`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model, model_selection

import leastwise as lw
from benchmarks.exact import fitted
from benchmarks.harness import Case, regression

ALPHAS = np.logspace(-3, 3, 50)
OTHER_SHAPES = [
    (30, 3), (2_000_000, 1), (5_000, 17), (300_000, 33), (1_000, 64), (50_000, 130),
    (10_000, 500), (600, 500), (60, 900),
]  # fmt: skip


def race(label: str, name: str, X: Any, y: Any, **options: Any) -> Case:
    ours, theirs = (partial(getattr(lib, name), **options) for lib in (lw, linear_model))
    peers = {"scikit-learn": fitted(theirs, X, y)}
    if name in ("Lasso", "ElasticNet") and not sparse.issparse(X) and X.shape[0] > X.shape[1]:
        peers["precompute=True"] = fitted(partial(theirs, precompute=True), X, y)
    # scikit-learn stops this far from the exact answer, where ours usually ends on it.
    tolerance = 1e-6 if name == "RidgeCV" and not sparse.issparse(X) else 5e-2
    return Case(f"{name}, {label}", fitted(ours, X, y), peers, tolerance)


def scores(label: str, X: Any, y: Any, cv: Any = 5) -> Case:
    def run(validate: Any, model: Any) -> Any:
        return lambda: validate(model, X, y, cv=cv)["test_score"]

    peer = run(model_selection.cross_validate, linear_model.LinearRegression())
    ours = run(lw.cross_validate, lw.LinearRegression())
    return Case(f"Five-fold scores, {label}", ours, {"scikit-learn": peer})


def few_that_matter(n: int, p: int, correlation: float = 0.0) -> tuple[Any, Any]:
    X, _ = regression(n, p, correlation=correlation)
    rng = np.random.default_rng(p)
    return X, X[:, :10] @ rng.uniform(1, 3, min(p, 10)) + rng.standard_normal(n)


def each_task(label: str, X: Any, y: Any) -> Iterator[Case]:
    yield race(f"50 alphas, {label}", "RidgeCV", X, y, alphas=ALPHAS)
    yield race(label, "LassoCV", X, y, cv=5)
    yield scores(label, X, y)
    yield race(label, "Lasso", X, y, alpha=0.1)


def main_shapes() -> Iterator[Case]:
    for n, p in [(200_000, 50), (442, 10), (200, 5000)]:
        X, y = regression(n, p) if n > p else few_that_matter(n, p)
        yield from each_task(f"{n:,} × {p:,}", X, y)


def other_shapes() -> Iterator[Case]:
    for n, p in OTHER_SHAPES:
        yield from each_task(f"{n:,} × {p:,}", *few_that_matter(n, p, correlation=0.3))


def nearly_square() -> Iterator[Case]:
    """Every column matters, and most are in use."""
    small = [(110, 100), (330, 300), (450, 500), (1600, 700)]
    for n, p in [*small, (1100, 1000), (1500, 1000), (2200, 2000)]:
        yield race(f"{n:,} × {p:,}", "Lasso", *regression(n, p), alpha=0.01)


def other_inputs() -> Iterator[Case]:
    X, y = regression(100_000, 33)
    forms = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "strided": lambda X: X[:, ::2]}
    for name, form in forms.items():
        yield from each_task(f"100,000 rows, {name}", form(X), y)
    shuffled = model_selection.KFold(5, shuffle=True, random_state=0)
    yield scores("100,000 × 33, shuffled", X, y, shuffled)
    yield scores("100,000 × 33, time series", X, y, model_selection.TimeSeriesSplit())
    yield race("five folds, 100,000 × 33", "RidgeCV", X, y, cv=5)
    yield race("100,000 × 33", "ElasticNetCV", X, y, l1_ratio=[0.2, 0.5, 0.9])
    targets = y[:, None] + X[:, :20]
    yield race("100,000 × 33, twenty targets", "RidgeCV", X, targets)
    yield race("100,000 × 33, twenty targets", "Lasso", X, targets, alpha=0.1)
    X, y = few_that_matter(200, 5000)
    yield race("200 × 5,000", "RidgeCV", X, y)
    yield race("five folds, 200 × 5,000", "RidgeCV", X, y, cv=5)
    yield race("200 × 5,000", "ElasticNet", X, y, alpha=0.1)
    yield race("200 × 5,000", "ElasticNetCV", X, y)


def sparse_inputs() -> Iterator[Case]:
    """Each row has 30 entries, in columns that are as unequally common as words are."""
    rng = np.random.default_rng(0)
    for n, p in [(100_000, 300), (20_000, 100_000)]:
        columns = (p ** rng.random(30 * n)).astype(np.int32) - 1
        rows = np.arange(n, dtype=np.int32).repeat(30)
        X = sparse.csr_array((rng.random(30 * n), (rows, columns)), (n, p))
        y = X @ (rng.standard_normal(p) * (rng.random(p) < 0.1)) + rng.standard_normal(n)
        label = f"{n:,} × {p:,}"
        for alpha in (1e-2, 1e-4):
            yield race(f"alpha {alpha:g}, {label}", "Lasso", X, y, alpha=alpha)
        yield race(f"alpha 0.001, {label}, CSC", "Lasso", X.tocsc(), y, alpha=1e-3)
        yield race(f"5 alphas, {label}", "LassoCV", X, y, alphas=5, eps=0.03, cv=3)
        yield race(f"three folds, {label}", "RidgeCV", X, y, cv=3)


TABLES = {
    "Choosing a model": main_shapes,
    "Choosing a model: other shapes": other_shapes,
    "Choosing a model: nearly square": nearly_square,
    "Choosing a model: other inputs": other_inputs,
    "Choosing a model: sparse": sparse_inputs,
}
