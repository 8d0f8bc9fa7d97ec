"""`predict_one`, and `predict` on a few rows, give what the ordinary path does."""

import datetime
import enum
import functools
import math
import pickle
import random
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.exceptions import PanicException, PolarsError

import leastwise as lw
from leastwise.fitting.graph import python
from leastwise.sources.opening import open_tables

ROWS = 240
PARIS = ZoneInfo("Europe/Paris")
HOSTILE = "a\"'\\\n{0}) or exit(3) #"


class Town(enum.StrEnum):
    BAY = "Bay"


ODD_CELLS = [
    None, math.nan, math.inf, -0.0, 0, 1, -1, 0.5, 3.0, 2, True, False, -200, 1e200, 10**400,
    2**63, "", " ", "NA", "None", "3", "2.5", "1,234", "1.234", "12%", "3 kg", "2500 g", "bay ",
    "BAY", "new", "yes", "No", "true", "x" * 1001, "\ud800", b"Bay", Town.BAY, np.str_("Bay"),
    np.float32(0.1), float(np.float32(0.1)), 0.1, np.float16(2), np.int8(2), np.uint64(3),
    np.True_, np.float64("nan"), Decimal("2.50"), Decimal("NaN"), pd.NA, pd.NaT, [1], {}, 2j,
    datetime.date(2024, 3, 31), datetime.datetime(2024, 3, 31, 2, 30), "2024-03-31T02:30",
    datetime.datetime(2024, 10, 27, 2, 30, fold=1), "2024-10-27 02:30:00.25", "2024-02-30",
    datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS), "2024-05-31T23:30:00Z",
    "2024-05-31T23:30:00-03:30", "2024-03-01", "03/04/2024", "20240301", "2024-03-01T24:00",
    np.datetime64("2024-03-01"), np.datetime64("NaT"), pd.Timestamp("2024-03-02 10:00"),
    pd.Timestamp("2024-03-02", tz="Asia/Tokyo"), datetime.timedelta(2), np.timedelta64(2, "s"),
]  # fmt: skip


@functools.cache
def table():
    rng = np.random.default_rng(5)
    a, town = rng.uniform(1, 4, ROWS), rng.choice(["Bay", "Évry", HOSTILE], ROWS)
    day = np.datetime64("2024-01-01") + rng.integers(366, size=ROWS)
    garage = rng.choice(["None", "Brick", "Wood", ""], ROWS)
    columns = {
        "a": a, "unit price": rng.normal(2, 2, ROWS).astype(np.float32), "town": town,
        "home": rng.permutation(town), "rooms": rng.integers(4, size=ROWS), "day": day,
        "gappy": np.where(rng.random(ROWS) < 0.2, np.nan, a + rng.normal(size=ROWS)),
        "flag": rng.random(ROWS) < 0.5, "firm": rng.integers(5, size=ROWS),
        "dose": rng.choice([0.1, 0.5, 2.0], ROWS), "vast": 2**60 + rng.integers(99, size=ROWS),
        "garage": garage, "cars": np.where(garage == "None", 0, 1 + (garage == "Wood")),
        "stamp": day + rng.integers(86_400_000, size=ROWS).astype("m8[ms]"),
        "share": rng.integers(2, 60, ROWS), "mass": rng.uniform(1, 4, ROWS).round(1),
        "y": 9 + np.maximum(a - 2, 0) * 4 + (town == "Bay") + rng.normal(0, 0.3, ROWS),
    }  # fmt: skip
    frame = pl.DataFrame(columns).with_columns(month=pl.col("day").dt.truncate("1q"))
    return frame.with_columns(
        pl.col("stamp").dt.replace_time_zone("UTC").dt.convert_time_zone(PARIS.key)
    )


def from_file(folder):
    signs = [pl.format("{}%", "share").alias("share"), pl.format("{} kg", "mass").alias("mass")]
    table().with_columns(signs).write_csv(folder / "rows.csv")
    features = ["share", "mass", "town", "garage", "cars", "flag", "day", "rooms", "gappy"]
    return lw.fit_file(folder / "rows.csv", "y", features=features, categories="rooms", na="-200")


def fitted(*formula, **options):
    return lambda _: (lw.fit_groups if "by" in options else lw.fit)(table(), *formula, **options)


MODELS = {
    "file": from_file,
    "chosen": fitted(target="y", drop=["day", "month"], categories=["rooms", "dose"], na=[-200]),
    "products": fitted("log(y) ~ a * town * flag + poly(`unit price`, 3) + vast", ridge=0.1),
    "functions": fitted(
        "y ~ log(a):sqrt(share) + I(a / rooms^0 - mass) + bs(mass, df=5) + C(rooms > 1) + "
        "is(town == 'Bay' | !(`unit price` <= 0.1)) + I(town != home) + missing(gappy)"
    ),
    "dates": fitted("y ~ hour(stamp) + weekday(day) + I(stamp - day) + C(month) + month(stamp)"),
    "strict": fitted("y ~ a + town + C(dose)", missing="error"),
    "effects": fitted("y ~ a + rooms | firm + town:flag + month + rooms"),
    "effect": fitted("y ~ a + I(firm^2) + C(flag) | firm"),
    "searched": fitted(target="y", features=["a", "town", "gappy"], auto=True),
    "groups": fitted(target="y", features=["a", "gappy", "garage", "cars"], by=["firm", "flag"]),
}


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            values = np.atleast_1d(call())
        except (ValueError, TypeError, ArithmeticError, PolarsError) as error:
            return [], [repr(error)]
    return values, [(str(each.message), each.filename) for each in caught]


