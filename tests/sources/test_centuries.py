"""Two-digit years, against the same dates written in full."""

import datetime
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.cells import centuries
from leastwise.sources.files.text import delimited


@pytest.fixture(autouse=True)
def in_2027(monkeypatch):
    date = SimpleNamespace(today=lambda: datetime.date(2027, 6, 1))
    monkeypatch.setattr(centuries, "datetime", SimpleNamespace(date=date))


def dated(name, first, last, rows=400):
    """Sorted dates, and a target that is their number of days since 1970."""
    start, end = (np.datetime64(f"{year}-01-01").astype(int) for year in (first, last + 1))
    days = np.sort(np.random.default_rng(0).integers(start, end, rows))
    return pl.DataFrame({name: pl.Series(days).cast(pl.Date), "y": days})


def assert_read_in_full(model, name):
    assert model.coefficients == pytest.approx({name: 1})
    assert model.intercept == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("layout", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%y 00:00"])
@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("birth_date", 1930, 2005),
        ("DOB", 1930, 1949),
        ("born", 1920, 1929),
        ("DateOfBirth", 1905, 1990),
        ("birthday", 1940, 2026),
        ("birthday", 2020, 2026),
        ("maturity", 2024, 2060),
        ("maturity", 2030, 2049),
        ("expiry", 2050, 2065),
        ("expiry", 1980, 1999),
        ("when", 1930, 2005),
        ("when", 1920, 1995),
        ("when", 1995, 2060),
        ("when", 2015, 2040),
        ("when", 1950, 2025),
    ],
)
def test_the_column_shows_its_century(tmp_path, name, first, last, layout):
    dated(name, first, last).write_csv(tmp_path / "a.csv", date_format=layout)
    assert_read_in_full(lw.fit_file(tmp_path / "a.csv", "y"), name)


@pytest.mark.parametrize(
    ("name", "first", "last"), [("when", 1930, 1949), ("when", 2024, 2054), ("born", 1915, 2014)]
)
def test_a_century_that_nothing_shows_is_asked_for(tmp_path, name, first, last):
    dated(name, first, last, 2_000).write_csv(tmp_path / "a.csv", date_format="%d-%b-%y")
    with pytest.raises(ValueError, match=r"two-digit years, which could run .* first_year=19"):
        lw.fit_file(tmp_path / "a.csv", "y")
    assert_read_in_full(lw.fit_file(tmp_path / "a.csv", "y", first_year=first), name)


def test_every_batch_of_every_file_has_a_say(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 12)
    frame = dated("when", 1925, 2010, 3_000).reverse()
    frame[:1_500].write_csv(tmp_path / "a.csv", date_format="%d-%b-%y")
    frame[1_500:].write_csv(tmp_path / "b.csv", date_format="%d-%b-%y")
    assert_read_in_full(lw.fit_file(tmp_path / "*.csv", "y"), "when")


@pytest.mark.filterwarnings("ignore:.*training range")
@pytest.mark.parametrize("layout", ["%d-%b-%y", "%Y-%m-%d"])
@pytest.mark.parametrize("saved", [False, True])
def test_the_model_remembers_the_century(tmp_path, layout, saved):
    dated("when", 1932, 2000).write_csv(tmp_path / "a.csv", date_format=layout)
    model = lw.fit_file(tmp_path / "a.csv", "y")
    if saved:
        model.save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
    later = dated("when", 1927, 2008)[[0, 50, -1]]
    cells = {"when": later["when"].dt.to_string("%d-%b-%y")}
    assert model.predict(cells) == pytest.approx(later["y"].to_numpy())


def test_serial_numbers_reach_back_to_the_1930s(tmp_path):
    frame = dated("birth_date", 1930, 2000)
    frame.with_columns(birth_date=pl.col("y") + 25_569).write_csv(tmp_path / "a.csv")
    assert_read_in_full(lw.fit_file(tmp_path / "a.csv", "y"), "birth_date")
