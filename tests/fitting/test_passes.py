"""The pass over a table's rows: merged equals sequential, and the kernels equal the plain form."""

import operator
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise, product

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design.census import Census
from leastwise.design.labels import Labels
from leastwise.design.rows import Rows
from leastwise.diagnostics.scores import Misses
from leastwise.fitting.tables.reading.sample import Candidates, Sampler
from leastwise.fitting.tables.reading.split import Split
from leastwise.fitting.tables.reading.survey import Survey
from leastwise.fitting.tables.reading.term_moments import TermMoments, Width
from leastwise.fitting.tables.repeats.fingerprint import Fingerprint
from leastwise.fitting.tables.repeats.sketch import Sketch
from leastwise.moments.moments import Moments
from leastwise.moments.summarize import summarize
from leastwise.sources.opening import open_tables
from leastwise.sources.tables.batches import Batch, Reading
from leastwise.sources.tables.observations import Observations
from tests.houses import numbers_in

WIDTH = Width(1000)


def table(rows=3001, gaps=(), seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=rows) for name in "abcdefghi"}
    columns |= {"w": rng.lognormal(size=rows), "year": rng.integers(1990, 2020, rows) * 1.0}
    columns["y"] = np.exp(columns["a"] / 4 + rng.normal(size=rows))
    for name, levels in {"s": 3, "t": 17}.items():
        columns[name] = np.array([f"{name}{k}" for k in rng.integers(levels, size=rows)])
    for name in gaps:
        columns[name][rng.random(rows) < 0.05] = "" if name in "st" else np.nan
    return pl.DataFrame(columns)


def batch_of(frame, formula, **options):
    schema = lw.fit(frame, formula, **options)._fitted.schema
    with open_tables(frame) as tables:
        (batch,) = tables.read("Reading", schema, any_size=True).map(lambda batch: batch)
    return batch


def with_rows(batch, rows, first=0):
    observed = Observations(rows, first, 0.0, np.zeros(len(rows), bool))
    return Batch([observed], batch.table, batch.position, batch.schema, True)


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, TermMoments):
        assert_same(a.census, b.census)
        place = {term: j for j, term in enumerate(b.terms)}
        assert set(b.terms) <= set(a.terms)
        assert_same(a.moments, b.moments.select([place.get(term, -1) for term in a.terms]))
    elif isinstance(a, Moments):
        assert (a.count, a.heaviest is None) == (b.count, b.heaviest is None)
        assert [a.weight, a.log_weight] == pytest.approx([b.weight, b.log_weight], 1e-12, 1e-9)
        np.testing.assert_allclose(a.mean, b.mean, 1e-13, 1e-13)
        size = np.sqrt(np.outer(a.scatter.diagonal(), a.scatter.diagonal()))
        assert (np.abs(a.scatter - b.scatter) <= 1e-13 * size + 1e-20).all()
    elif isinstance(a, Census):
        assert replace(a, numbers={}) == replace(b, numbers={})
        assert a.numbers.keys() == b.numbers.keys()
        for ours, theirs in zip(a.numbers.values(), map(b.numbers.get, a.numbers), strict=True):
            assert (ours.missing, ours.low, ours.high) == (theirs.missing, theirs.low, theirs.high)
            assert [ours.weight, ours.mean] == pytest.approx([theirs.weight, theirs.mean], 1e-12)
    elif isinstance(a, Candidates):
        a, b = a.sample(), b.sample()
        assert a.is_complete == b.is_complete
        np.testing.assert_equal([a.ids, a.rows.lines], [b.ids, b.rows.lines])
        np.testing.assert_equal(a.rows.numbers, b.rows.numbers)
    elif isinstance(a, Fingerprint):
        assert (a.rows, a.total, a.starts) == (b.rows, b.total, b.starts)
        assert_same(a.sketch, b.sketch)
    elif isinstance(a, Sketch):
        np.testing.assert_equal(vars(a), vars(b))
    elif isinstance(a, Misses):
        assert numbers_in(a.scores()) == pytest.approx(numbers_in(b.scores()), 1e-12)
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    else:
        assert a == b


