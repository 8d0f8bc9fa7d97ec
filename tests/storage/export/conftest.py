"""The engines that run an export, each as a function of a model and a Polars frame."""

import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import onnx
import polars as pl
import pytest

_POSTGRES_TYPES = {
    pl.Float64: "float8", pl.Float32: "float4", pl.Int64: "int8", pl.Boolean: "bool",
    pl.Date: "date", pl.String: "text",
}  # fmt: skip


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _selected(database, sql):
    return np.array(database.execute(f"SELECT {sql} FROM t ORDER BY place").fetchall(), float)[:, 0]


def in_duckdb(database, sql, frame):
    database.register("t", frame.to_arrow())
    return _selected(database, sql)


def in_sqlite(database, sql, frame):
    frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
    database.execute("DROP TABLE IF EXISTS t")
    database.execute(f"CREATE TABLE t ({', '.join(map(_quoted, frame.columns))})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", frame.rows())
    return _selected(database, sql)


def in_postgres(database, sql, frame):
    def type_of(dtype):
        return _POSTGRES_TYPES.get(type(dtype)) or (
            "timestamptz" if dtype.time_zone else "timestamp"
        )

    columns = ", ".join(f"{_quoted(name)} {type_of(t)}" for name, t in frame.schema.items())
    database.execute(f"DROP TABLE IF EXISTS t; CREATE TEMPORARY TABLE t ({columns})")
    with database.cursor().copy("COPY t FROM STDIN") as copy:
        for row in frame.rows():
            copy.write_row(row)
    return _selected(database, sql)


def in_onnx(model, frame):
    def fed(cells, kind):
        if kind == "tensor(string)":
            return cells.cast(pl.String).fill_null("").to_numpy().astype(object)
        if cells.dtype.is_temporal():
            return (cells.dt.epoch("us") / 86_400e6).to_numpy()
        return cells.cast(pl.Float64).to_numpy()

    onnx.checker.check_model(model)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {i.name: fed(frame[i.name], i.type) for i in session.get_inputs()})[0]


class Engine:
    def __init__(self, name, database=None):
        self.name, self.database = name, database

    def predict(self, model, frame, unknown="blank"):
        if self.name == "onnx":
            return in_onnx(model.to_onnx(unknown), frame)
        run = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}[self.name]
        numbered = frame.with_columns(place=pl.int_range(len(frame)))
        return run(self.database, model.to_sql(self.name, unknown), numbered)

    def check(self, model, frame, rules=("blank", "average")):
        """It agrees with `predict` to ten digits of a typical prediction, with the same gaps."""
        for unknown in rules:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                expected, found = model.predict(frame, unknown), self.predict(model, frame, unknown)
            slack = 1e-10 * np.nanmedian(np.abs(expected))
            assert slack > 0
            wrong = ~np.isclose(found, expected, 1e-10, slack, equal_nan=True)
            assert not wrong.any(), (
                unknown,
                found[wrong],
                expected[wrong],
                frame.filter(wrong).row(0),
            )


@pytest.fixture(scope="session", params=["duckdb", "sqlite", "postgres", "onnx"])
def engine(request):
    """The servers are in a zone that no model has, which must not matter."""
    if request.param == "onnx":
        yield Engine("onnx")
        return
    if request.param == "postgres":
        psycopg = pytest.importorskip("psycopg")
        database = psycopg.connect(request.getfixturevalue("postgres"), autocommit=True)
    else:
        database = duckdb.connect() if request.param == "duckdb" else sqlite3.connect(":memory:")
    with closing(database):
        if request.param != "sqlite":
            database.execute("SET TimeZone = 'Asia/Tokyo'")
        yield Engine(request.param, database)
