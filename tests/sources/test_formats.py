"""Every format and archive gives the same model."""

import bz2
import gzip
import io
import json
import lzma
import os
import re
import signal
import sys
import tarfile
import threading
import zipfile
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.design import limits
from leastwise.sources.files.paths import File, open_files
from leastwise.sources.files.readers import json_records
from leastwise.sources.files.text import delimited
from leastwise.sources.files.unpacking import raw_blocks, whole_bytes
from tests.houses import expected, houses

FRAME = houses()
CSV = FRAME.write_csv().encode()


def written(write, *arguments, **options):
    write(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def excel(buffer):
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        FRAME.write_excel(book)


ARFF = (
    "% Houses\n@RELATION houses\n@attribute area numeric\n"
    f"@attribute town {{{','.join(map(repr, FRAME['town'].unique()))}}}\n"
    "@attribute 'rate' real\n@attribute price real\n@data\n"
    + "".join(f"{a},{t!r},{r},{p}\n% checked\n" for a, t, r, p in FRAME.rows())
)
FILES = {
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped({"a/houses.csv": CSV, "README.txt": "Hello", "__MACOSX/._houses.csv": "x"}),
    "gzip in a zip": zipped({"houses.csv.gz": gzip.compress(CSV)}),
    "Parquet in a zip": zipped({"houses": written(FRAME.write_parquet)}),
    "Excel in a zip": zipped({"houses.xlsx": written(excel)}),
    "JSON Lines": FRAME.write_ndjson().encode(),
    "gzipped JSON Lines": gzip.compress(FRAME.write_ndjson().encode("utf-8-sig")),
    "JSON": json.dumps(FRAME.to_dicts(), indent=2).encode(),
    "JSON in one key": json.dumps({"data": FRAME.to_dicts()}).encode(),
    "JSON among other keys": json.dumps(
        {"links": [{"next": None}], "result": {"count": 9, "rows": FRAME.to_dicts()}}, indent=2
    ).encode(),
    "JSON columns": json.dumps({"count": 9, **FRAME.to_dict(as_series=False)}, indent=2).encode(),
    "JSON from pandas": FRAME.to_pandas().to_json().encode(),
    "JSON from pandas, split": FRAME.to_pandas().to_json(orient="split").encode(),
    "Feather": written(FRAME.write_ipc, compression="lz4", record_batch_size=50),
    "Arrow stream": written(FRAME.cast({"town": pl.Categorical}).write_ipc_stream),
    "ARFF": ARFF.encode(),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def assert_same_model(path):
    model = lw.fit_file(path, "price")
    assert model.coefficients == pytest.approx(expected(FRAME), rel=1e-9)
    assert model.predict(path) == pytest.approx(model.predict(FRAME))


@pytest.mark.parametrize("name", FILES)
def test_format(write, name):
    assert_same_model(write(FILES[name]))


@pytest.mark.parametrize("name", sorted(set(FILES) - {"ARFF"}))
def test_a_file_that_is_cut_short_is_refused(write, name):
    with pytest.raises(ValueError, match=r"damaged|cannot be read|record 120 is not"):
        lw.fit_file(write(FILES[name][:-40]), "price")


@pytest.mark.parametrize("kind", ["dta", "sav", "xport"])
def test_statistical_format(tmp_path, monkeypatch, kind):
    getattr(pyreadstat, f"write_{kind}")(FRAME, tmp_path / "data")
    assert_same_model(tmp_path / "data")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match=r"pip install 'leastwise\[readstat\]'"):
        lw.fit_file(tmp_path / "data", "price")


def test_value_labels_and_missing_codes(tmp_path):
    steps = np.arange(60.0)
    frame = pl.DataFrame({"sex": steps % 2 + 1, "age": steps * 7 % 59 + 40, "liking": steps % 5})
    frame = frame.with_columns(pay=3 * pl.col("sex") + pl.col("age"))
    frame[5, "pay"] = -9
    labels = {
        "sex": {1: "male", 2: "female"},
        "age": {98: "98 or older"},
        "pay": {-9: "refused"},
        "liking": dict(enumerate(["none", "low", "fair", "high", "full"])),
    }
    path = tmp_path / "data"
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"pay": [-9]})
    model = lw.fit_file(path, formula="pay ~ sex + age")
    assert model.coefficients == pytest.approx({"sex=female": 3, "age": 1})
    assert model.results.rows.used == 59
    assert any("'age', 98 is '98 or older'" in note for note in model.notes)
    slope = np.polyfit(frame["age"], frame["liking"], 1)[0]  # a labelled target is its codes
    assert lw.fit_file(path, "liking", features="age").coefficients["age"] == pytest.approx(slope)
    assert lw.fit_file(path, formula="liking ~ age").coefficients["age"] == pytest.approx(slope)