def weighted(batch, *names):
    return [*map(batch.rows.numbers.get, names), batch.rows.weights(batch.schema)]


ACCUMULATORS = {
    "Moments": lambda b: summarize(b.rows.numbers["b"][:, None], *weighted(b, "y")),
    "TermMoments": lambda b: TermMoments.of(b.schema, WIDTH, b.rows),
    "Census": lambda b: Census.of(b.rows, b.schema),
    "Candidates": lambda b: Sampler(200)(b),
    "Fingerprint": lambda b: Fingerprint.of(b.schema, [1, 700], b),
    "Sketch": lambda b: Fingerprint.of(b.schema, [], b).sketch,
    "Misses": lambda b: Misses.of(*weighted(b, "y", "b"), 1.0),
    "Reading": Reading.of,
}


@pytest.mark.parametrize("name", ACCUMULATORS)
def test_merged_equals_sequential(name):
    whole = batch_of(table(gaps="ayt"), "y ~ a * s + b + c + s:t", weight="w", missing="fill")
    rows, of = whole.observed.rows, ACCUMULATORS[name]
    for seed in range(3):
        ends = [*np.sort(np.random.default_rng(seed).choice(range(9, 3000, 9), 6, False)), 3001]
        runs = zip([0, *ends], ends, strict=False)
        parts = [of(with_rows(whole, rows[start:stop], int(start))) for start, stop in runs]
        assert_same(reduce(operator.add, parts), of(whole))
        assert_same(reduce(lambda b, a: a + b, parts[::-1]), of(whole))


NUMBERS = "y ~ " + " + ".join("abcdefghi")
SPLITS = [Split(), Split.at_random(0.2, 4, 1), Split("position", 2500.0, (1000.0,))]


@pytest.mark.parametrize(
    ("formula", "rows", "gaps", "options"),
    [
        (NUMBERS, 3001, "", {}),
        (NUMBERS, 128, "", {}),
        (NUMBERS, 70_001, "", {}),
        (NUMBERS, 70_001, "", {"weight": "w"}),
        (NUMBERS, 70_001, "ab", {"missing": "fill"}),
        (NUMBERS, 3001, "ayw", {"weight": "w"}),
        (NUMBERS + " + s + t", 70_001, "", {}),
        ("y ~ a + s + t", 3001, "st", {}),
        ("log(y) ~ a * s * t + poly(year, 2)", 3001, "at", {"weight": "w", "missing": "fill"}),
        ("y ~ 0 + s", 3001, "", {}),
        ("y ~ 1", 3001, "y", {}),
    ],
)
def test_the_kernels_agree_with_the_plain_form(formula, rows, gaps, options):
    batch = batch_of(table(rows, gaps), formula, **options)
    for split in SPLITS:
        survey = partial(Survey, batch.schema, WIDTH, split)
        for pair in zip(survey().by_kernels(batch), survey().plainly(batch), strict=True):
            assert_same(*pair)


def test_a_batch_of_several_parts_equals_their_rows_joined():
    whole = batch_of(table(gaps="ayt"), "y ~ a * s + t", weight="w")
    rows, ends = whole.observed.rows, [0, 0, 1, 900, 3001]
    parts = [with_rows(whole, rows[a:b], a).observed for a, b in pairwise(ends)]
    for split, form in product(SPLITS, [Survey.plainly, Survey.by_kernels]):
        found, expected = (
            form(Survey(whole.schema, WIDTH, split), batch)
            for batch in (replace(whole, parts=[*parts]), whole)
        )
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u4", "i8", "u8"])
def test_columns_may_have_any_stride_and_codes_any_type(dtype):
    batch = batch_of(table(), "y ~ a * s + s:t", weight="w")
    given = batch.observed.rows

    def strided(values):
        return np.repeat(values[::-1], 3)[::-3]

    rows = Rows(
        range(len(given)),
        {name: strided(values) for name, values in given.numbers.items()},
        {n: Labels(strided(c.codes.astype(dtype)), c.spellings) for n, c in given.labels.items()},
    )
    survey, other = partial(Survey, batch.schema, WIDTH, SPLITS[1]), with_rows(batch, rows)
    for found in (survey().by_kernels(other), survey().plainly(other)):
        for pair in zip(found, survey().plainly(batch), strict=True):
            assert_same(*pair)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_number_that_a_category_decides_is_redundant(weight):
    frame = table(200_000).with_columns(z=pl.col("t").str.slice(1).cast(float).sqrt() + 0.1)
    summary = lw.fit(frame, "y ~ a + z + s + t", weight=weight).summary()
    assert summary.df_model == 1 + 2 + 16
    assert not summary.identified[summary.terms.index("z")]