def assert_same(model, call, given, unknown):
    """An open table always takes the ordinary path."""

    def ordinary():
        with open_tables(given) as tables:
            return model.predict(tables, unknown)

    (values, said), (expected, expected_said) = outcome(call), outcome(ordinary)
    assert said == expected_said, given
    np.testing.assert_allclose(values, expected, rtol=1e-11, err_msg=repr(given))


def altered(row, names, rng):
    row, name, chance = dict(row), rng.choice(names), rng.random()
    if chance < 0.04:
        del row[name]
    elif chance < 0.1:
        row[name.upper().replace(" ", "_")] = row.pop(name)
    elif chance < 0.12:
        row[name + " "] = row[name]
    elif chance < 0.2:
        row[name] = str(row[name])
    elif chance < 0.3:
        row[name] = table()[name][rng.randrange(ROWS)]
    else:
        row[name] = rng.choice(ODD_CELLS)
    return row


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    return MODELS[request.param](tmp_path_factory.mktemp("model"))


def rules_of(model):
    return ["blank", "error"] + ["average"] * (not hasattr(model, "by"))


def test_one_row(model):
    rng, rows, predictor = random.Random(0), table().to_dicts(), model._predictor
    for unknown in rules_of(model):
        values = [predictor.one(row, unknown) for row in rows]
        assert None not in values
        np.testing.assert_allclose(values, model.predict(table(), unknown), rtol=1e-11)
    for _ in range(40):
        row, unknown = altered(rng.choice(rows), predictor._names, rng), rng.choice(rules_of(model))
        assert_same(model, functools.partial(model.predict_one, row, unknown), [row], unknown)


def test_a_few_rows(model):
    rng, rows = random.Random(1), table().to_dicts()
    few = table()[:3]
    for frame in (
        few,
        few.to_pandas(),
        few.to_arrow(),
        few.to_dicts(),
        few.to_dict(as_series=False),
    ):
        assert model._predictor.few(frame, "blank") is not None
        assert_same(model, functools.partial(model.predict, frame), frame, "blank")
    for _ in range(8):
        records = [altered(rng.choice(rows), model._predictor._names, rng), rng.choice(rows)]
        for build in (list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, lambda r: r[0]):
            try:
                frame = build(records)
            except (ValueError, TypeError, OverflowError, PolarsError, PanicException):
                continue  # that library cannot hold such cells
            if model._predictor.few(frame, "blank") is not None:
                assert_same(model, functools.partial(model.predict, frame), frame, "blank")


def test_ames_to_the_bit(reference_data):
    path = reference_data / "tables" / "AmesHousing.csv"
    model, frame = lw.fit_file(path, "SalePrice", test_size=0), pd.read_csv(path)
    values = [model._predictor.one(row, "blank") for row in frame.to_dict("records")]
    assert values == model.predict(frame).tolist()


def test_threads_share_a_new_model():
    model, rows = lw.fit(table(), "y ~ a * town | firm"), table().to_dicts()
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(model.predict_one, rows)] == model.predict(table()).tolist()
    assert pickle.loads(pickle.dumps(model)).predict_one(rows[0]) == model.predict_one(rows[0])


def test_what_a_row_may_be():
    model, frame = lw.fit(table(), "y ~ a + town"), table().to_pandas()
    value = model.predict_one(frame.iloc[0])
    assert (type(value), value) == (float, model.predict(frame)[0])
    with pytest.raises(ValueError, match="takes a dict from columns' names to values, not list"):
        model.predict_one([1.0, "Bay"])
    with pytest.raises(ValueError, match=r"holds lists.*Give each row one"):
        model.predict_one({"a": [1.0, 2.0], "town": "Bay"})
    with pytest.raises(ValueError, match="takes blank, average or error"):
        model.predict_one({"a": 1.0, "town": "Bay"}, ["blank"])
    assert lw.fit(table(), "y ~ 1").predict_one({"a": 1}) == pytest.approx(table()["y"].mean())


def test_a_loaded_model_keeps_its_dependencies(tmp_path):
    lw.fit(table(), "y ~ garage + cars").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    with pytest.warns(UserWarning, match="cannot tell apart the effects of garage and cars"):
        assert math.isnan(model.predict_one({"garage": "Wood", "cars": 1}))


def test_no_name_level_or_number_reaches_the_source(monkeypatch):
    sources, rows = [], table().rename({"a": HOSTILE, "home": "exit"})
    monkeypatch.setattr(python, "compile", lambda s, *a: sources.append(s) or compile(s, *a), False)
    formula = "y ~ . + hinge(mass, 2.25) + is(town == 'Bay') + hour(stamp) + log(share) | firm"
    lw.fit(rows, formula).predict_one(rows.row(0, named=True), "average")
    words = re.sub(r"\b([xc]\d+|[01]\.0)\b", "", *sources)
    fixed = "def predict cells return if else and or is type str float int abs nan"
    assert set(re.findall(r"[\w'\"#.]+", words)) <= set(fixed.split())


def test_a_loaded_model_needs_no_numba(tmp_path):
    models = [
        lw.fit(table(), "y ~ a + garage + cars + C(day)"),
        lw.fit(table(), "y ~ a | firm + town"),
        lw.fit_groups(table(), "y ~ a + garage", by="firm"),
    ]
    row = {"a": 2, "garage": "Wood", "cars": 2, "day": str(table()["day"][0]), "town": "Bay"}
    for i, each in enumerate(models):
        each.save(tmp_path / f"{i}.json")
    script = (
        "import sys, leastwise as lw\n"
        "for model in map(lw.load, ['0.json', '1.json', '2.json']):\n"
        f"    print(*(model.predict_one({row} | {{'firm': firm}}) for firm in (1, 99)))\n"
        "assert 'numba' not in sys.modules"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    expected = [each.predict_one(row | {"firm": 1}) for each in models]
    assert [*map(float, ran.stdout.split()[::2])] == pytest.approx(expected, rel=1e-12)
