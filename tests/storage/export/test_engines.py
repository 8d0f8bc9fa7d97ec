"""Each engine gives what `predict` does."""

import contextlib
import datetime
import functools

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.errors import InputError

ODD = 'it\'s "a" \\ b %s -- ;'
TOWNS = ["Bay", "O'Neil", "back\\slash\\", 'the "Hill"', "Évry  2", "line\nbreak"]
START = datetime.datetime(2021, 1, 1)


def table(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({
        "x": rng.uniform(0.5, 9, rows), "z": rng.normal(size=rows), "n": rng.integers(1, 5, rows),
        "m": rng.integers(2, 9, rows), ODD: rng.normal(2000, 3, rows),
        "single": rng.choice([0.1, 0.2, 0.3], rows).astype(np.float32),
        "vast": 2**60 + rng.integers(0, 1000, rows), "vaster": 2**60 + rng.integers(0, 9000, rows),
        "town": rng.choice(TOWNS, rows), "home": rng.choice(TOWNS[:3], rows),
        "kind": rng.choice(["a", "A", "a "], rows), "flag": rng.random(rows) < 0.4,
        "firm": rng.integers(0, 12, rows) * 7, "tick": rng.integers(0, 10**14, rows),
        "days": rng.integers(0, 6, rows), "y": rng.uniform(5, 9, rows),
    })  # fmt: skip
    when = pl.lit(START) + pl.duration(microseconds="tick")
    return frame.with_columns(
        pl.col("y") + pl.col("x").sqrt() + (pl.col("z") * pl.col("flag")).abs(), when=when,
        half=pl.col("firm") / 2,
        day=(pl.lit(START) + pl.duration(days=40 * pl.col("days"))).dt.date(),
        paris=when.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris"),
    )  # fmt: skip


def spoiled(frame, seed, odd=None):
    """With gaps in every column but the target, and these odd values."""
    rng = np.random.default_rng(seed)

    def spoil(cells):
        values = [] if cells.name == "y" else [None] * 5 + (odd or {}).get(cells.name, []) * 2
        places = rng.choice(len(cells), len(values), replace=False)
        return cells.clone().scatter(places, pl.Series(values, dtype=cells.dtype))

    return pl.DataFrame([*map(spoil, frame)])


CLEAN = table()
GAPPY = spoiled(CLEAN, 1)
NEW = spoiled(
    table(seed=2), 3,
    {
        "x": [0.0, -1.0, -2.5, 1e-9, 1.0, 8.0, 1000.0, 5e4, np.nan, np.inf, -1e200],
        "z": [0.0, -900.0, 900.0], "n": [0, 99], "firm": [1], "half": [0.25], "single": [0.7],
        "town": ["new", "", "bay", "Bay ", "NA"], "home": ["new"],
        "day": [datetime.date(1931, 2, 28), datetime.date(2400, 2, 29)],
        "when": [START, datetime.datetime(1969, 12, 31, 23, 59, 59, 999_999)],
    },
)  # fmt: skip

FORMULAS = [
    f"y ~ x * town * flag + poly(z, 3) + I(n / m) + kind + C(n) + z:`{ODD}`",
    "log(y) ~ log(x) + log1p(x) + log2(m) + log10(x) + sqrt(x) + exp(z) + abs(z) + I(-z / x) - 1",
    "y ~ I(x^1.5) + I(x^z) + I(2^z) + I(n^-2) + hinge(z, 0.3) + clip(x, 2, 7) + clip(z, -n, x)",
    "y ~ hinge(log(x), 1) + clip(1 / z, -3, 3) + is(log10(x) >= 3 | z > 1) + fill(log(x), 2)",
    "y ~ bs(x, df=5) + cr(z, df=4):flag",
    "y ~ I(x > 3 & !(z <= 0)) + is(town == 'Bay') + (town != home) + (flag == 'yes') + missing(z)"
    " + missing(kind) + fill(z, x) + C(home, missing='fill') + (single <= 0.2) + C(single == 0.1)",
    "y ~ poly(when, 2) + month(when) + weekday(day) + I(hour(when)) + year(when) + I(when - day)"
    " + hinge(when, '2022-03-01 12:00') + (day + 40 >= '2021-03-22')"
    " + clip(day, '2021-03-01', '2021-06-01')",
    "y ~ C(day) + C(single) + vast + I(vaster - vast) + C(I(n * m > 9))",
    "y ~ x + z | half + town:flag + day",
    "y ~ x + I(half * 2) | half",
]


@functools.cache
def fitted(formula, missing):
    return lw.fit(GAPPY, formula, missing=missing)


@pytest.mark.parametrize("formula", FORMULAS, ids=range(len(FORMULAS)))
def test_formulas(engine, formula):
    engine.check(fitted(formula, "drop"), NEW, ["blank"])
    engine.check(fitted(formula, "fill"), NEW, ["blank", "average"][engine.name != "onnx" :])


def test_times_to_the_microsecond(engine):
    ticks = pl.duration(microseconds=pl.col("tick") % 2_000_000)
    frame = CLEAN.with_columns(when=pl.lit(START) + ticks)
    engine.check(lw.fit(frame, "y ~ when + (when < '2021-01-01 00:00:01')"), frame, ["blank"])


def test_instruments(engine):
    engine.check(fitted("y ~ z + home | x ~ m + town", "drop"), NEW.drop("m", "town"))


def test_zones(engine):
    model = fitted("y ~ paris + I(hour(paris)) + weekday(paris) + I(month(paris))", "drop")
    if engine.name == "sqlite":
        with pytest.raises(InputError, match=r"SQLite has no time zones.*'paris'.*Europe/Paris"):
            model.to_sql("sqlite")
        return
    changes = [datetime.datetime(2021, 3, 28, 1), datetime.datetime(1995, 9, 24, 1)]
    near = [each + datetime.timedelta(microseconds=step) for each in changes for step in (-1, 0)]
    paris = pl.Series(near).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
    engine.check(model, pl.concat([NEW["paris"], paris]).to_frame())
    with pytest.warns(UserWarning, match="'paris' must hold instants"):
        engine.predict(model, NEW)


FEATURES = ["x", "z", "n", "town", "flag", "when", ODD]
OPTIONS = {
    "search": {"features": FEATURES, "auto": True},
    "lasso": {"features": FEATURES, "poly": {ODD: 2}, "interact": ["when:flag"], "lasso": 0.01},
    "huber": {
        "features": FEATURES,
        "loss": "huber",
        "log": ["y"],
        "categories": ["n"],
        "na": [4, "bay"],
    },
    "typed levels": {"features": ["x"], "categories": ["single", "day", "vast"], "ridge": 1.0},
}


@functools.cache
def chosen(name):
    return lw.fit(GAPPY, target="y", **OPTIONS[name])


@pytest.mark.parametrize("name", OPTIONS)
def test_options(engine, name):
    engine.check(chosen(name), NEW)


def test_levels_that_never_met_and_dependencies(engine):
    old = CLEAN.filter((pl.col("town") != "Bay") | pl.col("flag")).with_columns(
        home=pl.col("town").str.contains("a").cast(pl.String),
        z=pl.col("town").str.len_chars() * 0.1,
    )
    new = pl.concat([old, old.with_columns(pl.col("z", "home", "flag").shuffle(0))]).extend(
        old[:3].with_columns(town=pl.lit("new"))
    )
    for formula in ("y ~ town * flag", "y ~ x + z + town + home"):
        with pytest.warns(UserWarning, match="never met|cannot tell apart|not seen") as said:
            (model := lw.fit(old, formula)).predict(new)
        assert any("not seen" not in str(each.message) for each in said)
        engine.check(model, new)


def test_effects_in_separate_parts_and_many_levels(engine):
    rows = pl.int_range(960)
    old = table(960).with_columns(a=rows // 4, b=pl.format("w{}", rows % 3 + rows // 24 * 3))
    new = old.with_columns(pl.when(rows < 200).then(pl.col("b").shuffle(0)).otherwise("b"))
    with pytest.warns(UserWarning, match="no training rows connect"):
        (model := lw.fit(old, "y ~ x | a + b")).predict(new)
    engine.check(model, spoiled(new, 0, {"a": [-1, 1000], "b": ["", "w", "W1"]}))


@functools.cache
def grouped(formula, by, ridge):
    level = pl.when(pl.col("firm") == 7).then(2 * pl.col("x")).otherwise("z")
    old = GAPPY.with_columns(z=level, n=pl.when(pl.col("firm") == 14).then(2).otherwise("n"))
    return lw.fit_groups(old, formula, by=by, missing="fill", ridge=ridge), old


@pytest.mark.parametrize(
    "given",
    [
        ("y ~ x + z + n + home", "firm", None),
        ("log(y) ~ poly(when, 2) + x * flag", ("town", "kind"), 0.5),
        ("y ~ x + z - 1", ("day", "flag"), None),
    ],
    ids=range(3),
)
def test_groups(engine, given):
    models, old = grouped(*given)
    engine.check(models, pl.concat([old, NEW]), ["blank"])


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    old = table(400).select(
        "x", "y", gene=pl.Series(rng.choice(["AA", "aa", "Ab"], 400)),
        town=pl.Series(rng.choice(["Bay", "bay ", "New York", "Évry", "St.", "NA", "O'\\"], 400)),
        pool=pl.Series(rng.choice(["yes", "No", "Y"], 400)),
        maker=pl.Series([f"m{i % 4 if i < 340 else i}" for i in rng.permutation(400)]),
        wall=pl.Series(rng.choice(["None", "Brick", "Stone"], 400)),
        roof=pl.Series(rng.choice(["None", "Tile", ""], 400)), code=pl.col("n"),
    )  # fmt: skip
    old = old.with_columns(
        pl.col("y") + 9 * (pl.col("gene") == "aa"),
        area=pl.when(pl.col("roof") != "").then(pl.col("x") ** 2),
    )
    old.write_csv(path := tmp_path_factory.mktemp("file") / "old.csv")
    return lw.fit_file(path, target="y", categories="code", na=["-999", "Unknown"]), old


def test_spellings_of_a_file(engine, from_file):
    model, old = from_file
    assert "maker=(other)" in model.coefficients
    assert sum(name.startswith("gene=") for name in model.coefficients) == 2
    odd = {
        "town": [" BAY", "bay.", "new   york", "ÉVRY", "évry", "st", "n/a", " ", "unknown", "Ely",
                 "E\u0301vry"],
        "gene": [" AA ", "Aa", "ab"], "pool": ["TRUE", "0", "1.0", "n.", "maybe"], "x": [-999.0],
        "maker": ["M1", "never", "?", "m399"], "wall": ["none", "NA"], "code": [9],
    }  # fmt: skip
    as_pandas_reads = pl.col("wall", "roof").replace("None", None)
    engine.check(
        model, pl.concat([spoiled(old, 0, odd), spoiled(old, 1).with_columns(as_pandas_reads)])
    )
    engine.check(model, old.with_columns(pl.col("code").cast(pl.Float64)), ["blank"])


def test_error_names_the_reason(engine):
    model = fitted("y ~ log(x) + town", "drop")
    engine.check(model, CLEAN, ["error"])
    with pytest.raises(Exception, match=r"No prediction: .+town.+ has a level not seen"):
        engine.predict(model, CLEAN.with_columns(pl.col("town").replace("Bay", "new")), "error")
    with pytest.raises(Exception, match="not a number above 0"):
        engine.predict(model, CLEAN.with_columns(pl.col("x") - 1), "error")


def test_missing_error_stops_at_a_gap(engine):
    model = lw.fit(CLEAN, "y ~ x + town", missing="error")
    engine.check(model, CLEAN.with_columns(pl.col("town").replace("Bay", "new")))
    engine.check(model, GAPPY, ["average"])
    with pytest.raises(Exception, match=r"is missing, which missing=.+ refuses"):
        engine.predict(model, GAPPY)


@functools.cache
def real(path, target, auto):
    return lw.fit_file(path, target=target, auto=auto)


@pytest.mark.parametrize(
    ("name", "target", "auto"),
    [("AmesHousing", "SalePrice", False), ("insurance", "charges", True), ("Auto", "mpg", False)],
)
def test_real_tables(engine, reference_data, name, target, auto):
    path = reference_data / "tables" / f"{name}.csv"
    frame = pl.read_csv(path, null_values=["NA", "None", "?"], infer_schema_length=None)
    engine.check(real(path, target, auto), frame.sample(200, seed=0))


def random_formula(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def number(depth):
        if not depth:
            return pick("x", "z", "n", "m", "single", "I(when - day)", "hour(when)")
        a, b = number(depth - 1), number(rng.integers(depth))
        return pick(
            a, f"({a} {pick(*'+-*/')} {b})", f"{pick('log', 'log1p', 'sqrt', 'abs')}({a})",
            f"hinge({a}, 1.5)", f"clip({a}, -1, 4)", f"fill({a}, {b})", f"missing({a})",
            f"is({a} {pick('<', '>=', '!=')} {b} {pick(*'&|')} town == 'Bay')",
        )  # fmt: skip

    def factor():
        return pick("town", "flag", "kind", "C(n)", "month(day)", *[f"I({number(2)})"] * 6)

    terms = (pick(factor(), f"{factor()} {pick(*':*')} {factor()}") for _ in range(3))
    return f"{pick('y', 'log(y)')} ~ {' + '.join(terms)}{pick('', '', ' - 1', ' | firm')}"


@functools.cache
def random_model(seed):
    """The first formula that has a value in every training row."""
    rng = np.random.default_rng(seed)
    while True:
        with contextlib.suppress(InputError):
            return lw.fit(GAPPY, random_formula(rng), missing=["drop", "fill"][seed % 2])


@pytest.mark.parametrize("seed", range(3))
def test_random_models(engine, seed):
    engine.check(random_model(seed), NEW)
