"""Tables in memory: whatever holds the rows, they give the same model."""

import datetime as dt
import enum
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil.tz import tzoffset
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw
from leastwise.design.instants import zone_name
from leastwise.design.labels import Labels
from leastwise.sources.frames import columns
from leastwise.sources.frames.frame_table import frame_table

ROWS = 300
_rng = np.random.default_rng(0)
X, CODES = _rng.integers(1, 90, ROWS), _rng.integers(3, size=ROWS)
Y = 2.0 * X + np.array([0, 5, -3])[CODES] + _rng.normal(size=ROWS)
GAPS = np.arange(ROWS) % 7 == 0  # the first row among them
TOWNS = np.array(["bay", "hill", "vale"], object)[CODES]
EPOCH = dt.datetime(1970, 1, 1)


def with_gaps(values, gap=None):
    return [gap if is_gap else value for value, is_gap in zip(values.tolist(), GAPS, strict=True)]


def objects(values):
    return pd.Series(values, dtype=object)


def chunked(values, kind=None):
    return pa.chunked_array([values[:100], [], values[100:]], kind)


def fitted(values, formula="y ~ x", **options):
    return lw.fit({"y": Y, "x": values}, formula, **options)


def least_squares(*columns):
    design = np.column_stack([np.ones(ROWS), *columns])
    return np.linalg.lstsq(design[~GAPS], Y[~GAPS])[0]


def assert_fits(model, names, *columns):
    assert list(model.coefficients) == names
    assert_allclose([model.intercept, *model.coefficients.values()], least_squares(*columns), 1e-9)


NUMBERS = with_gaps(X)
FLOATS = np.array(NUMBERS, float)
SECONDS = [x and dt.timedelta(seconds=x) for x in NUMBERS]
DECIMALS = [x and Decimal(x) for x in NUMBERS]
AS_NUMBERS = {
    "list": NUMBERS,
    "tuple": tuple(with_gaps(X + 0.0, np.nan)),
    "strided": np.repeat(FLOATS, 2)[::2],
    "backwards": FLOATS[::-1].copy()[::-1],
    "one column": FLOATS[:, None],
    **{kind: FLOATS.astype(kind) for kind in ("f2", "f4", "g", ">f8")},
    "masked": np.ma.array(X, mask=GAPS),
    "masked objects": np.ma.array(X.astype(object), mask=GAPS),
    "objects": objects(with_gaps(X, pd.NA)),
    "mixed objects": objects([np.float32(x) if x and x % 2 else x for x in NUMBERS]),
    "decimals": objects(with_gaps(np.array([*map(Decimal, X.tolist())]), Decimal("NaN"))),
    **{kind: pd.Series(NUMBERS, dtype=kind) for kind in ("UInt8", "Float64", "int16[pyarrow]")},
    "extension array": pd.array(NUMBERS),
    "sparse": pd.Series(pd.arrays.SparseArray(FLOATS)),
    "timedelta": pd.Series(SECONDS),
    "timedelta objects": objects(SECONDS),
    "timedelta seconds": np.array(SECONDS, "m8[s]"),
    "polars": pl.Series(NUMBERS),
    "polars chunks": pl.concat([pl.Series(FLOATS[:9]), pl.Series(FLOATS[9:])], rechunk=False),
    "polars decimal": pl.Series(DECIMALS),
    "polars duration": pl.Series(SECONDS),
    "polars object": pl.Series(NUMBERS, dtype=pl.Object),
    "arrow": chunked(NUMBERS, pa.float64()),
    "arrow decimal": chunked(DECIMALS, pa.decimal256(50, 2)),
    "arrow duration": chunked(SECONDS, pa.duration("s")),
    "arrow half": pa.array(FLOATS.astype("f2")),
}


@pytest.mark.parametrize("values", AS_NUMBERS.values(), ids=AS_NUMBERS)
def test_numbers_are_read_whatever_holds_them(values):
    assert_fits(fitted(values), ["x"], X)


