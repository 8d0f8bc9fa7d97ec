"""What cannot be read is reported with its place and a remedy."""

import datetime
import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.design import limits
from leastwise.sources.files.text import delimited
from tests.houses import houses

LINES = houses(300).write_csv().splitlines()


@pytest.fixture
def fit(tmp_path):
    def fit(content, target="price", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else "\n".join(content).encode())
        return lw.fit_file(path, target, **options)

    return fit


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
@pytest.mark.parametrize("line", [3, 250, 301])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("900,Bay,high,1", ", column 'rate': 'high' is not a number.*na='high'"),
        ("900,Bay,inf,1", ", column 'rate': 'inf' is not a number"),
        ("900,Bay,1e200,1", ", column 'rate': '1e.?200' is too large"),
        ('900,Bay,"2,5",1', ", column 'rate': '2,5' has another decimal mark"),
        ("900,Bay,1", " has 3 fields instead of 4: it ends before column 'price'"),
        ("9", " has 1 field instead of 4: it ends before column 'town'"),
        ("1,900,Bay,2,1", " has 5 fields instead of 4"),
        ('900,"Bay,2,1', " has a quotation mark"),
        ('900,"Bay"s,2,1', " has a quotation mark"),
    ],
)
def test_bad_line(fit, monkeypatch, block_bytes, line, row, message):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    with pytest.raises(ValueError, match=f"data.csv, line {line}{message}"):
        fit([*LINES[: line - 1], row, *LINES[line:]])


def test_line_numbers_count_titles_blanks_and_quoted_breaks(fit):
    with pytest.raises(ValueError, match="line 16, column 'area'"):
        fit(["Title", "", *LINES[:10], '1,"a\nb",2,3', "", "x,Bay,2,3", *LINES[10:]])


def test_a_long_and_a_short_line_do_not_cancel(fit):
    with pytest.raises(ValueError, match="line 251 has 5 fields"):
        fit([*LINES[:250], "1,Bay,2,3,4", "1,Bay,2"])


@pytest.mark.parametrize(("separator", "decimal"), [(",", "1.7"), (";", "1,7"), (";", "1.7")])
def test_a_decimal_after_many_integers(fit, monkeypatch, separator, decimal):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    rows = [f"{i % 50}{separator}{10 * (i % 50)}" for i in range(20_000)]
    model = fit([f"x{separator}y", *rows, f"{decimal}{separator}17"], "y")
    assert model.results.train.mse < 1e-20


def test_thousands_or_decimal_is_asked(fit):
    lines = ["x;y", *(f"{i % 7 + 1},{i + 101};{i}" for i in range(20))]
    with pytest.raises(ValueError, match=r"line 2, column 'x': '1,101' .* decimal=','"):
        fit(lines, "y")
    comma, point = (fit(lines, "y", decimal=mark).coefficients["x"] for mark in ",.")
    assert comma == pytest.approx(1000 * point)


def test_day_or_month_is_asked_unless_a_late_row_tells(fit, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    lines = ["day,y", *(f"{day}/03/2024,{day}" for day in np.arange(120) // 10 + 1)]
    with pytest.raises(ValueError, match=r"column 'day': '1/03/2024' .* dates='day-first'"):
        fit(lines, "y")
    assert fit(lines, "y", dates="day-first").coefficients["day"] == pytest.approx(1)
    assert fit([*lines, "13/03/2024,13"], "y").coefficients["day"] == pytest.approx(1)
    with pytest.raises(ValueError, match=r"line 122, column 'day'.*not a month-first date"):
        fit([*lines, "13/03/2024,13"], "y", dates="month-first")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "is empty"),
        (LINES[:1], {}, "a header but no rows"),
        (LINES[:2], {}, "1 row of 1 can be used"),
        (LINES, {"target": "prize"}, "no column 'prize'. Did you mean 'price'"),
        (LINES, {"drop": "zzz"}, "Its columns are 'area', 'town'"),
        (LINES, {"target": "town"}, "holds text, but the target must be a number"),
        (LINES, {"features": "price"}, "is the target"),
        (LINES, {"log": "rate"}, r"line \d+, column 'rate'.*has no logarithm"),
        (LINES, {"poly": {"town": 2}}, "poly= needs numbers"),
        (LINES, {"weight": "rate"}, r"line \d+, column 'rate': a weight cannot be negative"),
        (LINES, {"encoding": "ascii"}, "line 5: this is not ascii text"),
        (LINES, {"encoding": "klingon"}, "is unknown"),
        (LINES, {"test_size": 20}, "test_size="),
        (LINES, {"ridge": -1}, "0 or more"),
        (LINES, {"steps": 5}, "need solver= gd"),
        ([*LINES, "5,Bay,,1"], {"missing": "error"}, "line 302, column 'rate'.*missing"),
        (gzip.compress("\n".join(LINES).encode())[:-30], {}, "damaged gzip"),
        (b"PAR1" + bytes(100), {}, "damaged Parquet"),
        (b"PK\x03\x04" + bytes(100), {}, "not a workbook"),
        (bytes(range(256)) * 20, {}, "not a CSV|has no column"),
    ],
)
def test_refusal(fit, content, options, message):
    with pytest.raises(ValueError, match=message):
        fit(content, **options)


