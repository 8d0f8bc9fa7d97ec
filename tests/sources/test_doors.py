"""The same rows give the same model, scores and predictions, whichever kind of table holds them."""

import functools
from contextlib import ExitStack

import adbc_driver_sqlite.dbapi as sqlite
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import leastwise as lw
from leastwise.sources.queries import query_table
from leastwise.sources.workers import partitions

GRADES = ["low", "mid", "high"]


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    area, day, grade = (
        rng.normal(90, 20, rows),
        rng.integers(0, 900, rows),
        rng.integers(0, 3, rows),
    )
    town = rng.choice(["Hill", "Bay", "Vale"], rows)
    price = 200 + 2 * area + 0.1 * day + 9 * grade + 7 * (town == "Bay") + rng.normal(0, 5, rows)
    return pd.DataFrame(
        {
            "area": np.where(rng.random(rows) < 0.05, np.nan, area),
            "town": pd.Series(town).mask(rng.random(rows) < 0.05),
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D"),
            "count": rng.integers(1, 5, rows),
            "price": price,
        }
    )


OLD, NEW = sales(6_000, 1), sales(2_500, 2)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def polars(frame):
    return pl.from_pandas(frame).cast({"grade": pl.String}).cast({"grade": pl.Enum(GRADES)})


class Foreign:
    def __init__(self, frame):
        self.table = arrow(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def in_duckdb(frame, cleanup):
    connection = cleanup.enter_context(duckdb.connect())
    connection.from_df(frame).create("sales")
    return connection


def in_sqlite(frame, cleanup):
    cursor = cleanup.enter_context(cleanup.enter_context(sqlite.connect(":memory:")).cursor())
    cursor.adbc_ingest("sales", arrow(frame))
    cursor.execute("select * from sales")
    return cursor


DOORS = {
    "Polars": lambda frame, _: polars(frame),
    "Arrow": lambda frame, _: arrow(frame),
    "dict": lambda frame, _: dict(frame.items()),
    "lazy": lambda frame, _: polars(frame).lazy(),
    "reader": lambda frame, _: arrow(frame).to_reader(333),
    "dataset": lambda frame, _: ds.dataset(arrow(frame).to_batches(700)),
    "scanner": lambda frame, _: ds.dataset(arrow(frame)).scanner(batch_size=700),
    "foreign": lambda frame, _: Foreign(frame),
    "relation": lambda frame, cleanup: in_duckdb(frame, cleanup).table("sales"),
    "DuckDB result": lambda frame, cleanup: in_duckdb(frame, cleanup).execute("from sales"),
    "ADBC": in_sqlite,
    "Dask": lambda frame, _: dd.from_pandas(frame, npartitions=3),
}
CALLS = {
    "formula": {"formula": "price ~ area * town + grade + sold"},
    "three passes": {"formula": "log(price) ~ bs(area, df=4) + grade + sold", "test_size": 0.3},
    "target": {"target": "price"},
    "folds": {"target": "price", "split": "random", "cv": 3},
}


def rows_for(is_sqlite):
    """SQLite has neither dates nor categorical types."""
    if not is_sqlite:
        return OLD, NEW
    return [f.assign(sold=f.sold.dt.day_of_year, grade=f.grade.astype(str)) for f in (OLD, NEW)]


def outcomes(call, old, new, through=lambda frame: frame):
    """The model; what it says; and its numbers."""
    model = lw.fit(through(old), **CALLS[call], weight="count")
    said = str(model), model.notes, model.warnings, str(model.update(through(new)))
    numbers = [*model.coefficients.values(), model.score(through(new))]
    return (
        model,
        said,
        np.hstack([numbers, model.predict(through(new)), *model.predict_interval(through(new))]),
    )


@functools.cache
def by_pandas(call, is_sqlite):
    return outcomes(call, *rows_for(is_sqlite))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("door", DOORS)
def test_every_door_gives_what_pandas_does(door, call, monkeypatch):
    monkeypatch.setattr(query_table, "rows_per_batch", lambda _: 1_000)
    monkeypatch.setattr(partitions, "_FIRST_ROWS", 5_500)
    (old, new), (model, said, numbers) = rows_for(door == "ADBC"), by_pandas(call, door == "ADBC")
    with ExitStack() as cleanup:
        _, *ours = outcomes(call, old, new, lambda frame: DOORS[door](frame, cleanup))
        assert ours[0] == said
        np.testing.assert_allclose(ours[1], numbers, 1e-9)
        with pytest.raises(ValueError, match="already learned"):
            model.update(DOORS[door](old, cleanup))


@pytest.mark.parametrize(
    "table", [None, 3, np.eye(3), [[1, 2]], pd.Series([1.0]), pl.Series([1.0]), {1, 2}]
)
def test_what_is_no_table_is_told_what_is(table):
    with pytest.raises(ValueError, match=r"not \w+\. .* a DuckDB relation"):
        lw.fit(table, "y ~ x")
