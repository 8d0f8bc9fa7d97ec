"""However a table was saved, it gives the same model."""

import datetime
import gzip
import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import leastwise as lw
from leastwise.sources.files.text import delimited
from tests.houses import expected, houses

FRAME = houses()
ROWS = [FRAME.columns, *FRAME.rows()]


def text(separator=",", number=str, word=str, end="\n"):
    def cell(value):
        written = word(value) if isinstance(value, str) else number(value)
        return f'"{written}"' if "," in separator and "," in written else written

    return "".join(separator.join(map(cell, row)) + end for row in ROWS)


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


def with_line(position, line, base=None):
    lines = (base or text()).splitlines(keepends=True)
    lines.insert(position, line + "\n")
    return "".join(lines)


CLEAN = text()
HEADER, BODY = CLEAN.split("\n", 1)
SUMS = [FRAME[name].sum() for name in ("area", "rate", "price")]
FORMS = {
    "clean": CLEAN,
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "runs of spaces": text("   ", number=lambda n: f"{n:12}", word=lambda w: f'"{w}"'),
    "space after separator": text(", ", number=lambda n: f"{n:,}"),
    "decimal commas": text(";", lambda n: str(n).replace(".", ",")),
    "quoted decimal commas": text(",", lambda n: str(n).replace(".", ",")),
    "thousands points": text(";", european),
    "thousands spaces": text(";", lambda n: european(n).replace(".", "\u202f")),
    "thousands apostrophes": text(";", lambda n: f"{n:,}".replace(",", "'")),
    "dollars": text(",", lambda n: f"${n:,}" if n >= 0 else f"-${-n:,}"),
    "euros": text(";", lambda n: f"{european(n)} €"),
    "accounting": text(",", lambda n: f" ${n:,} " if n >= 0 else f" $({-n:,})"),
    "percent": text(",", lambda n: f"{n}%"),
    "minus sign": text(",", lambda n: str(n).replace("-", "−")),
    "exponents": text(",", lambda n: f"{n:.12E}"),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "House prices, 2024\n\nExported,today\n" + CLEAN,
    "title as wide": "Prices,,,\n,,,\n" + CLEAN,
    "title is the target": "price\n" + CLEAN,
    "group names": "House,House,Money,Money\n" + CLEAN,
    "sep line": "sep=;\n" + text(";"),
    "units": with_line(1, "ft2,,%,USD"),
    "rule": with_line(1, "----,----,----,-----"),
    "empty rows": with_line(5, ",,,", with_line(9, "  ", with_line(30, ""))) + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "one trailing separator": CLEAN.rstrip() + ",\n",
    "footnote": CLEAN + "\nSource: the land registry\n",
    "comment": with_line(40, "# checked up to here"),
    "header again": with_line(60, HEADER),
    "stray spaces": text(word=lambda w: f" {w}  ", number=lambda n: f" {n} "),
    "letter case": CLEAN.replace("Bay", "BAY", 3).replace("Évry", "E\u0301vry", 2),
    "R row names": HEADER
    + "\n"
    + "".join(f'"{n}",{line}\n' for n, line in enumerate(BODY.splitlines(), 1)),
    "R row names of a subset": HEADER.replace(",", "\t")
    + "\n"
    + "".join(f'"{3 * n}"\t{line}\n' for n, line in enumerate(text("\t").splitlines()[1:])),
    "count of rows": CLEAN + "\n120 rows selected.\n",
    "total for a number": CLEAN + f"Total,,,{SUMS[2]}\n",
    "total for a category": CLEAN + f"{SUMS[0]},Total,{SUMS[1]},{SUMS[2]}\n",
    "total without a label": CLEAN + f"{SUMS[0]},,{SUMS[1]},{SUMS[2]:.2f}\n",
    "average": CLEAN + "Average,,3.1,340000\n",
    "total and average": CLEAN + f"1,Total,1,{SUMS[2]}\n1,Average,1,5\n,,,\n",
    "total on top": with_line(1, f"1,Total sales,1,{SUMS[2]}"),
    "total of a group": with_line(11, f"1,First total,1,{FRAME['price'][:10].sum()}"),
    "padded footnote": CLEAN + ",,,\nSource: the land registry,,,\n",
    "subtotal": with_line(50, "9000,Subtotal,3,5000000"),
}
ENCODED = {name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")}
FILES = {name: form.encode() for name, form in FORMS.items()} | ENCODED
FILES["gzip"] = gzip.compress(CLEAN.encode("utf-16"))


def assert_same_model(model):
    assert model.coefficients == pytest.approx(expected(FRAME), rel=1e-9)
    assert model.results.rows.read == model.results.rows.used == len(FRAME)
    assert model.to_dict()["base_levels"] == {"town": "Évry"}


@pytest.mark.parametrize("name", FILES)
def test_form(tmp_path, name):
    (tmp_path / "data").write_bytes(FILES[name])
    assert_same_model(lw.fit_file(tmp_path / "data", "price"))


@pytest.mark.parametrize(
    "name", ["crlf", "cr", "utf-16", "clean", "dollars", "total without a label"]
)
def test_blocks_can_end_anywhere(tmp_path, monkeypatch, name):
    (tmp_path / "data").write_bytes(FILES[name])
    whole = lw.fit_file(tmp_path / "data", "price")
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 331)
    pieces = lw.fit_file(tmp_path / "data", "price")
    assert_same_model(pieces)
    assert pieces.results.test.rows == whole.results.test.rows
    assert pieces.results.test.mse == pytest.approx(whole.results.test.mse, rel=1e-10)


