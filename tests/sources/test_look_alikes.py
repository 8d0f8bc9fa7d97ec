"""Rows that only look like totals and columns that only look like ids stay; the real ones go."""

import datetime

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.files.text import delimited
from tests.houses import expected, houses

HOUSES = houses(120)
LINES = HOUSES.write_csv().splitlines()


@pytest.fixture
def fit(tmp_path):
    def fit(content, target="price", **options):
        text = content.write_csv() if isinstance(content, pl.DataFrame) else "\n".join(content)
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return lw.fit_file(tmp_path / "data.csv", target, **options)

    return fit


def summed(label, frame=HOUSES, how="sum", digits=2):
    area, rate, price = (getattr(frame[name], how)() for name in ("area", "rate", "price"))
    return f"{area:.{digits}f},{label},{rate:.{digits}f},{price:.{digits}f}"


def grouped(label, **how):
    lines = LINES[:1]
    for (town,), group in HOUSES.group_by("town", maintain_order=True):
        lines += [*group.write_csv().splitlines()[1:], summed(label.format(town), group, **how)]
    return lines


@pytest.mark.parametrize(
    "lines",
    [
        [LINES[0], summed("All towns"), *LINES[1:]],
        [*LINES, f"2300,Overall,3,{HOUSES['price'].sum():.2f}"],
        [*LINES, summed(""), summed("", how="mean")],
        [*LINES, summed("", how="mean"), summed("")],
        [*LINES, *(summed(how.title(), how=how) for how in ("min", "mean", "median", "max"))],
        grouped("{} Average", how="mean", digits=1),
        grouped("Total {}", digits=0),
        [*grouped("Subtotal"), summed("Grand total")],
    ],
)
def test_totals_are_left_out(fit, lines):
    model = fit(lines)
    assert model.results.rows.used == 120
    assert model.coefficients == pytest.approx(expected(HOUSES))


def test_a_total_of_gains_and_losses_is_small(fit):
    frame = HOUSES.with_columns(pl.col("price") - round(HOUSES["price"].mean(), 2))
    assert fit([*frame.write_csv().splitlines(), summed("All", frame)]).results.rows.used == 120


def test_a_total_on_top_of_a_long_file_is_reported(fit, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 700)
    with pytest.raises(ValueError, match="line 2 is the total of the rows below"):
        fit([LINES[0], summed("World"), *LINES[1:]])


@pytest.mark.parametrize("title", ["Total Recall", "Mean Girls", "Subtotal eclipse"])
def test_a_title_with_a_gap_is_no_total(fit, title):
    lines = [*LINES[:50], f"900,{title},,100000", *LINES[50:]]
    assert fit(lines).results.rows.used == 121


@pytest.mark.parametrize("word", ["Average", "Total", "Subtotal"])
@pytest.mark.parametrize("values", [[1] * 9 + [0], [5] * 9 + [4], [2, 3, 3, 3, 4]])
def test_a_level_is_no_total_when_the_target_has_few_values(fit, word, values):
    rng = np.random.default_rng(0)
    grade = rng.choice(["Poor", "Fair", word, "Good", "Fine", "Top"], 300)
    frame = pl.DataFrame({"grade": grade, "x": rng.integers(0, 3, 300)}).with_columns(
        y=rng.choice(values, 300), remark=pl.when(pl.col("grade") != word).then(pl.lit("seen"))
    )
    assert fit(frame, "y").results.rows.used == 300


def test_a_series_that_doubles_has_no_total(fit):
    assert fit(["x,y", *(f"{i},{2**i}" for i in range(30))], "y").results.rows.used == 30


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3, 6], [2, 4, 6, 12]),
        ([6, 1, 2, 3], [12, 2, 4, 6]),
        ([100, 200, 300, 600, 800], [2500, 5000, 7500, 15_000, 20_000]),
        ([10, 20, 30, 60], [5, 11, 14, 30]),
        ([3, 1, 2, None], [4, 9, 2, 15]),
        ([31, -40, 7, 22, -9, 4, 15], [62, -80, 14, 44, -18, 8, 30]),
    ],
)
def test_a_row_that_is_a_sum_by_coincidence_stays(fit, x, y):
    model = fit(pl.DataFrame({"x": x, "y": y}), "y")
    assert model.results.rows.read == len(y)