def test_arff_with_dates_codes_and_sparse_rows(write):
    header = "@relation r\n@attribute d date 'yyyy-MM-dd'\n@attribute y {0,1}\n@data\n"
    body = "".join(f"{{0 2024-01-0{day}{', 1 1' * (day > 2)}}}\n" for day in range(1, 5))
    assert lw.fit_file(write((header + body).encode()), "y").coefficients == {
        "d": pytest.approx(0.4)
    }


def test_records_that_nest_and_change_late(write, monkeypatch):
    monkeypatch.setattr(json_records, "BLOCK_BYTES", 100)
    records = [{"in": {"x": i * i}, "y": 2 * i * i} for i in range(20)]
    records += [{"y": 1 + 3 * i, "in": {"x": 0.5}, "late": i} for i in (1, 5, 2)]
    records += [{"y": float("nan")}]
    path = write("\n\n".join(map(json.dumps, records)).encode())
    model = lw.fit_file(path, "y", test_size=0)
    assert [model.coefficients[name] for name in ("in.x", "late")] == pytest.approx([2, 3])
    assert (model.results.rows.read, model.results.rows.used) == (24, 23)


def test_an_archive_of_several_tables(write):
    halves = {"a/train.csv": FRAME[:70].write_csv(), "a/test.csv": FRAME[70:].write_csv()}
    path = write(zipped(halves), "all.zip")
    with pytest.raises(ValueError, match=r"'a/train.csv' and 'a/test.csv'.*all.zip/a/train.csv"):
        lw.fit_file(path, "price")
    with pytest.raises(ValueError, match=r"has no file 'b.csv'. It holds 'a/train.csv'"):
        lw.fit_file(path / "b.csv", "price")
    assert lw.fit_file(path / "a/train.csv", "price").results.rows.used == 70
    assert lw.fit_file(path / "*.csv", "price").coefficients == pytest.approx(expected(FRAME))