def test_limits(fit, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "LEVELS", 50)
    with pytest.raises(ValueError, match="'area' has more than 50 different values"):
        fit(LINES, categories="area", solver="exact")
    with pytest.raises(ValueError, match="line 302, column 'town': a category is longer"):
        fit([*LINES, f"1,{'a' * 1001},2,3"])
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    with pytest.raises(ValueError, match="line 1 is longer than the limit"):
        fit(b"a" * 5000)
    monkeypatch.setattr(limits, "COLUMNS", 3)
    with pytest.raises(ValueError, match="has 4 columns; the limit is 3"):
        fit(LINES)
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "price")
        sheet.write(1_000_000, 16_000, 1)
    with pytest.raises(ValueError, match="past the limit for workbooks"):
        lw.fit_file(tmp_path / "far.xlsx", "price")


def test_roles(tmp_path):
    frame = houses(200).with_columns(
        pl.int_range(200).alias("n"),
        (pl.int_range(200) * 37 % 40 + 1000).alias("StoreID"),
        pl.format("Flat {}", pl.int_range(200)).alias("address"),
        (pl.int_range(200) % 4).alias("zone"),
        (pl.int_range(200) % 3 == 0).alias("garden"),
        (pl.lit(datetime.date(2024, 1, 1)) + pl.duration(days=pl.int_range(200))).alias("sold"),
        nothing=pl.lit(None, pl.String),
        same=7,
    )
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "a.parquet")
    model = lw.fit_file(tmp_path / "a.csv", "price")
    assert model.results.set_aside == {
        "n": "a row counter",
        "StoreID": "an id code",
        "address": "near-unique text",
        "nothing": "no values",
    }
    assert list(model.coefficients)[4:] == ["zone", "garden=true", "sold"]
    assert any("zone" in note and "categories=" in note for note in model.notes)
    assert any("Constant" in note and "same" in note for note in model.notes)
    assert lw.fit_file(tmp_path / "a.parquet", "price").coefficients == model.coefficients
    named = lw.fit_file(tmp_path / "a.csv", "price", features=["n"], categories="zone")
    assert list(named.coefficients) == ["n", "zone=1", "zone=2", "zone=3"]


def test_a_counter_is_the_feature_when_there_is_no_other(fit):
    assert fit(["x,y", "1,2", "2,4", "3,6"], "y").coefficients == {"x": 2}


def test_a_column_that_fills_late_is_still_used(fit, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    rows = [f"{i % 9},,{i % 9}" for i in range(12_000)] + [f"1,{i},{3 * i}" for i in (2, 5, 9)]
    assert fit(["a,b,y", *rows], "y").coefficients["b"] == pytest.approx(3)


@pytest.mark.parametrize("word", ["Average", "Total"])
def test_an_ordinary_level_is_not_taken_for_a_total(fit, word):
    model = fit([line.replace("Bay", word) for line in [*LINES, "900,Bay,1,100000"]])
    assert model.results.rows.used == 301


def test_a_code_for_missing_is_pointed_out_and_then_obeyed(fit):
    lines = [*LINES, *["900,Bay,-200,100000"] * 5]
    assert any("na=-200" in warning for warning in fit(lines).warnings)
    assert fit(lines, na=[-200], missing="drop").results.rows.missing == {"rate": 5}


@pytest.mark.parametrize(("usual", "odd"), [("{}%", "0.5"), ("${}", "€5")])
def test_mixed_units_are_refused(fit, usual, odd):
    with pytest.raises(ValueError, match=r"line 12, column 'x'.*another unit"):
        fit(["x,y", *(f"{usual.format(i * 3)},{i}" for i in range(10)), f"{odd},1"], "y")


def test_float32_rounding_is_not_taken_for_information(tmp_path):
    celsius = houses()["rate"].cast(pl.Float32)
    frame = pl.DataFrame({"c": celsius, "f": celsius * 1.8 + 32, "y": houses()["price"]})
    frame.write_parquet(tmp_path / "data")
    assert not lw.fit_file(tmp_path / "data", "y").summary().identified[1:].any()


def test_names_that_look_like_patterns(fit):
    model = fit([LINES[0].replace("area", "^a.*$").replace("rate", "*"), *LINES[1:]])
    assert list(model.coefficients.values()) == list(fit(LINES).coefficients.values())
