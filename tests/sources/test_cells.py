"""Seeded fuzzing of the cell parsers: what was written is read back, and junk is never a value."""

import datetime
import random
from itertools import combinations

import polars as pl
import pytest

import leastwise as lw
from leastwise.errors import InputError
from leastwise.sources.cells.dates import days_of, parse_dates
from leastwise.sources.cells.numbers import decimal_evidence, parse_formatted, plain_evidence
from leastwise.storage.rows.writers import as_text
from tests.houses import houses


@pytest.mark.parametrize(
    ("decimal", "marks"), [(".", ["", ",", " ", "'"]), (",", ["", ".", "\xa0"])]
)
def test_written_numbers_are_read_back(decimal, marks):
    rng, cells, values = random.Random(0), [], []
    for _ in range(3000):
        size, places = rng.random() * 10 ** rng.randint(0, 12), rng.randint(0, 6)
        digits = f"{size:,.{places}f}".translate({44: rng.choice(marks), 46: decimal})
        dressed = rng.choice(["{}", "${}", "£ {}", "{} €", "{}%", "USD {}", "{} kr"]).format(digits)
        sign = rng.choice(["{}", " {} ", "+{}", "-{}", "−{}", "({})"])
        cells.append(sign.format(dressed))
        values.append(float(f"{size:.{places}f}") * (-1 if sign[0] in "-−(" else 1))
    assert parse_formatted(pl.Series(cells), decimal).to_list() == values
    assert decimal_evidence(pl.Series(cells)) == (decimal, None)


def test_an_accountants_zero_among_plain_dollars():
    assert parse_formatted(pl.Series(["$1,200", "$-", "-"]), ".").to_list() == [1200, 0, None]


def test_junk_is_not_a_number():
    junk = ["1,2", "1,23,4", "1.2.3", "12 34", "1-2", "10²", "1/2", "5k", "--1", "0x1F", "$", "1e"]
    assert parse_formatted(pl.Series(junk), ".").null_count() == len(junk)


def test_a_number_read_from_random_text_has_that_texts_digits():
    rng = random.Random(1)
    cells = [
        "".join(rng.choices("0123456789" * 2 + ".,-+$% ()'x", k=rng.randint(1, 8)))
        for _ in range(20_000)
    ]
    for decimal in ".,":
        values = parse_formatted(pl.Series(cells), decimal)
        assert values.count() > 1000
        for cell, value in zip(cells, values, strict=True):
            if value is not None:
                digits = "".join(c for c in cell if c.isdigit() or c == decimal)
                assert "x" not in cell
                assert abs(value) == float(digits.replace(decimal, ".") or 0)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%S%z",
        "%Y-%m-%d %H:%M:%S.%f",
        "%d.%m.%Y",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%y",
        "%B %d, %Y",
        "%d %B %Y %H:%M:%S",
        "%Y-%m",
        "%b %Y",
        "%Y%m%d",
        "%b-%y",
        "%a, %d %b %Y",
    ],
)
def test_written_dates_are_read_back(form):
    rng, cells, days = random.Random(2), [], []
    for _ in range(200):
        zone = datetime.timezone(datetime.timedelta(minutes=30 * rng.randint(-20, 20)))
        cells.append(datetime.datetime.fromtimestamp(rng.uniform(1e5, 2e9), zone).strftime(form))
        stamp = datetime.datetime.strptime(cells[-1], form)
        days.append(stamp.replace(tzinfo=stamp.tzinfo or datetime.UTC).timestamp() / 86_400)
    order = "month-first" if form.startswith("%m") else "day-first"
    assert parse_dates(pl.Series(cells), order).to_list() == pytest.approx(days, abs=1e-9)
    odd = ["1.2.20", "2023-02-29", None, "3 May 2001"]
    few, many = (parse_dates(pl.Series(cells * copies + odd), order) for copies in (1, 11))
    assert many[-len(few) :].to_list() == few.to_list()


def test_impossible_dates_are_not_dates():
    junk = ["2023-02-29", "2024-13-01", "31/04/2024", "18.00.00", "2024-01-01 25:00", "soon", ""]
    assert parse_dates(pl.Series(junk), "day-first").null_count() == len(junk)


def test_a_mangled_file_gives_a_model_or_a_message(tmp_path):
    rng, clean, outcomes = random.Random(3), houses(15).write_csv().encode(), set()
    for _ in range(100):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 3)] = rng.choices(
                b'",;\t\n\r\0 .-e9\xff\xc3', k=rng.randint(0, 3)
            )
        (tmp_path / "data").write_bytes(data)
        try:
            outcomes.add(bool(str(lw.fit_file(tmp_path / "data", "price"))))
        except InputError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_only_text_that_would_run_as_a_formula_changes():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=x", " =x", "-cmd|' /C calc'!A0"]
    safe = ["-5", "+1.5e3", "-1.234,5", "-$5", "-5%", "-", "a=b", "", None]
    assert as_text(pl.Series(risky + safe)).to_list() == ["'" + cell for cell in risky] + safe


@pytest.mark.parametrize("copies", [1, 3_000])
def test_times_near_the_origin_keep_their_microseconds(copies):
    cells = pl.Series(["2024-03-10 00:00:00.000001", "10 Mar 2024 00:00:00.000003", "45361.5"])
    days = parse_dates(pl.concat([cells] * copies), "day-first", origin=19_792)
    assert (days[:3] * 86_400).to_list() == pytest.approx([1e-6, 3e-6, 43_200], rel=1e-15, abs=0)


def test_an_origin_keeps_nanoseconds_however_far_the_other_times_are():
    start = 19_792 * 86_400 * 10**9
    stamps = pl.Series([start + 7, -(9 * 10**18)]).cast(pl.Datetime("ns", "UTC"))
    seconds = (days_of(stamps, origin=19_792) * 86_400).to_list()
    assert seconds == pytest.approx([7e-9, -9e9 - start / 1e9], rel=1e-15, abs=0)
    assert days_of(stamps).equals(stamps.dt.epoch("us") / 1e6 / 86_400)


def test_columns_judged_together_are_judged_as_each_alone():
    cells = [
        "1.5",
        "1.234",
        "1,5",
        "1,234",
        "7",
        None,
        "1.234.567",
        "$1.50",
        "n.a.",
        "1.230",
        "870",
    ]
    columns = [pl.Series(str(three), three, pl.String) for three in combinations(cells, 3)]
    together = plain_evidence(columns)
    assert set(together.values()) == {".", None}
    for column in columns:
        if column.name in together:
            assert decimal_evidence(column) == (together[column.name], None)
