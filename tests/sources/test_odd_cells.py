"""Marks for a gap, flags after numbers, and cells and lines that cannot be read."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design import limits
from leastwise.sources.cells.flags import without_flags
from leastwise.sources.files.text import delimited
from tests.houses import expected, houses

HOUSES = houses(300)
TEXT = HOUSES.cast(pl.String)


@pytest.fixture
def write(tmp_path):
    def write(frame, name="data.csv", lines=(), **cells):
        """``cells`` gives each column's new text by line, and ``lines`` are put in."""
        for column, texts in cells.items():
            changed = frame[column].clone().scatter([n - 2 for n in texts], [*texts.values()])
            frame = frame.with_columns(changed)
        written = frame.write_csv().splitlines()
        for line, text in dict(lines).items():
            written.insert(line - 1, text)
        (tmp_path / name).write_text("\n".join(written), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("mark", [":", ": ", ": c", ": @C", "***", "*", "*******", "…"])
def test_a_withheld_number_is_a_gap(write, mark):
    model = lw.fit_file(write(TEXT, rate=dict.fromkeys(range(2, 252), mark)), "price")
    blank = lw.fit_file(write(TEXT, rate=dict.fromkeys(range(2, 252), "NA")), "price")
    assert model.coefficients == blank.coefficients


def test_stars_in_a_category_are_levels(write):
    stars = TEXT.with_columns(pl.col("town").replace({"Bay": "*", "Old Town": "***", "Évry": "**"}))
    assert {"town=*", "town=***"} < lw.fit_file(write(stars), "price").coefficients.keys()


@pytest.mark.parametrize("flag", [" b", " ep", " bdu ", "*", " (p)", "[e]", "[12]", " †"])
@pytest.mark.parametrize("lines", [range(2, 280), [290]])
def test_a_flag_is_ignored_and_counted(write, monkeypatch, flag, lines):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    path = write(TEXT, price={line: TEXT["price"][line - 2] + flag for line in lines})
    model = lw.fit_file(path, "price")
    assert model.coefficients == pytest.approx(expected(HOUSES))
    assert any("flags" in note and f"price ({len(lines)})" in note for note in model.notes)


def test_a_unit_is_no_flag():
    cells = pl.Series(["5 m", "20 c", "1.2 bn", "1.2 cr", "90 ps", "3 in", "12b", "7.9 E", "5 (m)"])
    assert without_flags(cells).equals(cells)


def test_flags_leave_the_decimal_mark_and_codes_for_missing_to_be_read(write):
    commas = TEXT.with_columns(pl.col("rate").str.replace(".", ",", literal=True) + " p")
    model = lw.fit_file(write(commas, rate={2: "-200 e"}), "price", na=-200, missing="drop")
    assert model.coefficients == pytest.approx(expected(HOUSES[1:]))


def test_an_earlier_model_reads_no_marks(write):
    model = lw.fit_file(write(TEXT, rate={2: "NA"}), "price")
    path = write(TEXT.head(3), rate={2: ":", 3: "1.5 b"})
    assert not np.isnan(model.predict(path)).any()
    design = model._fitted.design
    rules = replace(design.schema.read_defaults, early_rules=True)
    design.schema = replace(design.schema, read_defaults=rules)
    with pytest.warns(UserWarning, match="No prediction for 2 rows"):
        model.predict(path)


ODD = {"area": {5: "11 - 14", 9: "11 - 14", 280: "7 acres"}, "rate": {200: "inf"}}


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
def test_one_message_counts_every_column_and_file(write, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    dated = TEXT.with_columns(sold=pl.format("2024-01-{}", pl.int_range(300) % 19 + 10))
    first = write(dated, "a.csv", **ODD)
    second = write(dated, "b.csv", {40: "1,Bay", 90: ",2"}, area={7: "big"}, sold={3: "soon"})
    with pytest.raises(ValueError, match="6 cells in 3 columns and 2 lines") as caught:
        lw.fit_file([first, second], "price")
    lead, area, rate, sold, ragged = str(caught.value).split("\n- ")
    assert "unreadable='missing' takes such cells for gaps and skips such lines" in lead
    assert "a.csv, line 5, column 'area': '11 - 14' is not a number. There are 4" in area
    assert f"'7 acres' (line 280) and 'big' ({second}, line 7)" in area
    assert "line 200, column 'rate'" in rate
    assert "b.csv, line 3, column 'sold': 'soon' is not a date" in sold
    assert "line 40 has 2 fields" in ragged
    assert "2 ragged lines in all, such as line 90" in ragged


@pytest.mark.parametrize("block_bytes", [700, 1 << 20])
def test_unreadable_cells_as_gaps(write, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    odd = ODD | {"price": {20: "ask"}}
    gaps = {name: dict.fromkeys(texts, "NA") for name, texts in odd.items()}
    blank = lw.fit_file(write(TEXT, "blank.csv", **gaps), "price")
    path = write(TEXT, lines={290: "1,Bay", 295: "1,Bay,2,3,4"}, **odd)
    model = lw.fit_file(path, "price", unreadable="missing")
    assert model.coefficients == pytest.approx(blank.coefficients)
    warnings = " ".join(model.warnings)
    assert "Took 3 unreadable cells of 'area' for missing" in warnings
    assert f"too few or too many fields ({path}, line 290 and line 295)" in warnings

    with pytest.warns(UserWarning, match="unreadable cell|too few or too many"):
        predicted, score = model.predict(path), model.score(path)
    assert predicted == pytest.approx(blank.predict(path.with_name("blank.csv")))
    assert score == pytest.approx(blank.results.train.r2)
    with pytest.raises(ValueError, match=r"line 290 has 2 fields.*unreadable='missing'"):
        blank.predict(path)


@pytest.mark.parametrize(("block_bytes", "line_bytes"), [(700, 2_000), (1 << 20, 1 << 24)])
@pytest.mark.parametrize("strays", [['1,"Bay,2,3'], ['1,5" nail,2,3', '1,"Bay" end,2,3']])
def test_a_stray_quote_makes_a_ragged_line(tmp_path, monkeypatch, block_bytes, line_bytes, strays):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(limits, "LINE_BYTES", line_bytes)
    rows = [f'{i % 7},"Bay, ""{i % 2}""",{i % 5},{2 * (i % 7)}' for i in range(300)]
    path = tmp_path / "a.csv"
    path.write_text("\n".join(["x,town,z,y", *rows[:30], *strays, *rows[30:]]))
    with pytest.raises(ValueError, match=r"line 32 has a quotation mark.*unreadable='missing'"):
        lw.fit_file(path, "y")
    model = lw.fit_file(path, "y", unreadable="missing")
    assert model.results.rows.used == 300
    assert model.coefficients["x"] == pytest.approx(2)
    assert f"Left out {len(strays)} line" in model.warnings[0]


def test_lines_that_are_mostly_ragged_are_never_skipped(write):
    path = write(TEXT.head(20), lines=dict.fromkeys(range(22, 60), "1,Bay,2,3,4,5"))
    with pytest.raises(ValueError, match=r"fields instead of|has no column"):
        lw.fit_file(path, "price", unreadable="missing")


def test_a_letter_after_money_is_no_flag(tmp_path):
    rows = "".join(f"£{i % 9}.50{'*' * (i == 3)},{i}\n" for i in range(30))
    (path := tmp_path / "a.csv").write_text(f"cost,y\n{rows}87 p,1\n", encoding="utf-8")
    with pytest.raises(ValueError, match=r"line 32, column 'cost': '87 p' is not a number. unread"):
        lw.fit_file(path, "y")
