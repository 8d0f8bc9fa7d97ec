"""Gradient descent, SGD, the scaler and the split."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model, model_selection, preprocessing
from sklearn.pipeline import make_pipeline

import leastwise as lw
from benchmarks.exact import LARGE_SHAPES, SHAPES, fitted, streamed
from benchmarks.harness import Case, regression

FIVE_EPOCHS = {
    "penalty": "l2", "alpha": 1e-4, "learning_rate": "invscaling", "eta0": 0.001,
    "max_iter": 5, "tol": None, "random_state": 0,
}  # fmt: skip
OTHER_SHAPES = [
    (30, 1), (2_000_000, 1), (1_000_000, 3), (5000, 17), (300_000, 17), (200_000, 33),
    (3000, 64), (100_000, 64), (50_000, 130), (10_000, 500), (200, 5000),
]  # fmt: skip


def sparse_regression(n: int, p: int, each_row: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=each_row / p, format="csr", rng=rng)
    return X, X @ rng.normal(size=p) + rng.normal(size=n)


def other_inputs() -> Iterator[tuple[str, Any, Any]]:
    for n, p in OTHER_SHAPES:
        yield f"{n:,} × {p:,}", *regression(n, p)
    X, y = regression(200_000, 20)
    yield "200,000 × 20, float32", X.astype("f4"), y.astype("f4")
    yield "200,000 × 20, Fortran order", np.asfortranarray(X), y
    yield "200,000 × 20, pandas", pd.DataFrame(X).add_prefix("x"), y
    yield "200,000 × 20, Polars", pl.DataFrame(X), y
    yield "100,000 × 10, strided", X[::2, ::2], y[::2]
    yield "300 × 20, pandas", pd.DataFrame(X[:300]).add_prefix("x"), y[:300]
    for n, p, each in [(200_000, 100, 5), (100_000, 100_000, 20)]:
        yield f"{n:,} × {p:,}, sparse", *sparse_regression(n, p, each)


def sgd_case(label: str, X: Any, y: Any, tolerance: float | None = None, **settings: Any) -> Case:
    ours, theirs = (partial(m.SGDRegressor, **settings) for m in (lw, linear_model))
    return Case(label, fitted(ours, X, y), {"scikit-learn": fitted(theirs, X, y)}, tolerance)


def five_epochs() -> Iterator[Case]:
    for n, p in LARGE_SHAPES:  # the shuffles differ, so the answers agree only roughly
        yield sgd_case(f"{n:,} × {p:,}", *regression(n, p), 0.05, **FIVE_EPOCHS)


def five_epochs_elsewhere() -> Iterator[Case]:
    for label, X, y in other_inputs():
        yield sgd_case(label, X, y, **{**FIVE_EPOCHS, "eta0": 1e-4})
    X, y = regression(200_000, 20)
    for option in [{"penalty": "elasticnet"}, {"average": True}, {"loss": "huber"}]:
        settings = {**FIVE_EPOCHS, "shuffle": False, **option}
        yield sgd_case(f"200,000 × 20, in order, {option}", X, y, 1e-9, **settings)


def defaults() -> Iterator[Case]:
    """Ours runs to the optimum, and scikit-learn until its loss stops falling."""
    for n, p in [(442, 10), (20_000, 8), (300_000, 10), (100_000, 50), (20_000, 200)]:
        yield sgd_case(f"{n:,} × {p:,}", *regression(n, p), random_state=0)
    yield sgd_case("200,000 × 100, sparse", *sparse_regression(200_000, 100, 5), random_state=0)


def stream() -> Iterator[Case]:
    for settings in [{}, {"learning_rate": "constant", "eta0": 0.001}]:
        ours, theirs = (partial(m.SGDRegressor, **settings) for m in (lw, linear_model))
        for chunk, p in [(1, 10), (1, 100), (1000, 10), (1000, 64), (1000, 200)]:
            X, y = regression(max(300, 20 * chunk), p)
            label = f"{len(y):,} × {p}, {chunk:,} at a time, {settings.get('eta0', 'default')} rate"
            peers = {"scikit-learn": streamed(theirs, X, y, chunk)}
            yield Case(label, streamed(ours, X, y, chunk), peers, None)


def hard_streams() -> Iterator[Case]:
    """With the defaults, 1,000 rows at a time. The chunks are cut beforehand, as a stream's are."""

    def one_pass(library: Any, chunks: list[tuple[Any, Any]]) -> Any:
        model = library.SGDRegressor(random_state=0)
        for chunk in chunks:
            model.partial_fit(*chunk)
        return model.coef_

    def case(label: str, X: Any, y: Any) -> Case:
        chunks = [(X[i : i + 1000], y[i : i + 1000]) for i in range(0, len(y), 1000)]
        peers = {"scikit-learn": partial(one_pass, linear_model, chunks)}
        return Case(label, partial(one_pass, lw, chunks), peers, None)

    for n in (20_000, 100_000):  # second-order steps end after about 25,000 rows
        yield case(f"{n:,} × 200, half noise", *regression(n, 200, noise=200**0.5))
    yield case("100,000 × 100,000, sparse", *sparse_regression(100_000, 100_000, 20))


