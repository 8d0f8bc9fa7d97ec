"""Rolling fits beside polars-ds and polars-ols, and a row at a time beside River."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
import polars_ds
import polars_ols  # noqa: F401  (it adds `least_squares` to expressions)
from river.linear_model import BayesianLinearRegression

import leastwise as lw
from benchmarks.harness import Case, regression

NAMES = ["a", "b", "c", "d"]


def ours(table: pl.DataFrame, **window: Any) -> Any:
    return lw.fit_rolling(table, "y ~ a + b + c + d", **window).select(NAMES).row(-1)


def in_window(table: pl.DataFrame, rows: int) -> Any:
    fits = polars_ds.rolling_lin_reg(*NAMES, target="y", window_size=rows, add_bias=True)
    return table.select(fits).item(-1, 0)["coeffs"][:-1]


def fading(table: pl.DataFrame, rows: int) -> Any:
    y: Any = pl.col("y")
    fits = y.least_squares.rls(*NAMES, half_life=rows, add_intercept=True, mode="coefficients")
    return [*table.select(fits).item(-1, 0).values()][:-1]


def windows() -> Iterator[Case]:
    X, y = regression(1_000_000, 4, correlation=0.2)
    table = pl.DataFrame(X, NAMES).with_columns(y=y)
    for rows in (252, 100_000):
        peers = {"polars-ds": partial(in_window, table, rows)}
        yield Case(f"1,000,000 × 4, window of {rows:,}", partial(ours, table, window=rows), peers)
    peers = {"polars-ols": partial(fading, table, 252)}
    yield Case("1,000,000 × 4, half-life of 252", partial(ours, table, half_life=252), peers)


def small_windows() -> Iterator[Case]:
    for rows in (200, 1000, 5000, 50_000):
        X, y = regression(rows, 4, correlation=0.2)
        table = pl.DataFrame(X, NAMES).with_columns(y=y)
        peers = {"polars-ds": partial(in_window, table, 60)}
        yield Case(f"{rows:,} × 4, window of 60", partial(ours, table, window=60), peers)


def row_by_row() -> Iterator[Case]:
    X, y = regression(20_000, 4)
    rows = [(X[i : i + 1], y[i : i + 1]) for i in range(len(y))]
    dicts = [(dict(zip(NAMES, x, strict=True)), t) for x, t in zip(X.tolist(), y, strict=True)]

    def ours() -> None:
        model = lw.LinearRegression().partial_fit(*rows[0])
        for x, target in rows[1:]:
            model.predict(x)
            model.partial_fit(x, target)

    def river() -> None:
        model = BayesianLinearRegression()
        for x, target in dicts:
            model.predict_one(x)
            model.learn_one(x, target)

    yield Case("Predict, then learn, 20,000 × 4", ours, {"River": river}, None)


TABLES = {
    "Rolling fits": windows,
    "Small rolling fits": small_windows,
    "A row at a time": row_by_row,
}
