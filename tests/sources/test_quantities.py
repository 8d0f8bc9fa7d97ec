"""Numbers with a unit in the cell, clock times, and the codes that only look like them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.cells.quantities import parse_quantities
from leastwise.sources.files.text import delimited

N = np.random.default_rng(0).integers(11, 100, 90)


@pytest.fixture
def write(tmp_path):
    def write(cells, y=None, name="data.csv"):
        other = np.arange(len(cells)) % 7
        y = other + (np.arange(len(cells)) % 5 if y is None else 2 * np.asarray(y))
        pl.DataFrame({"x": cells, "other": other, "y": y}).write_csv(tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("cell", "unit"),
    [
        (lambda n: (f"{n * 30:,} CC", n * 30), "CC"),
        (lambda n: (f"{n / 10}平米", n / 10), "平米"),
        (lambda n: (f"{n / 10} m2".replace(".", ","), n / 10), "m2"),
        (lambda n: (f"{n % 3 * 4 + 4}GB", n % 3 * 4 + 4), "GB"),
        (lambda n: (f"{n % 3 + 1} room{'s' * bool(n % 3)}", n % 3 + 1), "rooms"),
        (lambda n: (f"{n - 30} °F", n - 30), "°F"),
        (lambda n: (f"{n / 10} Lakh", n / 10), "Lakh"),
        (lambda n: (f"{n / 10} s", n / 10), "s"),
        (lambda n: (f"{n}0 g" if n < 30 else f"{n / 10} Kg", n / (100 if n < 30 else 10)), "Kg"),
        (lambda n: ("1 TB", 1000) if n < 30 else (f"{n}GB", n), "GB"),
        (lambda n: (f"{n / 10} Cr", n * 1e6) if n < 30 else (f"{n} Lac", n * 1e5), "ones"),
        (lambda n: (f"€{n / 10}M", n * 1e5) if n < 30 else (f"€{n}K", n * 1e3), "ones"),
        (lambda n: (f"{n / 10}k", n * 100) if n < 30 else (f"{n}0", n * 10), "ones"),
        (lambda n: (f"{n // 12}'{n % 12}", n / 12), "'"),
        (lambda n: (f"{n // 6}h {n % 6}0m".removesuffix(" 00m"), n / 6), "hours"),
        (lambda n: (f"1 hr {n - 60} mins" if n > 60 else f"{n} mins", n / 60), "hours"),
        (lambda n: (f"{n // 6}m {n % 6}0s".removesuffix(" 00s"), n / 360), "hours"),
        (lambda n: (f"{n // 24 + 1}d {n % 24}h", n + 24), "hours"),
        (lambda n: (f"{n // 7}w {n % 7}d", 24 * n), "hours"),
        (lambda n: ("2h 30m", 2.5) if n > 90 else (f"{n}m", n / 60), "hours"),
        (lambda n: (f"1.{n}m", 1 + n / 100), "m"),
        (lambda n: (f"1m {n}cm", 1 + n / 100), "m"),
        (lambda n: (f"{n // 6:02}:{n % 6}0", n / 6), "hours"),
        (lambda n: (f"{datetime.time(n // 6, n % 6 * 10):%I:%M %p}", n / 6), "hours"),
        (lambda n: (f"{n}:10:{n % 60:02}", n + 1 / 6 + n % 60 / 3600), "hours"),
    ],
)
def test_quantities_are_numbers(write, cell, unit):
    cells, values = zip(*map(cell, N.tolist()), strict=True)
    model = lw.fit_file(write(cells, values), "y")
    assert model.coefficients == pytest.approx({"x": 2, "other": 1})
    assert model.to_dict()["units"] == {"x": unit}
    assert any(f"x ({unit})" in note for note in model.notes)


@pytest.mark.parametrize(
    "levels",
    [
        "3A 12B 7C", "1A 2A 3A", "2K 4K 8K", "3G 4G 5G", "2WD 4WD", "4th 5th 6th", "5K 10K 13.1M",
        "3室2厅 2室1厅", "18-24 25-34", "1d 1w 3m", "00:00 08:00 16:00", "1Story 2Story 1.5Fin",
        "12:30 58:30 1:02:15 41:00 9:59",
    ],
)  # fmt: skip
def test_codes_stay_levels(write, levels):
    model = lw.fit_file(write(np.resize(levels.split(), 60)), "y")
    assert model.to_dict()["columns"]["x"] == "category"


def test_numbered_answers_are_no_mixture_of_units(write):
    model = lw.fit_file(write(np.resize(["1 Disagree", "2 Neutral", "3 Agree"], 60)), "y")
    assert not any("mixes" in note for note in model.notes)


@pytest.mark.parametrize(
    ("measure", "cell"),
    [
        ("kmpl", "17 km/kg"), ("m", "5 min"), ("m", "5k"), ("GB", "8Gb"), ("MW", "5 Mw h"),
        ("°C", "50 °F"), ("hp", "90 kW"), ("days", "2 months"), ("kg", "70"), ("k", "950"),
        ("in", "14 in 35.6 cm"), ("h", "1h30"), ("h:mm", "1:02:15"), ("h:mm", "58:30"),
        ("h:mm:ss", "12:30"), ("h:mm", "1530"),
    ],
)  # fmt: skip
def test_what_is_uncertain_is_not_read(measure, cell):
    usual = (
        measure.replace("h:mm", "1:00").replace("ss", "00") if ":" in measure else f"1 {measure}"
    )
    assert parse_quantities(pl.Series([usual, cell]), measure, ".").to_list() == [1, None]


def test_letter_case_tells_milli_from_mega():
    assert parse_quantities(pl.Series(["5 mW", "5 KW"]), "MW", ".").to_list() == [5e-9, 5e-3]


def test_a_gap_may_keep_its_unit_and_zero_needs_none(write):
    cells = ["null bhp", " bhp", "0", *(f"{n} bhp" for n in N)]
    model = lw.fit_file(write(cells, [9, 9, 0, *N]), "y", missing="drop")
    assert model.results.rows.missing == {"x": 2}
    assert model.coefficients["x"] == pytest.approx(2)


def test_a_code_for_missing_may_look_like_a_time(write):
    path = write(["00:00", *(f"{n // 6:02}:{n % 6}0" for n in N)], [50, *N / 6])
    assert lw.fit_file(path, "y", na="00:00", missing="drop").coefficients["x"] == pytest.approx(2)


@pytest.mark.parametrize(("day", "below"), [(" 22 Mar", 40), (" Mar 22", 80), ("+1", 40)])
def test_a_day_after_a_time_is_ignored(write, day, below):
    cells = [f"{n // 6:02}:{n % 6}0{day * (n < below)}" for n in N.tolist()]
    model = lw.fit_file(write(cells, N / 6), "y")
    assert model.coefficients == pytest.approx({"x": 2, "other": 1})
    assert any("only the time of day in x" in note for note in model.notes)


def test_another_sign_is_no_bare_number():
    values = parse_quantities(pl.Series(["5", "$5", "5%"]), "kg", ".")
    assert values.to_list() == [5, None, None]


def test_a_frame_is_told_of_its_quantities(write):
    model = lw.fit(pl.read_csv(write([f"{n} kg" for n in N])), target="y")
    assert model.results.set_aside["x"].startswith("numbers held as text")


@pytest.mark.parametrize("row", ["Total,,9999", "Source: the 2020 census,,", "x,other,y"])
def test_a_row_that_is_no_data_does_not_hide_the_unit(write, row):
    path = write([f"{n} kg" for n in N], N)
    path.write_text(f"{path.read_text()}{row}\n")
    assert lw.fit_file(path, "y").coefficients == pytest.approx({"x": 2, "other": 1})


def test_small_units_say_nothing_of_the_decimal_mark(write):
    with pytest.raises(ValueError, match="'1,250 kg' could be thousands or a decimal"):
        lw.fit_file(write([f"{n % 9 + 1},250 kg" if n < 80 else "850 g" for n in [18, *N]]), "y")


MIXED = [f"{n / 10} {'km/kg' if n < 20 else 'kmpl'}" for n in N]


def test_mixed_units_are_set_aside_refused_or_gaps(write):
    path = write(MIXED, N / 10)
    model = lw.fit_file(path, "y")
    assert model.results.set_aside == {"x": "mixed units"}
    assert any("x mixes kmpl with km/kg" in note for note in model.notes)
    for asked in ({"target": "x"}, {"target": "y", "features": "x"}, {"formula": "y ~ x"}):
        with pytest.raises(ValueError, match=r"km/kg' has another unit .* in kmpl"):
            lw.fit_file(path, **asked)
    model = lw.fit_file(path, "y", unreadable="missing", missing="drop")
    assert model.coefficients["x"] == pytest.approx(2)
    assert model.results.rows.used == (N >= 20).sum()


def test_a_few_mixed_levels_stay_levels(write):
    model = lw.fit_file(write(np.resize(["2 BHK", "3 BHK", "4 Bedroom"], 60)), "y")
    assert "x=4 Bedroom" in model.coefficients
    assert any("mixes BHK with Bedroom" in note for note in model.notes)


def test_a_unit_that_comes_late(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 30_000)
    values = np.resize(N, 9000)
    cells = [f"{n} kg" for n in values]
    model = lw.fit_file(write([*cells, "500 g"], [*values, 0.5]), "y")
    assert model.results.train.rmse < 1e-9
    assert "Converted units: 1 g is 0.001 kg in x." in model.notes
    with pytest.raises(ValueError, match="line 9002, column 'x': '9 stone' has another unit"):
        lw.fit_file(write([*cells, "9 stone"]), "y")


def test_a_saved_model_keeps_its_unit(write, tmp_path):
    lw.fit_file(write([f"{n} min" for n in N], N), "y").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    for x in ("90 min", "1.5 hours", "90", 90, pd.Timedelta(minutes=90)):
        assert model.predict(pd.DataFrame({"x": [x], "other": 0})) == pytest.approx([180])
    hours = model.update(write([f"{n} h" for n in N], 60 * N, "hours.csv"))
    assert hours.coefficients["x"] == pytest.approx(2)
    with pytest.raises(ValueError, match=r"has another unit .* in min"):
        model.update(write([f"{n} km" for n in N], N, "far.csv"))


def test_a_bare_number_is_not_taken_for_lakhs(write, tmp_path):
    model = lw.fit_file(write([f"{n} Lakh" for n in N], N), "y")
    pl.DataFrame({"x": [95_000], "other": 0}).write_parquet(tmp_path / "bare.parquet")
    for path in (write(["95000"], name="bare.csv"), tmp_path / "bare.parquet"):
        with pytest.warns(UserWarning, match="No prediction"):
            assert np.isnan(model.predict(path)).all()


def test_levels_can_be_asked_for(write):
    path = write([f"{n % 3 * 4 + 4}GB" for n in N])
    assert lw.fit_file(path, "y", categories="x").to_dict()["columns"]["x"] == "category"
    assert "x=8GB" in lw.fit_file(path, formula="y ~ C(x)").coefficients


@pytest.mark.parametrize("form", ["%Y%m", "%YM%m"])
def test_a_month_as_a_code(write, form):
    months = [datetime.date(2019 + n // 12, n % 12 + 1, 1) for n in range(30)]
    path = write([f"{month:{form}}" for month in months], [m.toordinal() for m in months])
    assert lw.fit_file(path, "y").coefficients["x"] == pytest.approx(2)


def test_untitled_months_only_label_the_rows(write):
    path = write([f"{2019 + n // 12}{n % 12 + 1:02}" for n in range(30)])
    path.write_text(path.read_text().removeprefix("x"))
    assert lw.fit_file(path, "y").results.set_aside == {"column 1": "an index of months"}


def test_quarters_are_not_months(write):
    path = write([f"{2010 + n // 4}0{n % 4 + 1}" for n in range(30)])
    assert lw.fit_file(path, "y").to_dict()["columns"]["x"] == "number"