TEXT = with_gaps(TOWNS)
Town = enum.Enum("Town", {"A": "bay", "B": "hill", "C": "vale"}, type=str)
AS_TEXT = {
    "list": TEXT,
    "numpy": np.array(with_gaps(TOWNS, "")),
    "bytes": np.array(with_gaps(TOWNS, ""), "S"),
    "numpy strings": np.array(TEXT, np.dtypes.StringDType(na_object=None)),
    "masked": np.ma.array(TOWNS.astype(str), mask=GAPS),
    "objects": objects(with_gaps(TOWNS, np.nan)),
    "enum": [np.nan if text is None else Town(text) for text in TEXT],
    **{k: pd.Series(TEXT, dtype=k) for k in ("string[python]", "string[pyarrow]", "category")},
    "sparse": pd.Series(pd.arrays.SparseArray(np.array(TEXT, object))),
    "polars": pl.Series(TEXT),
    "polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "arrow": chunked(TEXT, pa.string()),
    "arrow view": chunked(TEXT, pa.string_view()),
    "arrow dictionaries": pa.chunked_array(
        [pa.array(pd.Categorical(TEXT[:100])), pa.array(TEXT[100:]).dictionary_encode().cast(
            pa.dictionary(pa.int8(), pa.array(pd.Categorical(TEXT)).type.value_type))]
    ),
}  # fmt: skip


@pytest.mark.parametrize("at_once", [64, 250, 1000])
@pytest.mark.parametrize("values", AS_TEXT.values(), ids=AS_TEXT)
def test_text_is_read_whatever_holds_it(values, at_once, monkeypatch):
    monkeypatch.setattr(columns, "_CODED_AT_ONCE", at_once)
    assert_fits(fitted(values), ["x=hill", "x=vale"], CODES == 1, CODES == 2)
    assert fitted(values, None, target="y").coefficients.keys() == (
        fitted(TEXT, None, target="y").coefficients.keys()
    )


ORDER = ["unused", "vale", "bay", "hill"]
IN_ORDER = pd.Series(pd.Categorical(TEXT, ORDER))


@pytest.mark.parametrize(
    "values", [IN_ORDER, pa.array(IN_ORDER), pl.Series(TEXT, dtype=pl.Enum(ORDER))]
)
def test_a_categorical_type_gives_the_order(values):
    assert_fits(fitted(values), ["x=bay", "x=hill"], CODES == 0, CODES == 1)


def test_polars_categories_have_no_order_even_in_arrow():
    frame = pl.DataFrame({"y": Y, "x": pl.Series(["z", "a"] * 150, dtype=pl.Categorical)})
    assert list(lw.fit(frame.to_arrow(), "y ~ x").coefficients) == ["x=z"]


def test_categories_need_not_be_text():
    codes = pd.Categorical(with_gaps(CODES), [2, 0, 1])
    assert_fits(fitted(codes), ["x=0", "x=1"], CODES == 0, CODES == 1)
    bands = pd.cut(FLOATS, [0, 9, 50, 100])
    for values in (bands, pa.array(bands)):
        assert_fits(fitted(values), ["x=(9, 50]", "x=(50, 100]"], (X > 9) & (X <= 50), X > 50)
    waits = pd.Categorical(pd.to_timedelta(with_gaps(CODES), "min"))
    assert_fits(fitted(waits), ["x=60", "x=120"], CODES == 1, CODES == 2)
    months = pd.Categorical(pd.PeriodIndex.from_ordinals(CODES, freq="M").where(~GAPS))
    assert_fits(fitted(months), ["x=1970-02", "x=1970-03"], CODES == 1, CODES == 2)


FLAGS = with_gaps(CODES == 1)


@pytest.mark.parametrize(
    "values",
    [FLAGS, objects(FLAGS), pd.array(FLAGS), pl.Series(FLAGS), np.ma.array(CODES == 1, mask=GAPS)],
)
def test_flags_are_two_levels(values):
    assert_fits(fitted(values), ["x=true"], CODES == 1)


def test_each_spelling_of_text_is_a_level():
    model = fitted(np.array(["NA", "na", "3.0", "3", " 3", "Total"] * 50))
    assert len(model.coefficients) == 5


def test_text_among_numbers_makes_text():
    model = fitted(objects([1, "a", 2.5] * 100))
    assert list(model.coefficients) == ["x=2.5", "x=a"]


MOMENTS = [x and EPOCH + dt.timedelta(days=x) for x in NUMBERS]
AS_DATES = {
    "dates": [moment and moment.date() for moment in MOMENTS],
    "datetimes": MOMENTS,
    "timestamps": objects(list(pd.Series(MOMENTS))),
    **{unit: np.array(MOMENTS, f"M8[{unit}]") for unit in ("D", "h", "s", "ns")},
    "zoned": pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "periods": pd.Series(MOMENTS).dt.to_period("D"),
    "arrow periods": pa.array(pd.Series(MOMENTS).dt.to_period("s")),
    "polars": pl.Series(MOMENTS).dt.date(),
    "arrow": chunked(MOMENTS, pa.timestamp("s", "-03:30")),
}


@pytest.mark.parametrize("values", AS_DATES.values(), ids=AS_DATES)
def test_dates_are_days(values):
    assert_fits(fitted(values), ["x"], X)


