"""What is exported, said or refused, whatever the engine."""

import sqlite3
import sys

import duckdb
import numpy as np
import onnx
import polars as pl
import pytest
import sqlglot
from click.testing import CliRunner
from sqlglot import exp

import leastwise as lw
from leastwise.cli.app import app
from leastwise.errors import InputError
from leastwise.storage.export.refusals import MOST_ENTRIES
from leastwise.storage.export.sql_syntax import Syntax, chained

NAME = 'a`b"c\\'
LEVELS = ["it's", "back\\", '"', "%s\n"]
FRAME = pl.DataFrame({
    NAME: LEVELS * 5, "x": np.arange(1.0, 21), "y": np.sin(np.arange(20)), "id": [1, 2] * 10,
    "day": np.datetime64("2024-01-30") + np.arange(20),
})  # fmt: skip
MODEL = lw.fit(FRAME, "y ~ . - id + hinge(log(x), 1) + I(weekday(day))")


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake", "spark"])
@pytest.mark.parametrize("unknown", ["average", "error"])
def test_names_and_levels_stay_text_in_dialects_that_are_not_run(dialect, unknown):
    tree = sqlglot.parse_one(MODEL.to_sql(dialect, unknown), dialect)
    assert {column.name for column in tree.find_all(exp.Column)} == {NAME, "x", "day"}
    assert {each.this for each in tree.find_all(exp.Literal) if each.is_string} >= set(LEVELS)


def test_a_long_sum_is_not_too_deep_for_sqlite():
    syntax = Syntax("sqlite")
    text = syntax.written(chained(exp.Add, [syntax.number(1.0) for _ in range(5000)]))
    assert sqlite3.connect(":memory:").execute(f"SELECT {text}").fetchone() == (5000,)


def test_sqlite_takes_no_text_for_zero_and_no_absent_column_for_text():
    frame = FRAME.with_columns(pl.when(pl.col("x") > 3).then("x"))
    model, database = lw.fit(frame, "y ~ x", missing="fill"), sqlite3.connect(":memory:")
    cells = ["2.5", "", " NA", "ask", "3 kg"]
    query = f"SELECT {model.to_sql('sqlite')} FROM (SELECT ? AS x)"
    found = np.array([database.execute(query, [cell]).fetchone()[0] for cell in cells], float)
    np.testing.assert_allclose(found, [*model.predict({"x": [2.5, None, None]}), np.nan, np.nan])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(f"SELECT {model.to_sql('sqlite')} FROM (SELECT 1 AS z)")


def test_sqlite_takes_only_iso_text_for_a_date():
    model, database = lw.fit(FRAME, "y ~ day"), sqlite3.connect(":memory:")
    query = f"SELECT {model.to_sql('sqlite')} FROM (SELECT ? AS day)"
    cells = ["2024-02-01", 45323, "2024", "12:30", "now", "2024-02-30", "2023-02-29 08:00"]
    first, *others = (database.execute(query, [cell]).fetchone()[0] for cell in cells)
    assert first == pytest.approx(model.predict_one({"day": cells[0]}))
    assert others == [None] * 6


def test_days_that_a_file_had_as_levels_match_timestamps(tmp_path):
    (path := tmp_path / "days.csv").write_text("day,y\n" + "2024-01-01,1\n2024-02-01,3\n" * 3)
    sql = lw.fit_file(path, formula="y ~ C(day)").to_sql("duckdb")
    moments = "VALUES (TIMESTAMP '2024-02-01'), (TIMESTAMP '2024-02-01 08:00')"
    found = duckdb.sql(f"SELECT {sql} FROM ({moments}) AS t(day)").fetchall()
    assert found == [(pytest.approx(3),), (None,)]


def test_names_that_differ_only_in_case():
    model = lw.fit(FRAME.rename({"id": "X"}), "y ~ x + X")
    with pytest.raises(InputError, match="DuckDB takes 'x' and 'X' for the same column"):
        model.to_sql("duckdb")
    tree = sqlglot.parse_one(model.to_sql("postgres"), "postgres")
    assert {column.name for column in tree.find_all(exp.Column)} == {"x", "X"}


def test_onnx_has_an_input_for_each_column():
    inputs = {each.name: each.type.tensor_type.elem_type for each in MODEL.to_onnx().graph.input}
    number, text = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING
    assert inputs == {NAME: text, "x": number, "day": number}
    taken = lw.fit(FRAME.rename({"x": "prediction"}), "y ~ prediction").to_onnx()
    assert [each.name for each in taken.graph.output] == ["prediction (2)"]


def test_a_unit_is_named(tmp_path):
    (path := tmp_path / "bags.csv").write_text("bag,y\n15 kg,1\n20 kg,2\n500 g,4\n9 kg,3\n")
    with pytest.warns(UserWarning, match="'bag' must be a plain number in kg"):
        lw.fit_file(path, formula="y ~ bag").to_sql("duckdb")


def test_refusals(monkeypatch):
    with pytest.raises(InputError, match=r"no dialect 'oracle'.*duckdb.*spark"):
        MODEL.to_sql("oracle")
    with pytest.raises(InputError, match="takes blank, average or error"):
        MODEL.to_onnx("guess")
    with pytest.raises(InputError, match="levels of a logarithm or power of 'id'"):
        lw.fit(FRAME, "y ~ C(log(id))").to_onnx()
    with pytest.raises(InputError, match="takes blank or error"):
        lw.fit_groups(FRAME, "y ~ x", by="id").to_sql("duckdb", "average")
    monkeypatch.setitem(MOST_ENTRIES, "SQL", 3)
    with pytest.raises(InputError, match=r"5 entries.*limit for SQL is 3.*a`b"):
        MODEL.to_sql("duckdb")
    with pytest.raises(InputError, match=r"20 entries.*'day'"):
        lw.fit_groups(FRAME, "y ~ x", by="day").to_sql("duckdb")
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "leastwise.storage.export.onnx_model", raising=False)
    with pytest.raises(InputError, match=r"pip install 'leastwise\[export\]'"):
        MODEL.to_onnx()


@pytest.mark.parametrize(
    "model", [MODEL, lw.fit_groups(FRAME, "y ~ x", by="id")], ids=["one", "by"]
)
def test_the_command(model, tmp_path):
    def run(*options):
        return CliRunner().invoke(app, ["export", str(path), *map(str, options)])

    model.save(path := tmp_path / "model.json")
    printed = run("--sql", "PostgreSQL", "--unknown", "error").stdout
    assert printed == lw.load(path).to_sql("postgres", "error") + "\n"
    assert run("--onnx", tmp_path / "model.onnx").exit_code == 0
    assert onnx.load(tmp_path / "model.onnx") == lw.load(path).to_onnx()
    assert "one of --sql" in run().stderr
    assert "would replace model.json" in " ".join(run("--onnx", path).stderr.split())