@pytest.mark.parametrize("noise", [1.0, 1e-9])
@pytest.mark.parametrize("gap", [1.0, 1e-7])
def test_large_groups_keep_the_estimators_digits(noise, gap):
    frame = table(200_000).with_columns(b=pl.col("a") + gap * pl.col("b"), c=pl.col("c") + 1e6)
    frame = frame.with_columns(y=pl.sum_horizontal(*"abcdefgh") + noise * pl.col("i"))
    expected = lw.LinearRegression().fit(frame.select(*"abcdefgh"), frame["y"]).summary()
    for test_size in (0, 0.3):
        found = lw.fit(frame, "y ~ " + "+".join("abcdefgh"), test_size=test_size).summary()
        assert found.coef[1:] == pytest.approx(expected.coef[1:], 1e-9)
        assert found.stderr == pytest.approx(expected.stderr, 1e-6)


def test_stiff_weights_keep_the_light_rows():
    frame = table().with_columns(w=pl.when(pl.int_range(3001) == 5).then(1e24).otherwise(1.0))
    X, y, w = frame.select("a", "b").to_numpy(), frame["y"], frame["w"]
    expected = lw.LinearRegression().fit(X, y, w).coef_
    found = lw.fit(frame, "y ~ a + b", weight="w").coefficients
    assert [*found.values()] == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e141])
@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + s", "y ~ I(1 / a)", "a ~ b"])
def test_a_value_out_of_range_is_named(value, formula):
    frame = table(20_000)
    model, frame[19_990, "a"] = lw.fit(frame, formula), value
    with pytest.raises(ValueError, match=r"row 19,?990, column 'a'"):
        lw.fit(frame, formula)
    if formula.startswith("y"):
        with pytest.warns(UserWarning, match="row 19,?990|stretch"):
            assert np.flatnonzero(np.isnan(model.predict(frame))).tolist() == [19_990]


def test_the_sample_is_a_copy_of_pairs_spread_over_the_rows():
    x = np.arange(300_000.0)
    sample = Sampler().of(Rows(range(len(x)), {"x": x}, {}), 0, None).sample()
    assert 16_384 <= len(sample.ids) <= 32_768
    assert not sample.is_complete
    assert not np.shares_memory(sample.rows.numbers["x"], x)
    np.testing.assert_equal(sample.ids[::2] + 1, sample.ids[1::2])
    np.testing.assert_equal(sample.ids[::2] // 32, np.arange(len(x) // 32))
    assert np.bincount(sample.ids % 32).std() < 2 * (len(sample.ids) / 32) ** 0.5
    assert Sampler().of(Rows(range(100_000), {"x": x[:100_000]}, {}), 0, None).sample().is_complete


@pytest.mark.parametrize(("most", "is_kept"), [(151, True), (150, False)])
def test_a_small_table_is_parsed_once_for_passes_that_read_it_alike(most, is_kept):
    frame = table(50)
    schema = lw.fit(frame, "y ~ a + s")._fitted.schema
    with open_tables(frame) as opened:
        tables = replace(opened, kept_values=most)
        (first,), (second,), (other,) = (
            tables.read("Reading", schema, **how).map(lambda batch: batch.observed)
            for how in ({"any_size": True}, {}, {"strict": False})
        )
    assert (first is second) == is_kept
    assert other is not second