@pytest.mark.parametrize("hold", [pd.Series, list])
@pytest.mark.parametrize(
    "zone",
    [
        ZoneInfo("America/New_York"),
        dt.timezone(dt.timedelta(hours=5, minutes=30)),
        tzoffset("Kathmandu", 20_700),
        dt.timezone(-dt.timedelta(hours=3, minutes=30)),
    ],
)
def test_the_calendar_is_that_of_the_columns_zone(zone, hold, tmp_path):
    start = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    local = [(start + dt.timedelta(minutes=1777 * i)).astimezone(zone) for i in range(ROWS)]
    y = np.array(
        [2 * m.hour + 7 * (m.replace(tzinfo=None) >= dt.datetime(2024, 6, 1)) for m in local]
    )
    table, formula = {"y": y, "at": hold(local)}, "y ~ I(hour(at) + 0) + I(at >= '2024-06-01')"
    lw.fit(table, formula).save(tmp_path / "model.json")
    assert_allclose(lw.load(tmp_path / "model.json").predict(table), y, atol=1e-9)
    named = pd.Series(local).dt.tz_convert(zone_name(zone))
    assert lw.fit(pa.table({"y": y, "at": named}).to_reader(), formula).score(table) > 1 - 1e-9
    pd.DataFrame({"y": y, "at": named}).to_parquet(tmp_path / "rows.parquet")
    assert lw.fit(tmp_path / "rows.parquet", formula).score(table) == pytest.approx(1)


def test_labels_need_not_be_text_and_the_index_is_ignored():
    frame = pd.DataFrame({0: np.ones(ROWS), 1: FLOATS, 2: Y}, index=np.zeros(ROWS))
    assert_fits(lw.fit(frame, target=2, weight=0, missing="drop"), ["1"], X)
    frame.columns = pd.MultiIndex.from_tuples([("w", ""), ("area", "m2"), ("price", "")])
    assert_fits(lw.fit(frame, "price ~ `area m2`"), ["area m2"], X)
    assert_fits(lw.fit({"y": pd.Series(Y), "x": pd.Series(FLOATS, -X)}, "y ~ x"), ["x"], X)


def test_a_repeated_label_matters_only_if_it_is_used():
    frame = pd.DataFrame(np.column_stack([Y, FLOATS, X, X]), columns=["y", "x", "z", "z"])
    assert_fits(lw.fit(frame, "y ~ x"), ["x"], X)
    with pytest.raises(ValueError, match="two columns of the same name, 'z'"):
        lw.fit(frame, "y ~ z")


def test_numpy_records():
    records = np.rec.fromarrays([Y, X.astype("i1"), TOWNS.astype(str)], names="y,x,town")
    model = lw.fit(records, "y ~ x + town")
    assert model.score(records) > 0.99
    assert model.predict(records[0]) == model.predict(records)[0]
    masked = np.ma.array(np.asarray(records), mask=[(False, gap, False) for gap in GAPS])
    assert_fits(lw.fit(masked, "y ~ x"), ["x"], X)


class Untouchable:
    def __iter__(self):
        raise AssertionError


def test_an_unused_column_is_never_looked_at():
    table = {"y": Y, "x": FLOATS, "short": [1, 2], "odd": Untouchable(), "grid": np.eye(3)}
    assert_fits(model := lw.fit(table, "y ~ x"), ["x"], X)
    assert len(model.predict({**table, "x": 3})) == 1


UNREADABLE = [
    [[1]] * ROWS,
    X + 1j,
    np.eye(ROWS),
    pl.Series([b"\xff"] * ROWS),
    pa.array([{"a": 1}] * ROWS),
]


@pytest.mark.parametrize("values", UNREADABLE)
def test_what_is_no_single_value_is_set_aside_or_refused(values):
    table = {"y": Y, "x": X, "odd": values}
    assert lw.fit(table, target="y").results.set_aside == {"odd": "not single values"}
    with pytest.raises(ValueError, match=r"'odd' holds .* not single values"):
        lw.fit(table, "y ~ odd")


@pytest.mark.parametrize(
    "values", [[None] * ROWS, np.full(ROWS, np.nan), pl.Series([None] * ROWS, dtype=pl.String)]
)
def test_a_column_with_no_values(values):
    assert lw.fit({"y": Y, "x": X, "z": values}, target="y").results.set_aside == {"z": "no values"}
    with pytest.raises(ValueError, match="'x' has no values"):
        fitted(values, missing="fill")


