"""Dates, years and timestamps, whose signal lies in their last digits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

STEPS = np.arange(120)
CURVE = ((STEPS - 60) / 10) ** 3 + STEPS % 2


@pytest.fixture(params=["frame", "csv", "parquet"])
def fit(request, tmp_path):
    def fit(frame, *formula, **options):
        if request.param != "frame":
            getattr(frame, f"to_{request.param}")(tmp_path / "table", index=False)
        return lw.fit(
            frame if request.param == "frame" else tmp_path / "table", *formula, **options
        )

    return fit


@pytest.mark.parametrize(
    "when",
    [pd.date_range("2024-05-06", periods=120, freq=step) for step in ("D", "h", "2s", "ms")]
    + [1900 + STEPS, 1.7e9 + STEPS / 4, 1_700_000_000_000_000 + STEPS],
    ids=[
        "days",
        "hours",
        "seconds",
        "milliseconds",
        "years",
        "epoch seconds",
        "epoch microseconds",
    ],
)
def test_a_polynomial_is_that_of_the_row_number(fit, when, tmp_path):
    frame = pd.DataFrame({"time": when, "y": CURVE})
    model = fit(frame, target="y", poly={"time": 6})
    expected = np.polynomial.Chebyshev.fit(STEPS, CURVE, 6)(STEPS)
    assert model.summary().identified.all()
    model.save(tmp_path / "model.json")
    assert_allclose(lw.load(tmp_path / "model.json").predict(frame), expected, atol=1e-5)
    assert model.results.train.rmse == pytest.approx(np.std(expected - CURVE), rel=1e-6)
    assert not any("bends" in warning for warning in model.warnings)


def test_a_penalty_does_not_flatten_the_curve_of_a_date(fit):
    frame = pd.DataFrame({"when": pd.date_range("2024-05-06", periods=120, freq="h"), "y": CURVE})
    model = fit(frame, "y ~ poly(when, 3)", ridge="auto")
    assert np.std(model.predict(frame) - CURVE) < 0.51


@pytest.mark.parametrize("as_dates", [True, False])
def test_times_that_are_microseconds_apart(fit, as_dates):
    rng = np.random.default_rng(0)
    start, taken = (
        1_700_000_000_000_000 + rng.integers(0, 86_400 * 10**6, 3000),
        rng.integers(1, 9, 3000),
    )
    times = {"start": start, "end": start + taken}
    times = (
        {name: pd.to_datetime(values, unit="us") for name, values in times.items()}
        if as_dates
        else times
    )
    frame = pd.DataFrame({**times, "y": taken + 0.01 * rng.normal(size=3000)})
    model = fit(frame, target="y")
    assert model.coefficients["end"] == pytest.approx(86_400e6 if as_dates else 1, rel=1e-3)
    assert np.std(model.predict(frame) - frame.y) < 0.0105
    summary = fit(frame.assign(taken=taken / 1e6), "y ~ start + end + taken").summary()
    assert summary.df_model == 2


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_converted_copy_stays_redundant_in_products(dtype):
    rng = np.random.default_rng(0)
    kelvin = rng.normal(1000, 0.5, 500).astype(dtype)
    frame = pd.DataFrame(
        {
            "k": kelvin,
            "f": kelvin * 1.8 - 459.67,
            "g": rng.choice(["a", "b"], 500),
            "y": rng.normal(size=500),
        }
    )
    assert lw.fit(frame, "y ~ (k + f) * g").summary().df_model == 3


@pytest.mark.parametrize(("name", "digits"), [("Pontius", 13), ("Filip", 12), ("Wampler5", 14)])
def test_nist_polynomials(reference_data, name, digits):
    case = json.loads((reference_data / "nist" / "certified.json").read_text())[name]
    model = lw.fit_file(reference_data / "nist" / f"{name}.csv", "y", poly={"x": case["degree"]})
    found = [model.intercept, *model.coefficients.values()]
    assert_allclose(found, [*map(float, case["coef"])], rtol=10.0**-digits)


def trips(unit, days):
    """Start and end times a few microseconds apart, in whole `unit`s to a microsecond."""
    rng = np.random.default_rng(days)
    start = unit * (1_700_000_000_000_000 + rng.integers(0, days * 86_400_000_000, 600))
    duration = rng.integers(unit, 30 * unit, 600)
    cost = duration / unit + 0.01 * rng.normal(size=600)
    return pl.DataFrame({"start": start, "end": start + duration, "cost": cost})


def through(door, table, folder):
    if door == "frame":
        return table
    getattr(table, f"write_{door}")(path := folder / f"trips.{door}")
    return path


@pytest.mark.parametrize("door", ["frame", "csv", "parquet"])
@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("days", [1, 100, 2000])
def test_whole_times_microseconds_apart(door, unit, days, tmp_path):
    table = through(door, trips(unit, days), tmp_path)
    model = lw.fit(table, "cost ~ start + end")
    assert model.coefficients["end"] * unit == pytest.approx(1, rel=5e-3)
    assert model.score(table) > 0.999


@pytest.mark.parametrize("door", ["frame", "csv"])
@pytest.mark.parametrize("days", [1, 2000])
def test_a_duration_beside_times_that_float64_rounds_is_redundant(door, days, tmp_path):
    table = trips(1000, days).with_columns(duration=pl.col("end") - pl.col("start"))
    model = lw.fit(through(door, table, tmp_path), "cost ~ duration + start + end")
    assert model.summary().df_model == 2


@pytest.mark.parametrize("rows", [600, 3000])
def test_nanoseconds_are_read_from_text(rows, tmp_path):
    table = pl.concat([trips(1000, 1)] * (rows // 600))
    table = table.with_columns(pl.col("start", "end").cast(pl.Datetime("ns")))
    from_text = lw.fit(through("csv", table, tmp_path), "cost ~ start + end")
    expected = lw.fit(table, "cost ~ start + end").coefficients
    assert from_text.coefficients == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("days", [1, 2000])
def test_dates_microseconds_apart_over_any_span(days):
    table = trips(1, days).with_columns(pl.col("start", "end").cast(pl.Datetime("us")))
    assert lw.fit(table, "cost ~ start + end").score(table) > 0.999


@pytest.mark.parametrize("formula", ["cost ~ start + end", "cost ~ I(end - start)"])
@pytest.mark.parametrize("door", ["frame", "csv", "parquet"])
def test_integers_keep_the_digits_that_float64_lacks(door, formula, tmp_path):
    table = trips(1, 1).with_columns(pl.col("start", "end") + 1_700_000_000_000_000_000)
    table[5, "start"] = None
    lw.fit(through(door, table, tmp_path), formula).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert model.score(table.drop_nulls().to_pandas()) > 0.9999
