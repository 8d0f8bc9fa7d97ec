"""Rows for which a model has no rule."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from tests.houses import houses

FRAME = houses(300).with_columns(big=pl.int_range(pl.len()) % 3 == 0)
NEW = pl.DataFrame(
    {
        "area": [900, 900, None],
        "town": ["Bay", "Nowhere", "Bay"],
        "rate": [1.0] * 3,
        "big": [True] * 3,
    }
)


@pytest.mark.parametrize(
    "right",
    ["area + town + rate", "area * town + rate", "area + town * big + rate", "0 + town + area"],
)
def test_an_unseen_level_is_the_average_level_and_a_gap_the_mean(right):
    model = lw.fit(FRAME, f"price ~ {right}")
    with pytest.warns(UserWarning, match="No prediction for 1 row.*unknown='average'"):
        assert np.isnan(model.predict(NEW)).tolist() == [False, True, True]
    with pytest.warns(UserWarning, match="Averages stand in for 1 row"):
        found = model.predict(NEW, unknown="average")
    towns = model.predict(FRAME.select("town", area=900, rate=1.0, big=True))
    typical = model.predict(NEW[:1].with_columns(area=FRAME["area"].mean()))
    assert_allclose(found, [model.predict(NEW[:1])[0], towns.mean(), typical[0]], rtol=1e-9)
    with pytest.raises(ValueError, match="No prediction for 1 row"):
        model.predict(NEW, unknown="error")
    with pytest.raises(ValueError, match="takes blank, average or error"):
        model.predict(NEW, unknown="mean")


@pytest.mark.filterwarnings("ignore:Averages")
@pytest.mark.parametrize(
    "right",
    [
        "x + C(region, base={!r}) + C(shop, base={!r})",
        "x + C(region, base={!r}) * C(shop, base={!r})",
    ],
)
def test_no_prediction_depends_on_the_base_levels(right):
    shops = [
        ("north", "ash", 10),
        ("north", "birch", 20),
        ("south", "cedar", 100),
        ("south", "dale", 130),
    ]
    rows = [(r, s, x, level + 2 * x + (-1) ** x / 2) for r, s, level in shops for x in range(20)]
    frame = pl.DataFrame(rows, ["region", "shop", "x", "y"], orient="row")
    new = {"region": ["south", "south", "west"], "shop": ["ash", "dale", "ash"], "x": [3] * 3}
    averaged = []
    for bases in [("north", "ash"), ("south", "birch"), ("south", "dale")]:
        model = lw.fit(frame, "y ~ " + right.format(*bases))
        with pytest.warns(UserWarning, match="No prediction"):
            assert_allclose(model.predict(new), [np.nan, 136, np.nan], atol=0.1)
        assert np.isfinite(model.predict(frame)).all()
        averaged.append(model.predict(new, "average"))
    assert_allclose(averaged[1:], averaged[:-1], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Averages")
def test_folds_and_score_cover_every_row():
    frame = FRAME.with_columns(street=pl.format("s{}", pl.int_range(pl.len()) * 7 % 130))
    results = lw.fit(frame, target="price", categories="street", cv=4).results
    assert results.test.rows + results.cv.overall.rows == len(frame)
    model, rest = lw.fit(frame[:100], "price ~ area + street"), frame[100:]
    expected = lw.metrics.r2_score(rest["price"], model.predict(rest, "average"))
    with pytest.warns(UserWarning, match="Scored with averages"):
        assert model.score(rest) == pytest.approx(expected)
    assert model.score(frame[:100]) == pytest.approx(model.summary().r2)


def test_the_interval_of_the_mean():
    numbers = FRAME.select("area", "rate")
    estimator = lw.LinearRegression().fit(numbers, FRAME["price"])
    bounds = lw.fit(FRAME, "price ~ area + rate").predict_interval(FRAME, 0.9, kind="mean")
    assert_allclose(bounds, estimator.predict_interval(numbers, 0.9, kind="mean"), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Averages", "ignore:Scored with averages")
@pytest.mark.parametrize("missing", ["drop", "error", "fill"])
@pytest.mark.parametrize("flaw", [None, "n/a", "lots", np.inf])
def test_score_covers_the_rows_that_predict_answers(missing, flaw):
    model = lw.fit(FRAME, "price ~ area + rate", missing=missing)
    rows = FRAME.select("price", "area", "rate").to_dict(as_series=False)
    rows["area"][3:30] = [flaw] * 27
    expected = lw.metrics.r2_score(rows["price"], model.predict(rows, "average"))
    with pytest.warns(UserWarning, match="Scored with averages: 27 rows"):
        assert model.score(rows) == pytest.approx(expected)
    assert lw.evaluate(model, rows).r2 == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"row 3\b"):
        model.score(rows, "error")


def test_score_tells_of_the_gaps_that_it_skips():
    model = lw.fit(FRAME, "price ~ area")
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        assert model.score({"price": [1, 2, 3], "area": [None, 5, 6]}, "blank") < 1


def test_an_update_scores_every_new_row():
    old, new = FRAME[:200].filter(pl.col("town") != "Bay"), FRAME[200:]
    model = lw.fit(old, "price ~ area + town")
    updated = model.update(new)
    assert updated.results.test.rows == len(new)
    assert f"no rule for {(new['town'] == 'Bay').sum()} of them" in updated.notes[0]
    with pytest.warns(UserWarning, match="Scored with averages"):
        assert updated.results.test.r2 == pytest.approx(model.score(new))


def test_a_gap_has_no_rule_though_another_term_of_its_column_has_a_value():
    model = lw.fit(FRAME, "price ~ area + is(area > 1000)")
    with pytest.warns(UserWarning, match="'area' is missing"):
        assert np.isnan(model.predict(NEW)).tolist() == [False, False, True]