def test_rows_must_be_there_and_agree():
    with pytest.raises(ValueError, match="has no rows"):
        lw.fit(pd.DataFrame({"y": Y, "x": TOWNS})[:0], "y ~ x")
    with pytest.raises(ValueError, match="'x' has 2, and 'y' has 300"):
        fitted([1, 2])
    assert fitted(TOWNS).predict({"x": []}).shape == (0,)


@pytest.mark.parametrize("row", [0, 250])
@pytest.mark.parametrize("hold", [np.array, pl.Series, list, np.float32])
def test_infinity_is_an_error(hold, row):
    x = np.where(np.arange(ROWS) == row, -np.inf, X)
    for options in ({"formula": "y ~ x"}, {"formula": "y ~ I(1 / x)"}, {"target": "y"}):
        with pytest.raises(ValueError, match=f"row {row}, column 'x'"):
            lw.fit({"y": Y, "x": hold(x)}, **options)
    with pytest.warns(UserWarning, match=f"row {row}"):
        assert_array_equal(np.isnan(fitted(X).predict({"x": hold(x)})), np.isinf(x))


def test_codes_for_missing_leave_the_frame_as_it_was():
    frame = pd.DataFrame({"y": Y, "x": with_gaps(X + 0.0, -200.0), "town": with_gaps(TOWNS, "?")})
    before = frame.copy(deep=True)
    assert_fits(lw.fit(frame, "y ~ x", na=-200), ["x"], X)
    assert_fits(
        lw.fit(frame, "y ~ town", na="?"), ["town=hill", "town=vale"], CODES == 1, CODES == 2
    )
    pd.testing.assert_frame_equal(frame, before)


def test_scalars_stand_for_every_row():
    model = lw.fit({"y": Y, "x": X, "town": TOWNS}, "y ~ x + town")
    expected = model.predict({"x": [1, 2], "town": ["bay", "bay"]})
    assert_array_equal(model.predict({"x": range(1, 3), "town": "bay"}), expected)
    assert_array_equal(model.predict({"x": np.array(1), "town": np.str_("bay")}), expected[:1])


def test_target_chooses_as_for_parquet(tmp_path):
    frame = pd.DataFrame(
        {"y": Y, "x": FLOATS, "town": TEXT, "flag": X > 40, "row": range(ROWS), "shop_id": X}
    ).assign(name=[f"n{i}" for i in range(ROWS)], kind=pd.Categorical(X % 3))
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = lw.fit(tmp_path / "rows.parquet", target="y")
    for table in (frame, pa.table(frame), pa.record_batch(frame), dict(frame.items())):
        model = lw.fit(table, target="y")
        assert model.results.set_aside == expected.results.set_aside
        assert model.coefficients == pytest.approx(expected.coefficients)


def test_numbers_and_dates_held_as_text_are_pointed_out():
    days = np.datetime64("2020-01-01") + np.arange(ROWS)
    table = {"y": Y, "x": X, "day": days.astype(str), "size": Y.astype(str)}
    model = lw.fit(table | {"month": days[X % 20].astype(str)}, target="y")
    assert [why.partition(":")[0] for why in model.results.set_aside.values()] == [
        "dates held as text",
        "numbers held as text",
    ]
    assert any("month. Convert them to use them as dates" in note for note in model.notes)


@pytest.mark.parametrize(
    "write", [pd.DataFrame.to_csv, lambda f, p: pl.from_pandas(f).write_csv(p)]
)
def test_a_model_of_a_frame_predicts_from_its_csv(write, tmp_path):
    day = np.datetime64("2020-01-01", "ns") + (X % 4).astype("m8[D]")
    frame = pd.DataFrame({"y": Y, "flag": X > 40, "code": CODES + 0.0, "day": day})
    frame = frame.assign(
        at=(frame.day + pd.to_timedelta(X % 5, "h")).dt.tz_localize("Europe/Paris"),
        kind=pd.Categorical(X % 7 + 0.0),
        clock=[dt.time(x % 3, 30) for x in X],
        when=day + X.astype("m8[h]"),
    )
    write(frame, tmp_path / "rows.csv")
    for term in ("flag", "C(code)", "C(day)", "C(at)", "kind", "clock", "when", "hour(at)"):
        lw.fit(frame, f"y ~ {term}").save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
        assert_allclose(
            model.predict(tmp_path / "rows.csv", "error"), model.predict(frame, "error")
        )
    assert "day=2020-01-02" in lw.fit(frame, "y ~ C(day)").coefficients


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_plain_columns_are_one_batch_of_views(hold):
    frame = hold({"x": np.arange(300_000.0), "town": ["a", "b", "c"] * 100_000})
    [load] = frame_table(frame).loaders(["x", "town"], plain=["x", "town"])
    assert np.shares_memory(load().ready["x"], np.asarray(frame["x"]))
    assert load().ready["town"].codes.itemsize == 1


