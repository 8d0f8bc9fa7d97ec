"""A query runs once, for the columns that are used, and is spooled only for a second pass."""

import subprocess
import sys
import tempfile
from types import SimpleNamespace

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import leastwise as lw
from leastwise.solvers import choose
from leastwise.sources.queries import query_table, spool
from leastwise.sources.tables import tables
from tests.houses import houses

FRAME = houses(12_000)
FORMULA = "price ~ area + town"


@pytest.fixture(autouse=True)
def spools(monkeypatch):
    """The temporary files that were made. None may stay open."""
    made = []

    def make(**options):
        made.append(tempfile.TemporaryFile(**options))  # noqa: SIM115
        return made[-1]

    monkeypatch.setattr(query_table, "rows_per_batch", lambda _: 5_000)
    monkeypatch.setattr(spool, "tempfile", SimpleNamespace(TemporaryFile=make))
    # Otherwise the rows would be kept in memory, and the spool never read.
    monkeypatch.setattr(tables.Reader, "_keeping", lambda _, parts, *__: parts)
    yield made
    assert all(file.closed for file in made)


def stream(frame=FRAME, rows=1_000):
    return frame.to_arrow().to_reader(rows)


def assert_same(table, frame=FRAME, formula=FORMULA, **options):
    ours, theirs = lw.fit(table, formula, **options), lw.fit(frame, formula, **options)
    assert ours.coefficients == pytest.approx(theirs.coefficients, rel=1e-9)
    assert str(ours) == str(theirs)


def test_one_pass_needs_no_spool(spools):
    model = lw.fit(stream(), FORMULA)
    model.predict(stream()), model.score(stream()), model.update(stream(), allow_repeats=True)
    assert not spools


@pytest.mark.parametrize("formula", ["log(price) ~ area", "price ~ bs(area, df=4)"])
def test_a_second_pass_reads_the_spool(spools, formula):
    assert_same(stream(), formula=formula)
    assert len(spools) == 1


def test_python_objects_do_not_stop_the_spool():
    frame = FRAME.with_columns(thing=pl.Series([object()] * len(FRAME), dtype=pl.Object))
    assert_same(frame.lazy(), frame, None, target="price")


def test_a_dataset_is_read_again_rather_than_spooled(spools):
    assert_same(ds.dataset(FRAME.to_arrow()), formula="log(price) ~ area")
    assert not spools


def test_descent_over_a_stream():
    model = lw.fit(stream(), "price ~ area", solver="sgd")
    assert model.coefficients == pytest.approx(lw.fit(FRAME, "price ~ area").coefficients, 1e-2)


def test_descent_that_could_not_be_foreseen(monkeypatch):
    monkeypatch.setattr(choose, "AUTO_EXACT_TERMS", 2)
    assert lw.fit(FRAME.lazy(), FORMULA).results.rows.used == len(FRAME)
    with pytest.raises(ValueError, match=r"needed again.* solver='exact'"):
        lw.fit(stream(), FORMULA)


def test_a_query_in_changing_order_runs_once_and_only_for_used_columns():
    runs = []

    def shuffled(frame):
        runs.append(frame.sample(fraction=1, shuffle=True, seed=len(runs)))
        return runs[-1]

    unused = pl.col("town").cast(pl.Int8).alias("unused")  # which would fail
    lazy = FRAME.lazy().map_batches(shuffled, projection_pushdown=False).with_columns(unused)
    options = {"formula": "log(price) ~ area + town", "split": "last", "cv": 3}
    model = lw.fit(lazy, **options)
    assert str(model) == str(lw.fit(runs[0], **options))
    model.predict(lazy), model.predict_interval(lazy), model.score(lazy)
    lw.fit(lazy.drop("unused"), "price ~ .", weight="area")
    assert len(runs) == 5


def test_a_relation_is_projected_and_leaves_its_connection_free():
    with duckdb.connect() as connection:
        relation = connection.sql(
            """select error('unused') u, range "a ""b", 2 * range + range % 2 as y,
            case when range <> 7000 then range end z from range(300000)"""
        )
        assert lw.fit(relation, 'y ~ `a "b`').coefficients == pytest.approx({'a "b': 2})
        with pytest.raises(ValueError, match="row 7000"):
            lw.fit(relation, "y ~ z", missing="error")
        assert connection.sql("select 1").fetchall() == [(1,)]


def test_tiny_and_empty_chunks_with_dictionaries_of_their_own():
    frame = FRAME[:6_000].select("price", "area", "town")
    batches = [
        pa.record_batch({**{n: b[n] for n in ("price", "area")}, "town": towns.dictionary_encode()})
        for whole in frame.sort("town").to_arrow().to_batches(7)
        for b in (whole[:0], whole)
        for towns in [b["town"].cast(pa.string())]
    ]
    assert_same(pa.RecordBatchReader.from_batches(batches[0].schema, batches), frame.sort("town"))


def test_a_column_that_starts_late():
    frame = FRAME.with_columns(area=pl.when(pl.int_range(pl.len()) > 11_000).then("area"))
    assert_same(stream(frame), frame)


def test_a_stream_that_fails_midway(spools):
    def batches():
        yield from stream(FRAME[:11_000])
        raise ConnectionError("the server has gone")

    reader = pa.RecordBatchReader.from_batches(stream().schema, batches())
    with pytest.raises(ValueError, match="failed after 10,000 rows: the server has gone"):
        lw.fit(reader, target="price")
    assert spools


def test_a_stream_that_was_used_up_or_begun_is_refused():
    model = lw.fit(whole := stream(), FORMULA)
    with pytest.raises(ValueError, match="must be a number"):
        lw.fit(begun := stream(), target="town")
    (drained := stream()).read_all()
    for reader in (whole, begun, drained):
        with pytest.raises(ValueError, match="can be read only once"):
            model.predict(reader)


def test_a_mistyped_name_leaves_the_stream_whole():
    with pytest.raises(ValueError, match="prise"):
        lw.fit(reader := stream(), target="prise")
    assert_same(reader)


def test_a_query_without_rows():
    assert np.shape(lw.fit(FRAME, FORMULA).predict(FRAME.lazy().head(0))) == (0,)
    with pytest.raises(ValueError, match="no rows"):
        lw.fit(FRAME.lazy().head(0), FORMULA)
    with pytest.raises(ValueError, match="no columns"):
        lw.fit(pl.LazyFrame(), FORMULA)


def test_no_library_is_imported_for_another_s_table():
    script = """
import sys, polars, leastwise
leastwise.fit(polars.LazyFrame({"x": [1, 2, 4], "y": [1, 3, 4]}), "y ~ x")
assert not {"duckdb", "adbc_driver_manager", "dask", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
