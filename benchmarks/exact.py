"""`LinearRegression` and `Ridge` on arrays and frames."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import leastwise as lw
from benchmarks.harness import Case, regression

try:
    from sklearnex import linear_model as intelex
except ImportError:  # it is built for x86-64 only
    intelex = None

SHAPES = [(442, 10), (20_000, 8), (2_000_000, 10), (500_000, 50), (200_000, 200), (20_000, 1000)]
LARGE_SHAPES = SHAPES[2:]


def fitted(model: Callable[[], Any], *data: Any) -> Callable[[], Any]:
    return lambda: model().fit(*data).coef_


def streamed(model: Callable[[], Any], X: Any, y: Any, chunk: int) -> Callable[[], Any]:
    def run() -> Any:
        learner = model()
        for start in range(0, len(y), chunk):
            learner.partial_fit(X[start : start + chunk], y[start : start + chunk])
        return learner.coef_

    return run


def against_peers(label: str, X: Any, y: Any, name: str = "LinearRegression") -> Case:
    peers = {"scikit-learn": fitted(getattr(linear_model, name), X, y)}
    if intelex and not sparse.issparse(X):
        peers["intelex"] = fitted(getattr(intelex, name), X, y)
    tolerance = 1e-2 if sparse.issparse(X) else 1e-6  # scikit-learn stops early on sparse input
    return Case(label, fitted(getattr(lw, name), X, y), peers, tolerance)


def fit() -> Iterator[Case]:
    for n, p in SHAPES:
        yield against_peers(f"{n:,} × {p:,}", *regression(n, p))


def other_inputs() -> Iterator[Case]:
    """The peer is our own time on a plain float64 array, so 0.67× means 1.5 times as long."""
    fit_on = partial(fitted, lw.LinearRegression)
    for n, p in LARGE_SHAPES:
        X, y = regression(n, p)
        plain, shape = {"plain array": fit_on(X, y)}, f"{n:,} × {p:,}"
        weights = np.random.default_rng(0).random(n)
        yield Case(f"{shape}, float32", fit_on(X.astype("f4"), y.astype("f4")), plain)
        yield Case(f"{shape}, Fortran order", fit_on(np.asfortranarray(X), y), plain)
        yield Case(f"{shape}, pandas", fit_on(pd.DataFrame(X).add_prefix("x"), y), plain)
        yield Case(f"{shape}, Polars", fit_on(pl.DataFrame(X), y), plain)
        yield Case(f"{shape}, weights", fit_on(X, y, weights), plain, None)
        yield Case(f"{shape}, correlated", fit_on(*regression(n, p, correlation=0.9)), plain, None)
        yield Case(f"{shape}, chunks of 50,000", streamed(lw.LinearRegression, X, y, 50_000), plain)


def stream() -> Iterator[Case]:
    for n, p in [(400_000, 10), (200_000, 50), (100_000, 200), (20_000, 1000)] if intelex else []:
        X, y = regression(n, p)
        peers = {"intelex": streamed(intelex.IncrementalLinearRegression, X, y, 2000)}
        yield Case(f"{n:,} × {p:,}", streamed(lw.LinearRegression, X, y, 2000), peers)


def hard_columns() -> Iterator[Case]:
    for n, p in [(500, 10), (1_000_000, 10), (200_000, 50), (1000, 200), (50_000, 200)]:
        X, y = regression(n, p)
        for label, noise in [("redundant", 0.0), ("ill-conditioned", 1e-4)]:
            X[:, -1] = X[:, 0] + X[:, 1] + noise * np.random.default_rng(0).normal(size=n)
            peers = {"scikit-learn": fitted(linear_model.LinearRegression, X, y)}
            yield Case(f"{n:,} × {p}, {label}", fitted(lw.LinearRegression, X, y), peers)


def predict() -> Iterator[Case]:
    for n, p in [(1, 10), (1000, 10), (1_000_000, 10), (1_000_000, 50)]:
        training, X = regression(1000, p), regression(n, p)[0]
        ours, theirs = (m.LinearRegression().fit(*training) for m in (lw, linear_model))
        peers = {"scikit-learn": partial(theirs.predict, X)}
        yield Case(f"{n:,} × {p}", partial(ours.predict, X), peers)


def scores() -> Iterator[Case]:
    names = ["mean_absolute_error", "mean_squared_error", "root_mean_squared_error", "r2_score"]
    for n in (100, 5_000_000):
        X, y = regression(n, 1)
        guess = X[:, 0].copy()
        for name in names:
            peers = {"scikit-learn": partial(getattr(metrics, name), y, guess)}
            yield Case(f"{name}, {n:,} rows", partial(getattr(lw.metrics, name), y, guess), peers)


def other_shapes() -> Iterator[Case]:
    shapes = [(30, 1), (10_000_000, 1), (3_000_000, 3), (5000, 17), (700_000, 17), (300_000, 33)]
    for n, p in [*shapes, (3000, 64), (200_000, 64), (1000, 130), (80_000, 130), (30_000, 500)]:
        yield against_peers(f"{n:,} × {p}", *regression(n, p))
    yield against_peers("300,000 × 33, no noise", *regression(300_000, 33, noise=0))
    X, y = regression(400_000, 40)
    yield against_peers("200,000 × 20, strided", X[::2, ::2], y[::2])
    yield against_peers("400,000 × 20, 20 targets", X[:, :20].copy(), X[:, 20:] + y[:, None])
    yield against_peers("400,000 × 40, int16", (X * 100).astype(np.int16), y)
    yield against_peers("400,000 × 40, Ridge", X, y, "Ridge")


def wide_and_sparse() -> Iterator[Case]:
    for name in ("LinearRegression", "Ridge"):
        for n, p in [(30, 60), (200, 5000)]:
            X, y = regression(n, p)
            peers = {"scikit-learn": fitted(getattr(linear_model, name), X, y)}
            yield Case(f"{n} × {p:,}, {name}", fitted(getattr(lw, name), X, y), peers)
        for n, p in [(110, 100), (500, 500), (1100, 1000), (2000, 2000), (2050, 2000)]:
            X, y = regression(n, p)
            peers = {"scikit-learn": fitted(getattr(linear_model, name), X, y)}
            yield Case(f"{n:,} × {p:,}, {name}", fitted(getattr(lw, name), X, y), peers, 1e-4)
        rng = np.random.default_rng(0)
        shapes = [(5000, 500, 5), (200_000, 100, 5), (100_000, 900, 9), (300_000, 100_000, 20)]
        for n, p, each in [(600, 1000, 20), (600, 900, 5), *shapes]:
            X = sparse.random_array((n, p), density=each / p, format="csr", rng=rng)
            y = X @ rng.normal(size=p) + rng.normal(size=n)
            yield against_peers(f"{n:,} × {p:,}, sparse, {name}", X, y, name)
        X = OneHotEncoder().fit_transform(rng.integers(0, [500, 300, 20], (100_000, 3)))
        y = X @ rng.normal(size=820) + rng.normal(size=100_000)
        yield against_peers(f"100,000 × 820, sparse one-hot, {name}", X, y, name)
    levels = rng.integers(0, 20, (100_000, 5)) + 20 * np.arange(5)
    X = np.eye(100)[levels].sum(axis=1)
    y = X @ rng.normal(size=100) + rng.normal(size=len(X))
    peers = {"scikit-learn": fitted(linear_model.LinearRegression, X, y)}
    yield Case("100,000 × 100, one-hot blocks", fitted(lw.LinearRegression, X, y), peers)
    yield against_peers("100,000 × 100, sparse one-hot blocks", sparse.csr_array(X), y)


def interfaces() -> Iterator[Case]:
    def both(label: str, task: Callable[[Any], Callable[[], Any]]) -> Case:
        return Case(label, task(lw), {"scikit-learn": task(scikit_learn)})

    def scaled_ridge(library: Any) -> Any:
        return make_pipeline(library.StandardScaler(), library.Ridge())

    def search(X: Any, y: Any, library: Any) -> Callable[[], Any]:
        grid = GridSearchCV(scaled_ridge(library), {"ridge__alpha": [0.1, 1, 10, 100]}, n_jobs=2)
        return lambda: grid.fit(X, y).best_score_

    def predicting(X: Any, y: Any, library: Any) -> Callable[[], Any]:
        return partial(library.LinearRegression().fit(X, y).predict, X)

    def piped(X: Any, y: Any, library: Any) -> Callable[[], Any]:
        return lambda: scaled_ridge(library).fit(X, y).score(X, y)

    def fitting(X: Any, y: Any, library: Any) -> Callable[[], Any]:
        return fitted(library.LinearRegression, X, y)

    scikit_learn = SimpleNamespace(**vars(linear_model), StandardScaler=StandardScaler)
    for n, p in [(300, 17), (300_000, 33)]:
        (X, y), shape = regression(n, p), f"{n:,} × {p}"
        frames = {
            "pandas": pd.DataFrame(X).add_prefix("x").astype({"x0": int}),
            "Polars": pl.concat(list(pl.DataFrame(X).iter_slices(20_000)), rechunk=False),
        }
        for kind, frame in frames.items():
            yield both(f"{shape}, fit on {kind}", partial(fitting, frame, y))
            yield both(f"{shape}, predict on {kind}", partial(predicting, frame, y))
        yield both(f"{shape}, predict 20 targets", partial(predicting, X, y[:, None] + range(20)))
        thin = sparse.csr_array(X * (X > 1.5))
        yield replace(
            both(f"{shape}, predict on sparse", partial(predicting, thin, y)), tolerance=1e-3
        )
        yield both(f"{shape}, Pipeline fit and score", partial(piped, X, y))
        yield both(f"{shape}, GridSearchCV(n_jobs=2)", partial(search, X, y))


TABLES = {
    "fit, six shapes": fit,
    "Other inputs, against our own time on a plain array": other_inputs,
    "partial_fit in chunks of 2,000 rows": stream,
    "Redundant and ill-conditioned columns": hard_columns,
    "predict": predict,
    "Metrics": scores,
    "Other shapes": other_shapes,
    "Wide and sparse": wide_and_sparse,
    "Frames, pipelines and searches": interfaces,
}
