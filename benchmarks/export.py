"""Exported models in their engines, beside `predict`."""

from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
import onnxruntime
import polars as pl

import leastwise as lw
from benchmarks.harness import Case, regression

_ROWS = 200_000


def _case(name: str, frame: pl.DataFrame, formula: str) -> Case:
    model, database = lw.fit(frame, formula), duckdb.connect()
    database.from_arrow(frame.to_arrow()).to_table("t")
    query = f"SELECT {model.to_sql('duckdb')} AS prediction FROM t"
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    inputs = {each.name: frame[each.name].to_numpy() for each in session.get_inputs()}

    def in_duckdb() -> Any:
        return database.execute(query).fetchnumpy()["prediction"]

    peers = {"DuckDB": in_duckdb, "ONNX Runtime": lambda: session.run(None, inputs)[0]}
    return Case(name, lambda: model.predict(frame), peers, 1e-10)


def predictions() -> Iterator[Case]:
    (X, y), rng = regression(_ROWS, 10), np.random.default_rng(0)
    numbers = [f"x{j}" for j in range(10)]
    frame = pl.DataFrame(X, schema=numbers).with_columns(
        y=y,
        firm=rng.integers(0, 10_000, _ROWS).astype(float),
        **{f"c{j}": rng.choice([f"level {k}" for k in range(20)], _ROWS) for j in range(3)},
    )
    formula = f"y ~ {' + '.join(numbers)}"
    yield _case("Ten numbers", frame, formula)
    yield _case("With three categories of 20 levels", frame, f"{formula} + c0 + c1 + c2")
    yield _case("With an effect of 10,000 levels", frame, f"{formula} | firm")


TABLES = {f"Predicting {_ROWS:,} rows": predictions}
