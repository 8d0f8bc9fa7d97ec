"""A line for each group, beside DuckDB and polars-ds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import duckdb
import numpy as np
import polars as pl
import polars_ds

import leastwise as lw
from benchmarks.harness import Case, regression

ROWS = 5_000_000


def ours(table: pl.DataFrame, features: list[str]) -> Any:
    frame = lw.fit_groups(table, f"y ~ {' + '.join(features)}", by="g").to_frame()
    return frame["x0"]


def by_duckdb(table: pl.DataFrame, features: list[str]) -> Any:
    query = "select g, regr_slope(y, x0) x0, regr_intercept(y, x0) from table_ group by g"
    with duckdb.connect() as connection:
        return connection.register("table_", table).sql(query).pl().sort("g")["x0"]


def by_polars_ds(table: pl.DataFrame, features: list[str]) -> Any:
    lines = table.group_by("g").agg(line=polars_ds.lin_reg(*features, target="y", add_bias=True))
    return lines.sort("g")["line"].list.first()


def groups() -> Iterator[Case]:
    X, y = regression(ROWS, 4, correlation=0.2)
    numbers = pl.DataFrame({f"x{j}": X[:, j] for j in range(4)} | {"y": y})
    order = np.random.default_rng(0).permutation(ROWS)
    for count, kind in [
        (100_000, "integer"),
        (100_000, "text"),
        (10, "integer"),
        (10**6, "integer"),
    ]:
        keys = pl.Series(order % count)
        table = numbers.with_columns(g="store " + keys.cast(pl.String) if kind == "text" else keys)
        for p, name, peer in [(1, "DuckDB", by_duckdb), (4, "polars-ds", by_polars_ds)]:
            arguments = table, [f"x{j}" for j in range(p)]
            # With as many terms as rows, polars-ds loses digits in the worst of a million groups.
            tolerance = None if count * (p + 1) == ROWS else 1e-6
            yield Case(
                f"{count:,} {kind} keys, {p} × {ROWS // count:,}", partial(ours, *arguments),
                {name: partial(peer, *arguments)}, tolerance,
            )  # fmt: skip


def other_shapes() -> Iterator[Case]:
    for rows, p, count, order in [
        (200, 1, 4, "shuffled"),
        (1000, 2, 10, "shuffled"),
        (5000, 4, 50, "shuffled"),
        (50_000, 3, 500, "shuffled"),
        (300_000, 12, 300, "shuffled"),
        (2_000_000, 6, 8000, "sorted"),
    ]:
        X, y = regression(rows, p, correlation=0.2)
        keys = np.random.default_rng(0).permutation(rows) % count
        table = pl.DataFrame(X, features := [f"x{j}" for j in range(p)])
        table = table.with_columns(y=y, g=np.sort(keys) if order == "sorted" else keys)
        peers = {"polars-ds": partial(by_polars_ds, table, features)}
        name = f"{count:,} {order} keys, {p} × {rows // count:,}"
        yield Case(name, partial(ours, table, features), peers)


TABLES = {"Groups": groups, "Groups of other shapes": other_shapes}
