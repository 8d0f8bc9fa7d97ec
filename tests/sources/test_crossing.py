"""A model of one kind of table reads dates, durations and codes rightly from any other."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

CODES = np.arange(40) % 4
Y = np.array([1.0, 7.0, 2.0, 4.0])[CODES]
DAYS = pd.Series(pd.Timestamp("2024-03-30") + pd.to_timedelta(CODES, "D"))


def saved(frame, path):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path)
    return path


@pytest.mark.parametrize("rows", [200, 3_000])
@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_a_time_with_no_zone_is_on_the_models_clocks(zone, rows):
    at = pd.Series(pd.date_range("2024-01-01", periods=rows, freq="26h", tz="UTC"))
    local = at.dt.tz_convert(zone)
    clocks = local.dt.tz_localize(None)
    y = 2.0 * local.dt.hour
    model = lw.fit({"at": local, "y": y}, "y ~ I(hour(at) + 0)")
    for given in (
        clocks,
        clocks.tolist(),
        [*local[:9], *clocks[9:]],
        clocks.astype(str),
        clocks.dt.strftime("%d %b %Y %H:%M"),
        (clocks - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1) + 1e-6,
        at,
        at.tolist(),
        local.astype(str),
        at.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        at.dt.strftime("%d %b %Y %H:%M GMT"),
    ):
        assert_allclose(model.predict({"at": given}), y, atol=1e-9)


def test_times_that_the_clocks_skip_or_repeat_are_read_as_python_reads_them():
    at = pd.Series(pd.date_range("2024-01-01", periods=40, freq="10D", tz="Europe/Paris"))
    model = lw.fit({"at": at, "y": [moment.timestamp() for moment in at]}, "y ~ at")
    odd = [dt.datetime(2024, 3, 31, 2, 30), dt.datetime(2024, 10, 27, 2, 30), dt.date(2024, 6, 1)]
    expected = [dt.datetime(*t.timetuple()[:6], tzinfo=at.dt.tz).timestamp() for t in odd]
    assert_allclose(model.predict({"at": odd}), expected, rtol=0, atol=1e-3)


def test_an_unknown_zone_is_named_only_if_its_column_is_used(tmp_path):
    table = pa.table({"y": Y, "x": CODES, "at": pa.array(CODES, pa.timestamp("ms", "Mars/Base"))})
    pq.write_table(table, path := tmp_path / "rows.parquet")
    for given in (table, path):
        assert list(lw.fit(given, "y ~ x").coefficients) == ["x"]
        with pytest.raises(ValueError, match="'at' is in the unknown time zone 'Mars/Base'"):
            lw.fit(given, "y ~ at")


LEVELS = {
    "days": DAYS,
    "zoned": DAYS.dt.tz_localize("Europe/Paris"),
    "UTC": DAYS.dt.tz_localize("UTC"),
    "offset": DAYS.dt.tz_localize("+05:30"),
    "times": [dt.time(8 + code, 30) for code in CODES],
    "durations": pd.to_timedelta(CODES * 11, "h"),
    "decimals": [Decimal(["1.50", "2.000", "2.25", "10.00"][code]) for code in CODES],
    "small": (CODES + 1) * 1e-7,
}


@pytest.mark.parametrize("values", LEVELS.values(), ids=LEVELS)
def test_a_level_that_is_a_value_has_one_spelling(values, tmp_path):
    frame = pd.DataFrame({"x": values, "y": Y})
    typed = [frame, frame.to_dict("list"), saved(frame, tmp_path / "rows.parquet")]
    models = [lw.fit(table, "y ~ C(x)") for table in typed]
    assert len({tuple(model.coefficients) for model in models}) == 1
    duckdb.from_df(frame).write_csv(by_duckdb := str(tmp_path / "duck.csv"))
    for model in models:
        for table in (*typed, duckdb.from_df(frame), saved(frame, tmp_path / "a.csv"), by_duckdb):
            assert_allclose(model.predict(table, "error"), Y)


@pytest.mark.parametrize("frequency", ["M", "Q"])
def test_periods_as_levels_match_their_text(frequency, tmp_path):
    periods = pd.period_range("2024-01", periods=4, freq=frequency)[CODES]
    frame = pd.DataFrame({"x": periods, "y": Y})
    for table in (saved(frame, tmp_path / "rows.csv"), frame.to_dict("list")):
        assert_allclose(lw.fit(frame, "y ~ C(x)").predict(table, "error"), Y)


def test_a_files_dates_as_levels_match_a_frames(tmp_path):
    frame = pd.DataFrame({"x": DAYS, "y": Y})
    assert_allclose(lw.fit(saved(frame, tmp_path / "a.csv"), "y ~ C(x)").predict(frame), Y)


@pytest.mark.parametrize("step", [10_000.25, 86_400, -5_000])
def test_durations_are_seconds_however_they_come(step, tmp_path):
    seconds = step * np.arange(40)
    frame = pd.DataFrame({"x": pd.to_timedelta(seconds, "s"), "y": seconds})
    lw.fit(frame, "y ~ x").save(tmp_path / "model.json")
    duckdb.from_df(frame).write_csv(by_duckdb := str(tmp_path / "duck.csv"))
    for table in (
        saved(frame, tmp_path / "rows.csv"),
        by_duckdb,
        duckdb.from_df(frame),
        {"x": [str(dt.timedelta(seconds=float(each))) for each in seconds]},
    ):
        assert_allclose(lw.load(tmp_path / "model.json").predict(table), seconds, atol=1e-6)
    if step != 86_400:  # '30 days' is as likely to be a label
        assert lw.fit(tmp_path / "rows.csv", target="y").coefficients == {"x": pytest.approx(1)}


def test_intervals_keep_their_gaps_and_slices():
    intervals = pa.array([(9, 9, 9), (1, 2, 3 * 10**9), None], pa.month_day_nano_interval())
    model = lw.fit({"x": np.array([0, 1e7], "i8").astype("m8[s]"), "y": [0, 1e7]}, "y ~ x")
    with pytest.warns(UserWarning, match="No prediction for 1 row"):
        assert_allclose(model.predict({"x": intervals[1:]}), [32 * 86_400 + 3, np.nan])


def test_integers_that_a_file_would_take_for_dates_get_a_note():
    frame = pl.DataFrame({"day": 20240101 + 100 * CODES, "y": Y})
    assert "since they are numbers: day. Convert" in " ".join(lw.fit(frame, target="y").notes)


@pytest.mark.parametrize("formula", ["y ~ C(x)", "y ~ C(x) + I(x * z)", "y ~ C(x * 1)"])
def test_minus_zero_is_the_level_zero(formula, tmp_path):
    frame = pd.DataFrame({"x": np.array([-0.0, 0.0, -1, 1])[CODES], "z": np.arange(40), "y": Y})
    for table in (frame, saved(frame, tmp_path / "a.csv"), saved(frame, tmp_path / "a.parquet")):
        names = lw.fit(table, formula).coefficients
        assert [name.partition("=")[2] for name in names if "=" in name] == ["0", "1"]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz", "timestamp_ns"])
def test_a_databases_infinite_date_is_a_gap(kind):
    rows = "('2024-01-01', 0), ('2024-01-03', 4), ('infinity', 9), ('-infinity', 7)"
    relation = duckdb.sql(f"select x::{kind} as x, y from (values {rows}) as t(x, y)")
    assert lw.fit(relation, "y ~ x").coefficients == {"x": pytest.approx(2)}


@pytest.mark.parametrize("mark", ["NA", "None", "#N/A", "null"])
@pytest.mark.parametrize("options", [{"target": "y"}, {"formula": "y ~ x", "missing": "fill"}])
def test_a_frames_model_reads_the_marks_that_pandas_took_for_gaps(mark, options, tmp_path):
    text = np.array(["EU", "AS", "AF", mark])[CODES]
    path = saved(pd.DataFrame({"x": text, "y": Y}), tmp_path / "rows.csv")
    for frame in pd.read_csv(path), {"x": text, "y": Y}:
        lw.fit(frame, **options).save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
        assert_allclose(model.predict(path, "error"), Y)
        assert_allclose(lw.cross_validate(model, path)["test_score"], 1)
        updated = model.update(path, allow_repeats=True)
        assert updated.coefficients == pytest.approx(model.coefficients)


@pytest.mark.parametrize(
    ("values", "base"), [(DAYS, "'2024-03-31 00:00:00'"), (LEVELS["small"], "2e-7")]
)
def test_a_base_level_matches_by_value(values, base):
    model = lw.fit({"x": values, "y": Y}, f"y ~ C(x, base={base})")
    assert model.intercept == pytest.approx(7)