def test_converted_columns_come_in_small_batches(monkeypatch):
    monkeypatch.setattr("leastwise.sources.frames.frame_table.rows_per_batch", lambda _: 8)
    monkeypatch.setattr("leastwise.sources.frames.frame_table._CONVERTED_AT_ONCE", 32)
    assert len([*frame_table({"y": Y, "x": NUMBERS}).loaders(["y", "x"], plain=["y", "x"])]) > 8
    assert_fits(fitted(NUMBERS), ["x"], X)


@pytest.mark.parametrize("strings", [5, 3_000, 50_000])
def test_a_long_column_of_objects_keeps_every_value(strings):
    pool = np.array([None, np.nan, *(f"level {i % 999}" for i in range(strings))], object)
    values = pool[_rng.integers(len(pool), size=600_000)][::2]
    [load] = frame_table({"x": values}).loaders(["x"], plain=["x"])
    assert load().column("x").to_list() == [v if isinstance(v, str) else None for v in values]


def test_codes_widen_as_levels_are_met():
    parts = [Labels(np.arange(200), [f"{i} {j}" for j in range(200)]) for i in range(3)]
    joined = Labels.join(parts, 600)
    assert joined.cells().to_list() == [text for part in parts for text in part.spellings]


def test_polars_and_dicts_load_neither_pandas_nor_arrow():
    script = """
import datetime, sys, numpy, polars, leastwise
table = {"y": numpy.arange(300.0), "town": ["a", "b", None] * 100, "n": [1, 5] * 150}
table["day"] = [datetime.date(2020, 1, 1 + i % 7) for i in range(300)]
for each in (table, polars.DataFrame(table)):
    leastwise.fit(each, target="y").predict(each)
assert not {"pandas", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_dicts_series_in_different_orders_are_refused():
    x, y = pd.Series(X), pd.Series(Y)
    with pytest.raises(ValueError, match=r"table\['y'\].loc\[table\['x'\].index\]"):
        lw.fit({"x": x, "z": x + 1, "y": y.sort_values()}, "y ~ x")
    unrelated = lw.fit({"x": x, "y": y.set_axis(y.index + 5)}, "y ~ x")
    assert unrelated.coefficients == pytest.approx({"x": np.polyfit(X, Y, 1)[0]})


def test_a_list_of_dicts_is_a_table():
    frame = pd.DataFrame({"x": np.where(GAPS, np.nan, X), "town": TOWNS, "y": Y})
    records = [row.dropna().to_dict() for _, row in frame.iterrows()]
    expected = lw.fit(frame, "y ~ x + town").coefficients
    assert lw.fit(records, "y ~ x + town").coefficients == pytest.approx(expected)
    assert_allclose(lw.TableRegressor("y ~ x + town").fit(records).coef_, [*expected.values()])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": {"town": "bay"}}, r"categories= takes a list.*base="),
        ({"drop": {"town": True}}, "drop= takes a list"),
        ({"weight": pd.Series(X)}, "weight= takes a column's name"),
        ({"poly": ["x"]}, r"poly=\{'x': 2\}"),
    ],
)
def test_an_option_of_the_wrong_type_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        lw.fit({"x": X, "town": TOWNS, "y": Y}, target="y", na=None, **options)


def test_a_weight_may_be_a_flag_or_serve_as_levels_too():
    frame = pd.DataFrame({"x": X, "y": Y, "kept": ~GAPS, "size": CODES + 1})
    kept = lw.fit(frame[~GAPS], "y ~ x").coefficients
    assert lw.fit(frame, "y ~ x", weight="kept").coefficients == pytest.approx(kept)
    apart = lw.fit(frame.assign(w=CODES + 1), "y ~ x + C(size)", weight="w").coefficients
    assert lw.fit(frame, "y ~ x + C(size)", weight="size").coefficients == pytest.approx(apart)


def test_names_that_differ_only_by_spaces_are_not_guessed_between():
    with pytest.raises(ValueError, match="two columns of the same name, 'x'"):
        lw.fit({"x ": CODES, "x": X, "y": Y}, "y ~ x")


def test_a_signalling_nan_is_a_gap():
    x = [Decimal(1), Decimal("sNaN"), Decimal(3), Decimal(4)]
    model = lw.fit({"x": x, "y": [2, 9, 6, 8]}, "y ~ x")
    assert model.coefficients == pytest.approx({"x": 2})
    with pytest.warns(UserWarning, match="is missing"):
        assert np.isnan(model.predict({"x": x})).tolist() == [False, True, False, False]