@pytest.mark.parametrize("label", ["All towns", "Overall", ""])
def test_a_label_bears_out_the_total_of_a_few_small_numbers(fit, label):
    lines = ["town,x,y", "a,1,3", "b,2,5", "c,3,7", "d,4,9", f"{label},10,24"]
    assert fit(lines, "y").coefficients == pytest.approx({"x": 2})


@pytest.mark.parametrize(("separator", "mark"), [("\t", ","), (";", "."), (",", "'")])
def test_a_rising_id_may_have_separators_of_thousands(fit, separator, mark):
    ids = [f"{n:,}".replace(",", mark) for n in 70_000 + (LARGE % 9 + 1).cumsum()]
    text = HOUSES.with_columns(who=pl.Series(ids)).write_csv(separator=separator)
    model = fit([text], decimal=None if mark == "." else ".")
    assert model.results.set_aside == {"who": "a rising id"}


def test_a_lone_max_is_a_name(fit):
    assert fit([*LINES, "900,Max,1,100000"]).results.rows.used == 121


def test_a_second_header_in_another_order_is_refused(fit):
    with pytest.raises(ValueError, match="line 122 is another header, with 'rate' in place of"):
        fit([*LINES, "rate,town,area,price", "2,Bay,900,100000"])


LARGE = np.random.default_rng(0).choice(np.arange(20_000, 59_000), 120, replace=False)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, np.arange(120) + 1) for name in ("month", "t", "Week No", "years_experience")),
        *((name, LARGE) for name in ("amount_paid", "BID", "casino", "sales to date")),
        ("key", LARGE % 12),
    ],
)
def test_a_measure_is_not_an_id_or_a_date(fit, name, values):
    model = fit(HOUSES.with_columns(pl.Series(name, values)))
    assert model.to_dict()["columns"].get(name) == "number"


@pytest.mark.parametrize("name", ["userid", "InvoiceNo", "order_key", "account"])
def test_a_serial_number_is_an_id(fit, name):
    model = fit(HOUSES.with_columns(pl.Series(name, LARGE)))
    assert model.results.set_aside == {name: "an id code"}


def test_postcodes_and_units_are_pointed_out(fit):
    more = {"zipcode": LARGE % 40 + 98_000, "load": [f"{n % 30} kg" for n in LARGE]}
    notes = " ".join(fit(HOUSES.hstack(pl.DataFrame(more))).notes)
    assert "may be codes: zipcode" in notes
    assert "in these units: load (kg)" in notes


def test_points_among_hundreds_are_thousands(fit):
    rows = [f"{n:,}\t{2 * n}".replace(",", ".") for n in range(700, 3000, 70)]
    assert fit(["x\ty", *rows], "y").coefficients == pytest.approx({"x": 2})


def test_a_timestamp_without_marks_is_a_date(fit):
    rows = [f"201410{day}T120000,{3 * day}" for day in range(10, 30)]
    assert fit(["sold,y", *rows], "y").coefficients == pytest.approx({"sold": 3})


@pytest.mark.parametrize(
    ("header", "row"), [("# x y", "{x} {y}"), ("x y", "{i} {x} {y}"), ("x y", '"car {i}" {x} {y}')]
)
def test_tables_printed_by_numpy_pandas_and_r(fit, header, row):
    rows = [row.format(i=i, x=i % 7, y=2 * (i % 7)) for i in range(30)]
    assert fit([header, *rows], "y").coefficients == pytest.approx({"x": 2})


def test_a_time_of_day_in_a_workbook_is_not_a_date(tmp_path):
    shifts = [datetime.time(8 * (i % 3)) for i in range(120)]
    HOUSES.with_columns(shift=pl.Series(shifts)).write_excel(tmp_path / "data.xlsx")
    model = lw.fit_file(tmp_path / "data.xlsx", "price")
    assert "shift=08:00:00" in model.coefficients
    assert model.results.split == "random"
