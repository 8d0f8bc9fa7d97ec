"""`fit_rolling`. tests/cli/test_roll.py has the command."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw
from leastwise.design import limits
from tests.oracle import exact_terms

TERMS = ["intercept", "x", "z"]


def sample(n=90, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, n))
    hours = rng.choice([0, 0, 1, 6, 24, 60], n).cumsum()
    return pd.DataFrame(
        {"x": x, "z": z, "y": 1 + 2 * x - z + noise, "w": rng.uniform(0.5, 2, n)}
        | {"t": pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, "h")}
        | {"g": rng.choice(["a", "b", None], n), "c": rng.choice(["p", "q", "r"], n)}
    )


def exact(rows, weights=None, **options):
    return exact_terms(rows[["x", "z"]], rows.y, weights, **options)


@pytest.mark.parametrize("hard", ["outlier", "seconds", "microseconds", "new level"])
def test_every_window_is_exact(hard):
    table = sample(260 if hard == "new level" else 50)
    if hard == "outlier":
        table.loc[14, "x"], table.loc[25, "y"] = 1e12, -1e12
    elif hard == "new level":
        table.loc[:220, "x"] += 1e12
    else:
        table["x"] = np.arange(50) + (1.7e9 + 0.1 if hard == "seconds" else 1_700_000_000_000_000)
    out = lw.fit_rolling(table, "y ~ x + z", 8, weight="w")
    assert out[TERMS][:7].isna().all(axis=None)
    for end in range(len(table) - 42, len(table)):
        rows, row = table[end - 8 : end], table.loc[end]
        line = exact(rows, rows.w)
        assert_allclose(out.loc[end - 1, TERMS], line, rtol=1e-10)
        origin = rows.x.median() if rows.x.min() > 1e9 else 0
        line = exact(rows.assign(x=rows.x - origin), rows.w)
        assert_allclose(out.prediction[end], line @ [1, row.x - origin, row.z], rtol=1e-9)


@pytest.mark.parametrize("window", [8, None])
def test_powers_are_exact_wherever_a_window_lies(window):
    table = sample(64).assign(g=np.arange(64) // 32)
    table["x"] += np.where(table.g, 0.0, 1e9)
    if window:  # each has left before the rows that are checked
        table.loc[[0, 4, 8, 36], "x"], table.loc[[9, 10, 37, 38, 50], "y"] = -1e12, np.nan
    out = lw.fit_rolling(table, "y ~ poly(x, 3)", window, by="g", min_rows=5)
    for end in [*range(17, 32), *range(45, 64)]:
        rows = table[end - window if window else end // 32 * 32 : end].dropna()
        origin = 0 if end > 32 else 10**9
        powers = (table.x.to_numpy()[:, None] - origin) ** [0, 1, 2, 3]
        line = exact_terms(powers[rows.index, 1:], rows.y)
        slope = line[1] - 2 * origin * line[2] + 3 * origin**2 * line[3]
        assert_allclose(out.loc[end - 1, ["x", "x^3"]], [slope, line[3]], rtol=1e-10)
        assert_allclose(out.prediction[end], line @ powers[end], rtol=1e-10)


@pytest.mark.parametrize(
    "formula",
    ["y ~ x * c + log(w)", "y ~ 0 + x + c", "log(w) ~ poly(x, 2) + t", "y ~ 1", "y ~ 0 + x",
     "y ~ bs(x, knots=[0], Boundary.knots=[-3, 3])"],
)  # fmt: skip
def test_a_window_is_a_fresh_fit(formula):
    table = sample()
    out = lw.fit_rolling(table, formula, 40, weight="w", errors=True)
    for end in (40, 89):
        model, row = lw.fit(table[end - 40 : end], formula, weight="w"), out.loc[end - 1]
        summary = model.summary()
        assert_allclose(row[summary.terms], summary.coef, rtol=1e-9)
        assert_allclose(
            row[[f"{term}_stderr" for term in summary.terms]], summary.stderr, rtol=1e-9
        )
        assert_allclose(row[["r2", "residual_sd"]], [summary.r2, summary.residual_sd], 1e-9, 1e-15)
        assert_allclose(out.prediction[end], model.predict(table[end : end + 1]), rtol=1e-9)


@pytest.mark.parametrize(
    ("window", "min_rows"), [(5, None), (9, 4), (1, None), ("1d", None), ("84h", 3), (None, 6)]
)
@pytest.mark.parametrize("by", [(), "g"])
def test_windows_and_gaps_are_those_of_pandas(window, min_rows, by):
    table = sample(200)
    table.loc[[7, 50, 51, 120], "y"] = np.nan
    out = lw.fit_rolling(table, "y ~ 1", window, order="t", by=by, min_rows=min_rows)
    for _, rows in table.groupby(by, dropna=False) if by else [(0, table)]:
        y, pandas = rows.set_index("t").y, "1D" if window == "1d" else window
        means = (y.rolling(pandas, min_rows) if window else y.expanding(min_rows)).mean()
        assert_allclose(out.intercept[rows.index], means, rtol=1e-11)
        before = means.groupby(level=0).tail(1).shift().reindex(means.index)
        assert_allclose(out.prediction[rows.index], before, rtol=1e-11)


@pytest.mark.parametrize("half_life", [0.4, 12.5, "2d"])
def test_fading_is_exact(half_life):
    table = sample(60)
    table.loc[30, "y"] = np.nan
    out = lw.fit_rolling(table, "y ~ x + z", half_life=half_life, order="t", by="c", weight="w")
    for _, group in table.groupby("c"):
        ages = np.arange(len(group))[::-1] if half_life != "2d" else group.t.iloc[-1] - group.t
        decays = 0.5 ** (ages / (pd.Timedelta(days=2) if half_life == "2d" else half_life))
        rows = group.assign(w=group.w * decays).dropna(subset="y")
        assert_allclose(out.loc[group.index[-1], TERMS], exact(rows, rows.w), rtol=1e-10)


def test_fading_errors_are_the_estimators():
    table = sample(400)
    row = lw.fit_rolling(table, "y ~ x + z", half_life=30, errors=True).iloc[-1]
    summary = lw.LinearRegression(half_life=30).fit(table[["x", "z"]], table.y).summary()
    assert_allclose(row[[f"{term}_stderr" for term in TERMS]], summary.stderr, rtol=0.01)
    assert_allclose(row.residual_sd, summary.residual_sd, rtol=0.01)


@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_column_that_has_faded_is_a_gap_and_harms_no_other(constant):
    table = sample(5000)
    table.loc[50:, "z"] = constant
    out = lw.fit_rolling(table, "y ~ x + z", half_life=3)
    assert out.z[50:].abs().max() < 20
    assert np.isnan(out.z.iloc[-1])
    alone = lw.fit_rolling(table, "y ~ x", half_life=3)
    assert_allclose(out[["x", "prediction"]][300:], alone[["x", "prediction"]][300:], rtol=1e-9)


@pytest.mark.parametrize("options", [{"window": 30}, {"window": "9d"}, {}, {"half_life": "3d"}])
def test_a_prediction_knows_nothing_of_its_time_or_later(options):
    table, formula = sample(150), "y ~ x * z + I(x^2) + c"
    now = table.t[table.t.duplicated()].iloc[30]
    other = sample(150, 1).assign(t=table.t, g=table.g, x=1e12 + table.w, c="a new base")
    other = table.where(table.t < now, other)
    other.loc[table.t == now, ["x", "z", "c"]] = table
    other.loc[table.t == now, "y"] = np.nan
    ours, theirs = (
        lw.fit_rolling(each, formula, order="t", min_rows=1, **options).prediction[table.t <= now]
        for each in (table, other)
    )
    assert ours.iloc[-2:].notna().all()
    assert_allclose(ours, theirs, rtol=1e-9)


def test_what_a_window_does_not_determine_is_a_gap():
    table = sample(40).assign(c=["p", "q"] * 10 + ["q", "r"] * 9 + ["s", "q"])
    table.loc[38, "y"], table.loc[10, "x"] = np.nan, np.nan
    out = lw.fit_rolling(table, "y ~ x + c", 8, min_rows=5)
    assert list(out) == ["rows", "r2", "intercept", "x", "c=q", "c=r", "prediction"]
    assert out.loc[19].isna().tolist() == [False] * 5 + [True, False]
    assert out.loc[35].isna().tolist() == [False, False, True, False, True, True, False]
    assert np.flatnonzero(out.prediction.isna()).tolist() == [0, 1, 2, 3, 4, 10, 21, 38]
    table["z"] = 0.1 * table.x + 3
    out = lw.fit_rolling(table[11:38], "y ~ x + z", 8)
    assert out[TERMS].isna().all(axis=None)
    assert_allclose(out.prediction, lw.fit_rolling(table[11:38], "y ~ x", 8).prediction, rtol=1e-9)


def test_unsorted_rows_keep_their_places_and_their_kind_of_frame():
    table = sample().drop_duplicates("t")
    options = {"formula": "y ~ x", "window": "9d", "order": "t", "by": ["g", "c"]}
    expected = lw.fit_rolling(table.drop(table.index[5]), **options).reindex(table.index)
    table.iloc[5, table.columns.get_loc("t")], expected.iloc[5, 0] = pd.NaT, 0
    table = table.sample(frac=1, random_state=0)
    expected = expected.loc[table.index]
    out = lw.fit_rolling(table, **options)
    assert out.index.equals(table.index)
    assert_allclose(out, expected, rtol=1e-12)
    assert_array_equal(lw.fit_rolling(table.set_index(["g", "t"]), **options), out)
    for frame in (pl.from_pandas(table), pa.table(table)):
        found = lw.fit_rolling(frame, **options)
        assert type(found) is type(frame)
        assert_array_equal(found.to_pandas(), out)
    assert_array_equal(lw.fit_rolling(table.assign(t=table.t.astype(str)), **options), out)
    by_index = lw.fit_rolling(table.set_index("t"), **options | {"order": None})
    assert_array_equal(by_index, out)


@pytest.mark.parametrize(
    ("times", "span"),
    [
        (np.array([0, 1, 10**18, 10**18 + 1, 10**18 + 2], "M8[ns]"), "2ns"),
        (np.array([-(10**16), 1 - 10**16, 10**16, 10**16 + 1, 10**16 + 2], "M8[us]"), "1.5us"),
        (np.array([0, 1, 30, 31, 32], "M8[D]"), datetime.timedelta(2)),
        (np.array([0, 1, 30, 31, 32], "m8[ms]"), np.timedelta64(2, "ms")),
        (np.array([0, 1, 10**18, 10**18 + 1, 10**18 + 2]), "2i"),
        (np.array([0, 0.25, 9, 9.25, 9.5]), "0.5i"),
        (np.array([1000, 1000.1, 1009.1, 1009.2, 1009.3]), "0.2i"),
    ],
)
def test_the_edge_of_a_span_is_exact(times, span):
    out = lw.fit_rolling({"y": np.ones(5), "t": times}, "y ~ 1", span, order="t")
    assert out["rows"].to_list() == [1, 2, 1, 2, 2]


@pytest.mark.parametrize("window", [3, 700, "40d"])
def test_long_series_in_large_tiles(window):
    table = sample(40_000)
    table.loc[:30_000, "t"] = table.t[30_000]  # and so a leap of the window's start
    out = lw.fit_rolling(table, "y ~ 1", window, order="t").intercept
    means = table.rolling(window.upper() if window == "40d" else window, on="t").y.mean()
    assert_allclose(out, means, atol=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "above 0"),
        ({"window": 2.5}, "whole number"),
        ({"window": "3M", "order": "t"}, "Months"),
        ({"window": True}, "number of rows"),
        ({"window": 5, "half_life": 5}, "Choose one"),
        ({"window": 5, "min_rows": 6}, "more than the window"),
        ({"min_rows": -1}, "number of rows"),
        ({"window": "3d"}, "needs order="),
        ({"window": "3d", "order": "w"}, "holds numbers"),
        ({"half_life": "3i", "order": "t"}, "holds times"),
        ({"order": "c"}, "is text"),
        ({"formula": "y ~ x | c"}, "after |"),
        ({"formula": "y ~ bs(x, df=5)"}, "later rows"),
        ({"formula": "y ~ C(x) + C(z)"}, "at most 100 terms"),
        ({"formula": "y ~ log(x)"}, "no logarithm"),
        ({"formula": "y ~ I(1e100 * x):I(1e100 * z)"}, "too large"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message.replace("|", r"\|")):
        lw.fit_rolling(sample(), **{"formula": "y ~ x"} | options)


def test_too_many_combinations_are_refused_before_they_are_listed(monkeypatch):
    monkeypatch.setattr(limits, "TERMS", 150)
    with pytest.raises(ValueError, match="this has 200 combinations of levels"):
        lw.fit_rolling(
            sample(200).assign(a=np.arange(200) % 20, b=np.arange(200) // 20), "y ~ C(a):C(b)"
        )


def test_a_vast_row_on_the_line_costs_the_others_no_digits():
    table = sample(30)
    table.loc[10, ["x", "y"]] = 1e12, 2e12
    out = lw.fit_rolling(table, "y ~ x + z")
    assert_allclose(out.prediction[29], exact(table[:29]) @ [1, table.x[29], table.z[29]], 1e-10)


@pytest.mark.parametrize("unit", [1, 1e-130])
def test_a_fading_window_is_the_estimator_in_any_units(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    table = {"x": x * unit, "y": x + noise}
    last = lw.fit_rolling(table, "y ~ x", half_life=2.5, errors=True).row(-1, named=True)
    right = lw.LinearRegression(half_life=2.5).fit(table["x"][:, None], table["y"]).summary()
    found = last["x"], last["x_stderr"], last["residual_sd"]
    assert found == pytest.approx((right.coef[1], right.stderr[1], right.residual_sd), rel=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 30, "weight": "w"},
        {"window": "20d", "order": "t", "by": "g", "min_rows": 12},
        {"half_life": 9, "min_rows": 12},
    ],
)
def test_a_small_job_needs_no_numba(options, request):
    arguments = sample(300), "y ~ poly(x, 2) + z * c"
    compiled = lw.fit_rolling(*arguments, errors=True, **options)
    request.getfixturevalue("uncompiled")
    assert_allclose(lw.fit_rolling(*arguments, errors=True, **options), compiled, rtol=1e-10)
