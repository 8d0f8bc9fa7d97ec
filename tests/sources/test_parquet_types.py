"""Parquet's types, as its writers record them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leastwise as lw
from leastwise.sources.files.paths import File
from leastwise.sources.files.readers import parquet


def batches(path):
    table = parquet.ParquetTable(File(path, path.name, 0))
    return [batch.cells for batch in table.batches(table.names)]


def test_int96_timestamps_reach_from_the_year_1_to_9999(tmp_path):
    stamps = [datetime.datetime(1, 1, 1), datetime.datetime(2024, 3, 10, 1, 2, 3, 4), None]
    stamps += [datetime.datetime(9999, 12, 31)]
    pq.write_table(pa.table({"t": stamps}), tmp_path / "a", use_deprecated_int96_timestamps=True)
    assert batches(tmp_path / "a")[0]["t"].to_list() == stamps


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("kind", [int, float, str, lambda n: pd.Timestamp(2020, 1, n + 1)])
@pytest.mark.parametrize("arrow_schema", [True, False])
def test_a_categorical_has_an_effect_for_each_level(tmp_path, count, kind, arrow_schema):
    codes = np.arange(600) % count
    frame = pd.DataFrame({"arm": pd.Categorical([*map(kind, codes)]), "y": np.cos(codes)})
    table = pa.Table.from_pandas(frame)
    with pq.ParquetWriter(tmp_path / "a", table.schema, store_schema=arrow_schema) as writer:
        writer.write_table(table, row_group_size=250)
        writer.add_key_value_metadata(table.schema.metadata)
    model = lw.fit_file(tmp_path / "a", "y", test_size=0)
    assert len(model.coefficients) == count - 1
    assert model.predict(pl.concat(batches(tmp_path / "a"))) == pytest.approx(np.cos(codes))


def test_every_batch_has_the_levels_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "rows_per_batch", lambda _: 2)
    sizes, order = [None, None, "low", "high", "mid"], ["low", "mid", "high", "unused"]
    codes = [None, None, 10, 9, -1]
    columns = {"size": pd.Categorical(sizes, order), "code": pd.Categorical(codes)}
    pd.DataFrame(columns).to_parquet(tmp_path / "a", row_group_size=3)
    found = pl.concat(batches(tmp_path / "a"))
    assert found.dtypes == [pl.Enum(order), pl.Enum(["-1", "9", "10"])]
    assert found.rows() == [(a, b and str(b)) for a, b in zip(sizes, codes, strict=True)]

    types = {"enum": pl.Enum(order), "categorical": pl.Categorical, "text": pl.String}
    frame = pl.DataFrame(dict.fromkeys(types, sizes), types)
    frame.write_parquet(tmp_path / "b", row_group_size=3)
    assert pl.concat(batches(tmp_path / "b")).schema == frame.schema


def test_dictionaries_may_differ_between_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "rows_per_batch", lambda _: 30)
    codes = np.repeat(np.arange(5), 20)
    chunks = [pa.array(part.astype(str)).dictionary_encode() for part in np.split(codes, 5)]
    table = pa.table({"arm": pa.chunked_array(chunks), "y": np.cos(codes)})
    pq.write_table(table, tmp_path / "a", row_group_size=20)
    assert len(lw.fit_file(tmp_path / "a", "y", test_size=0).coefficients) == 4


def test_dictionary_encoding_alone_is_no_category(tmp_path):
    dose = np.arange(90) % 3
    table = pa.table({"dose": dose, "y": 2.0 * dose})
    pq.write_table(table, tmp_path / "a", use_dictionary=True)
    assert lw.fit_file(tmp_path / "a", "y").coefficients == pytest.approx({"dose": 2})