def test_windows_text_that_shows_late(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    FRAME.sort("town").write_csv(tmp_path / "data")
    (tmp_path / "data").write_bytes((tmp_path / "data").read_text("utf-8").encode("cp1252"))
    assert_same_model(lw.fit_file(tmp_path / "data", "price"))


def test_named_encoding(tmp_path):
    (tmp_path / "data").write_bytes(
        CLEAN.replace("Évry", "Омск").replace("Bay", "Уфа").encode("koi8-r")
    )
    assert "town=Уфа" in lw.fit_file(tmp_path / "data", "price", encoding="koi8-r").coefficients


def test_inch_marks_and_quoted_line_breaks(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    for cell, name in (('Bay 5"', 'town=Bay 5"'), ('"Bay,\n""5"""', 'town=Bay, "5"')):
        (tmp_path / "data").write_text(CLEAN.replace("Bay", cell), "utf-8")
        model = lw.fit_file(tmp_path / "data", "price")
        assert model.coefficients[name] == pytest.approx(expected(FRAME)["town=Bay"])


def test_files_of_different_kinds_are_matched_by_name(tmp_path):
    FRAME[:40].write_csv(tmp_path / "a.csv")
    later = FRAME[40:80].select(reversed(FRAME.columns)).rename(str.upper)
    later.write_csv(tmp_path / "b.csv", separator=";", decimal_comma=True)
    FRAME[80:].with_columns(pl.col("town").cast(pl.Categorical), z=1).write_parquet(tmp_path / "c")
    assert_same_model(lw.fit_file(tmp_path / "*", "Price"))


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Prices are in dollars")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "House prices")
        for index, row in enumerate(ROWS):
            sheet.write_row(index + 2, 1, row)
        sheet.write_row(len(ROWS) + 2, 1, ["Total", None, None, SUMS[2]])
    assert_same_model(lw.fit_file(tmp_path / "book.xlsx", "price"))
    assert_same_model(lw.fit_file(tmp_path / "book.xlsx", "price", sheet="data"))
    assert "and not 'Read me' (sheet=)." in " ".join(
        lw.fit_file(tmp_path / "book.xlsx", "price").notes
    )
    with pytest.raises(ValueError, match=r"no sheet 'Other'. Its sheets are 'Read me' and 'Data'"):
        lw.fit_file(tmp_path / "book.xlsx", "price", sheet="Other")


def test_workbook_keeps_every_digit_and_reads_dates(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "day", "y"])
        for i in range(1, 12):
            x, day = (i * i % 7) * 1.23456789e-11, datetime.date(2024, 1, i)
            sheet.write_row(i, 0, [x if i != 5 else "NA", day, 1e11 * x + 2 * i])
    model = lw.fit_file(tmp_path / "book.xlsx", "y", missing="drop")
    assert model.coefficients == pytest.approx({"x": 1e11, "day": 2}, rel=1e-9)


def test_real_tables(reference_data):
    cases = json.loads((reference_data / "tables" / "expected.json").read_text())
    for name, case in cases.items():
        path = reference_data / "tables" / name
        model = lw.fit_file(path, case["target"], features=case["features"], missing="drop")
        assert model.results.rows.used == case["rows_used"]
        assert model.results.train.r2 == pytest.approx(case["r2"], rel=1e-12)
        for term, value in case["coefficients"].items():
            assert model.coefficients[term] == pytest.approx(value, rel=1e-10)
        assert lw.fit_file(path, case["target"]).results.test.r2 > 0.3


def test_workbook_with_numbers_typed_as_text(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(ROWS):
            sheet.write_row(index, 0, [c if isinstance(c, str) else european(c) for c in row])
    assert_same_model(lw.fit_file(tmp_path / "book.xlsx", "price"))


def test_a_spreadsheets_serial_dates_are_dates(tmp_path):
    FRAME.with_columns(sale_date=45_292 + pl.int_range(120) * 7 % 50).write_csv(tmp_path / "data")
    assert "from 2024-01-01 to 2024-02-19" in " ".join(
        lw.fit_file(tmp_path / "data", "price").notes
    )


def test_parquet_types_that_polars_lacks(tmp_path):
    table = FRAME.to_arrow()
    wide = table["rate"].cast(pa.string()).cast(pa.decimal256(50, 2))
    ids = pa.array([bytes(16)] * len(FRAME), pa.uuid())
    pq.write_table(table.set_column(2, "rate", wide).append_column("u", ids), tmp_path / "data")
    assert_same_model(lw.fit_file(tmp_path / "data", "price"))