def numpy_loop(X: Any, y: Any, rate: float, steps: int) -> Any:
    coef, intercept = np.zeros(X.shape[1]), 0.0
    for _ in range(steps):
        error = X @ coef + intercept - y
        coef -= rate * (error @ X) / len(y)
        intercept -= rate * error.mean()
    return coef


def batch_steps() -> Iterator[Case]:
    model = partial(lw.GradientDescentRegressor, 0.01, 1000, None)
    for n, p in [(100_000, 10), (30, 1), (442, 10), (5000, 130), (200, 5000)]:
        X, y = regression(n, p)
        peers = {"NumPy loop": partial(numpy_loop, X, y, 0.01, 1000)}
        yield Case(f"{n:,} × {p:,}", fitted(model, X, y), peers, 1e-9)


def scaler_tables(inputs: Callable[[], Iterator[tuple[str, Any, Any]]]) -> list[Any]:
    def scalers(X: Any) -> list[Any]:
        return [m.StandardScaler(with_mean=not sparse.issparse(X)) for m in (lw, preprocessing)]

    def fit() -> Iterator[Case]:
        for label, X, _ in inputs():
            ours, theirs = (partial(lambda s, X: s.fit(X).scale_, s, X) for s in scalers(X))
            yield Case(label, ours, {"scikit-learn": theirs})

    def transform() -> Iterator[Case]:
        for label, X, _ in inputs():
            ours, theirs = (partial(s.fit(X).transform, X) for s in scalers(X))
            yield Case(label, ours, {"scikit-learn": theirs}, None if sparse.issparse(X) else 1e-6)

    return [fit, transform]


def together() -> Iterator[Case]:
    def search(library: Any, scaler: Any, X: Any, y: Any) -> Any:
        pipeline = make_pipeline(scaler(), library.SGDRegressor(**FIVE_EPOCHS))
        grid = {"sgdregressor__alpha": [1e-4, 1e-2]}
        return model_selection.GridSearchCV(pipeline, grid, n_jobs=2).fit(X, y).best_score_

    X, y = regression(100_000, 17)
    peers = {"scikit-learn": partial(search, linear_model, preprocessing.StandardScaler, X, y)}
    ours = partial(search, lw, lw.StandardScaler, X, y)
    yield Case("GridSearchCV(n_jobs=2) over scaler and SGD, 100,000 × 17", ours, peers, 1e-3)
    for n in (442, 1_000_000):
        X, y = regression(n, 10)
        ours, theirs = (
            partial(m.train_test_split, X, y, test_size=0.2, random_state=0)
            for m in (lw, model_selection)
        )
        yield Case(f"train_test_split, {n:,} × 10", ours, {"scikit-learn": theirs}, None)


_fit, _transform = scaler_tables(lambda: ((f"{n:,} × {p:,}", *regression(n, p)) for n, p in SHAPES))
_other_fit, _other_transform = scaler_tables(other_inputs)

TABLES = {
    "SGD, five epochs at equal settings": five_epochs,
    "SGD on other inputs, five epochs": five_epochs_elsewhere,
    "SGD with each library's defaults": defaults,
    "SGD partial_fit": stream,
    "SGD partial_fit on hard streams": hard_streams,
    "1,000 batch steps": batch_steps,
    "StandardScaler.fit": _fit,
    "StandardScaler.transform": _transform,
    "Scaler fit on other inputs": _other_fit,
    "Scaler transform on other inputs": _other_transform,
    "Pipelines and splitting": together,
}