def test_limits_on_unpacking(write, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_BYTES", 1000)
    assert_same_model(write(FILES["zip"]))
    with pytest.raises(ValueError, match="unpacks to over 200 times its size"):
        lw.fit_file(write(zipped({"a": b"x,y\n" + b"1,2\n" * 50_000})), "y")
    with pytest.raises(ValueError, match="would have to be read whole"):
        lw.fit_file(write(FILES["JSON"]), "price")


def test_unpacking_is_refused_before_the_rows_are_parsed(write, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_BYTES", 1 << 25)
    packed = gzip.compress(rows := b"1,2\n3,5\n" * 100_000)
    blocks = raw_blocks(File(write(packed * 300), "data", 0, None), 1 << 22)
    with pytest.raises(ValueError, match="unpacks to over 200 times its size"):
        [*islice(blocks, 8)]  # which are within the limit
    noise = np.random.default_rng(0).bytes(1 << 20)
    only_starts_so = write(packed * 20 + gzip.compress(noise, 0))
    assert whole_bytes(File(only_starts_so, "data", 0, None)) == rows * 20 + noise


def test_width_is_refused_before_the_rows_are_built(write, monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 20)
    records = [{"y": i, "seen": {f"id{i}": 1}} for i in range(30)]
    for text in json.dumps(records), "\n".join(map(json.dumps, records)):
        with pytest.raises(ValueError, match="over 20 different keys"):
            lw.fit_file(write(text.encode()), "y")
    monkeypatch.setattr(limits, "WHOLE_BYTES", 1000)
    attributes = "".join(f"@attribute x{j} real\n" for j in range(10))
    with pytest.raises(ValueError, match="would have to be read whole"):
        lw.fit_file(write(f"@relation r\n{attributes}@data".encode() + b"\n{0 1}" * 20), "x0")


def test_a_workbooks_size_goes_by_its_values(write):
    def saved(far, declares=True):
        with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
            FRAME.write_excel(book)
            book.worksheets()[0].write("XFD99999", far, book.add_format({"bold": True}))
        with zipfile.ZipFile(buffer) as archive:
            parts = {name: archive.read(name) for name in archive.namelist()}
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = parts[sheet] if declares else re.sub(rb"<dimension.*?>", b"", parts[sheet])
        return write(zipped(parts))

    assert_same_model(saved(None))
    with pytest.raises(ValueError, match="past the limit for workbooks"):
        lw.fit_file(saved("stray", declares=False), "price")


def test_a_workbook_with_a_damaged_sheet(write):
    whole = written(FRAME.write_excel)
    at = zipfile.ZipFile(io.BytesIO(whole)).getinfo("xl/worksheets/sheet1.xml").header_offset + 70
    with pytest.raises(ValueError, match="may be damaged"):
        lw.fit_file(write(whole[:at] + b"\xff" * 30 + whole[at + 30 :]), "price")


def test_what_json_lacks_is_named_in_its_place(write):
    with pytest.raises(ValueError, match=r"read as JSON.*: line 2 column"):
        lw.fit_file(write(b'[{"x": 1, "y": 2},\n{"x": 2, "y": 3,}]'), "y")
    lines = FRAME.write_ndjson().encode()
    with pytest.raises(ValueError, match="record 1 is not valid JSON"):
        lw.fit_file(write(b"# exported on Monday\n" + lines), "price")
    model = lw.fit_file(write(b"```json\n" + lines + b"```"), "price", unreadable="missing")
    assert model.coefficients == pytest.approx(expected(FRAME))
    with pytest.raises(ValueError, match=f"record {len(FRAME) + 1}, column 'area': '-Infinity'"):
        lw.fit_file(write(lines + b'{"price": 1, "area": -Infinity}'), "price")


def test_json_within_a_string_is_left_alone(write):
    note = json.dumps({"most": float("inf")})
    records = [{"x": x, "y": 2 * x + x % 2, "note": note} for x in range(5)]
    model = lw.fit_file(write(json.dumps(records).encode()), formula="y ~ x")
    assert model.coefficients == pytest.approx({"x": 2})


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
def test_ctrl_c_ends_a_wait_on_standard_input(monkeypatch, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    signal.siginterrupt(signal.SIGINT, False)  # as Polars leaves it
    ctrl_c = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w") as feed:
        monkeypatch.setattr(sys, "stdin", stdin)
        (giving_up := threading.Timer(60, feed.close)).start()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            ctrl_c.start()
            open_files("-").__enter__()
        giving_up.cancel()
        assert not feed.closed


def test_a_tar_archive_is_named(write, tmp_path):
    with tarfile.open(tmp_path / "all", "w:gz") as archive:
        archive.add(write(CSV))
    with pytest.raises(ValueError, match="is a tar archive"):
        lw.fit_file(tmp_path / "all", "price")


def test_arff_as_weka_reads_it(tmp_path):
    (path := tmp_path / "a.arff").write_text(
        "@relation\tr\n@attribute\tx\treal [0, 9]\n@attribute 'y' integer\n"
        "@data\n1,2.5\n2,4.9\n3,7.3\n"
    )
    assert lw.fit_file(path, "y").coefficients == pytest.approx({"x": 2.4})


@pytest.mark.parametrize("block_bytes", [60, 1 << 20])
def test_a_broken_record_is_a_ragged_line(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(json_records, "BLOCK_BYTES", block_bytes)
    records = [f'{{"x": {i % 7}, "y": {2 * (i % 7)}}}' for i in range(30)]
    (path := tmp_path / "a.jsonl").write_text("\n".join([*records, '{"x": 3, "y']))
    with pytest.raises(ValueError, match=r"record 31 is not valid JSON.*unreadable='missing'"):
        lw.fit_file(path, "y")
    model = lw.fit_file(path, "y", unreadable="missing")
    assert (model.results.rows.read, model.coefficients) == (30, pytest.approx({"x": 2}))
    with pytest.warns(UserWarning, match="Left out 1 line"):
        assert len(model.predict(path)) == 30


@pytest.mark.parametrize("block_bytes", [60, 1 << 20])
def test_true_among_numbers_is_one(write, monkeypatch, block_bytes):
    monkeypatch.setattr(json_records, "BLOCK_BYTES", block_bytes)
    values = [True, False, True, True, False, 2, 5, True, 0.5, 3, False]
    path = write("\n".join(json.dumps({"x": x, "y": 2 * x}) for x in values).encode())
    model = lw.fit_file(path, "y")
    assert (model.results.rows.used, model.coefficients) == (11, pytest.approx({"x": 2}))


def test_one_record_with_a_list_is_a_row(write):
    model = lw.fit(pl.DataFrame({"x": [1.0, 2, 4], "y": [2, 4, 8]}), target="y")
    path = write(b'{"x": 3, "tags": [{"a": 1}, {"a": 2}]}')
    assert model.predict(path) == pytest.approx([6])


def test_a_block_may_end_within_a_character(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 301)
    frame = FRAME.with_columns(pl.col("town") + "東京" * 9)
    model = lw.fit_file(write(frame.write_csv().encode()), "price")
    assert model.coefficients == pytest.approx(lw.fit(frame, target="price").coefficients)
