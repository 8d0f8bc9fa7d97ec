"""Exports from other programs and countries, alone and mixed."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.sources.cells.dates import parse_dates
from leastwise.sources.cells.numbers import parse_formatted
from tests.houses import expected, houses

FRAME = houses(200)
DAYS = np.arange(200) * 37 % 900
SALES = pl.DataFrame(
    {
        "sold": [datetime.date(2021, 1, 1) + datetime.timedelta(int(day)) for day in DAYS],
        "price": 3.0 * DAYS,
    }
)


@pytest.fixture
def fit(tmp_path):
    def fit(*frames, **options):
        for position, frame in enumerate(frames):
            frame.write_csv(tmp_path / f"{position}.csv")
        lw.fit_file(tmp_path / "*.csv", "price", **options).save(tmp_path / "model.json")
        return lw.load(tmp_path / "model.json")

    return fit


def written(frame, name, template):
    return frame.with_columns(pl.format(template, name).alias(name))


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        ("2024年3月10日", 0),
        ("2024년 3월 10일", 0),
        ("2024年3月", -9 * 24),
        ("2024. 3. 10. 오후 3:00:00", 15),
        ("2024/3/10 上午 12:30", 0.5),
        ("10. 3. 2024", 0),
        ("10-Mrz-24", 0),
        ("10 de marzo de 2024", 0),
        ("10-févr.-24", -29 * 24),
        ("2024-Mar-10", 0),
        ("10MAR2024:15:00:00", 15),
        ("20240310150000", 15),
        ("10/03/2024 3:00:00\u202fPM", 15),
        ("10/03/2024 3:00 p. m.", 15),
        ("March 10th, 2024 at 3:00 PM", 15),
        ("2024-03-10 15:00:00,000", 15),
        ("2024-03-10 15:00:00 CET", 15),
        ("2024-03-10 15:00:00 Europe/Paris", 15),
        ("2024/03/10 3:00:00 PM GMT+1", 14),
        ("Sun Mar 10 15:00:00 UTC 2024", 15),
        ("Sun Mar 10 2024 15:00:00 GMT-0130 (Somewhere Time)", 16.5),
    ],
)
def test_dates(cell, hours):
    day = (datetime.date(2024, 3, 10) - datetime.date(1970, 1, 1)).days
    assert parse_dates(pl.Series([cell]), "day-first")[0] - day == pytest.approx(hours / 24)


def test_words_beside_numbers_are_not_dates():
    cells = pl.Series(["Spring 2024", "room-12", "10-jui-24", "3 beds 12", "Market 2020"])
    assert parse_dates(cells, "day-first").is_null().all()


def test_a_short_year_first_is_not_taken_for_a_day(fit):
    sales = SALES.with_columns(pl.col("sold").dt.strftime("%y/%m/%d"))
    with pytest.raises(ValueError, match="year-first"):
        fit(sales)
    model = fit(sales, dates="year-first")
    assert model.predict({"sold": "21/01/15"}) == pytest.approx([42])


def test_dates_held_as_categories_keep_their_order(fit):
    model = fit(SALES.with_columns(pl.col("sold").dt.strftime("%m/%d/%Y")))
    frame = pl.DataFrame({"sold": ["02/01/2021"]}, {"sold": pl.Categorical})
    assert model.predict(frame) == pytest.approx([93])


def test_eight_digits_that_are_all_dates_need_no_name(fit):
    model = fit(SALES.with_columns(pl.col("sold").dt.strftime("%Y%m%d")))
    assert model.coefficients == pytest.approx({"sold": 3})
    amounts = fit(SALES.with_columns(sold=20_000_000 + pl.col("price").cast(int)))
    assert amounts.coefficients == pytest.approx({"sold": 1})


def test_dates_in_types_that_polars_lacks(tmp_path):
    sales = SALES.to_pandas()
    india = datetime.timezone(datetime.timedelta(hours=5.5))
    zoned = sales.sold.dt.tz_localize(india)
    sales.assign(sold=zoned).to_parquet(tmp_path / "data")
    model = lw.fit_file(tmp_path / "data", "price")
    for sold in zoned, sales.sold.dt.to_period("D"), sales.sold.to_numpy("datetime64[s]"):
        assert model.predict({"sold": sold}) == pytest.approx(3 * DAYS, abs=1e-6)


def test_sparse_pandas_columns(fit):
    model, sparse = fit(FRAME), FRAME.to_pandas().astype({"area": "Sparse[int]"})
    assert model.predict(sparse) == pytest.approx(model.predict(FRAME))


def test_a_name_in_another_encoding_gets_a_hint(tmp_path):
    (tmp_path / "data").write_bytes(
        FRAME.rename({"price": "цена"}).write_csv().replace("É", "E").encode("cp1251")
    )
    with pytest.raises(ValueError, match="encoding="):
        lw.fit_file(tmp_path / "data", "цена")


def test_amounts():
    cells = pl.Series(["1,200円", "1,200원", "Rs. 1,200", "Fr. 1'200.-", "▲1,200", "–1200"])
    assert parse_formatted(cells, ".").to_list() == [1200] * 4 + [-1200] * 2
    assert parse_formatted(pl.Series(["-%12", "(12)%", "\u200e-12"]), ".").to_list() == [-12] * 3


@pytest.mark.parametrize("first", [("TRUE", "FALSE"), ("Y", "N")])
@pytest.mark.parametrize("second", [("1", "0"), ("t", "f"), ("Yes", "No"), ("WAHR", "FALSCH")])
def test_yes_and_no_are_two_levels_however_they_are_spelt(fit, first, second):
    def spelt(frame, words):
        return frame.with_columns(town=pl.Series([words[t != "Bay"] for t in frame["town"]]))

    model = fit(spelt(FRAME[:120], first), spelt(FRAME[120:], second))
    alike = fit(spelt(FRAME[:120], first), spelt(FRAME[120:], first))
    assert [*model.coefficients.values()] == pytest.approx([*alike.coefficients.values()])
    booleans = FRAME.with_columns(pl.col("town") == "Bay")
    assert model.predict(booleans) == pytest.approx(alike.predict(spelt(FRAME, first)))


def test_files_in_different_units_are_not_mixed(fit):
    percent, fractions = written(FRAME, "rate", "{}%"), FRAME.with_columns(pl.col("rate") / 100)
    dollars, yen = written(FRAME, "area", "${}"), written(FRAME, "area", "¥{}")
    for first, second in [(percent, fractions), (fractions, percent), (dollars, yen)]:
        with pytest.raises(ValueError, match=r"1.csv, line 2, column .* another unit"):
            fit(first, second)
    for first, second in [(percent, FRAME), (FRAME, percent), (dollars, FRAME), (FRAME, yen)]:
        assert fit(first[:99], second[99:]).coefficients == pytest.approx(expected(FRAME))


def test_a_fraction_gets_no_prediction_from_a_model_of_percentages(fit):
    model = fit(written(FRAME, "rate", "{}%"))
    with pytest.warns(UserWarning, match="No prediction"):
        assert np.isnan(model.predict({"area": 900, "town": "Bay", "rate": 0.05})).all()


def test_names_as_r_rewrites_them(fit):
    model = fit(
        FRAME[:99].rename({"area": "Floor area"}), FRAME[99:].rename({"area": "Floor.area"})
    )
    assert model.coefficients["Floor area"] == pytest.approx(expected(FRAME)["area"])


def test_the_index_of_joined_frames_is_no_feature(tmp_path):
    pd.concat([FRAME[:99].to_pandas(), FRAME[99:].to_pandas()]).to_csv(tmp_path / "data")
    assert lw.fit_file(tmp_path / "data", "price").coefficients == pytest.approx(expected(FRAME))


def test_a_categorical_of_digits_stays_a_category(tmp_path):
    codes = pl.col("town").replace({"Évry": "1", "Bay": "2", "Old Town": "3"})
    FRAME.with_columns(codes.cast(pl.Categorical)).write_parquet(tmp_path / "data")
    model = lw.fit_file(tmp_path / "data", "price")
    assert model.coefficients["town=2"] == pytest.approx(expected(FRAME)["town=Bay"])
