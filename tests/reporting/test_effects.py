"""What each feature does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import leastwise as lw
from leastwise.reporting.by_column import ByColumn
from tests.reporting.reader import assert_sensible, resize, unpacked


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, 301),
            "age": rng.integers(1, 60, 301),
            "town": rng.choice(["Bay", "Hill", "Port"], 301, p=[0.2, 0.5, 0.3]),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, 301), "D"),
        }
    )
    slope = frame.town.map({"Bay": 5, "Hill": 2, "Port": 3})
    return frame.assign(price=slope * frame.area - 9 * np.log(frame.age) + rng.normal(300, 9, 301))


def typical(table, **changes):
    row = {"area": table.area.median(), "age": table.age.median(), "town": "Hill"}
    return pd.DataFrame(row | {"sold": table.sold.median()} | changes)


def parts(figure):
    """The bands, dots and lines."""
    count = len(figure.data) // 3
    return [figure.data[start : start + count] for start in (0, count, 2 * count)]


def test_a_column_inside_a_function_has_the_prediction_its_band_and_the_partial_residuals(table):
    model = lw.fit(table, "price ~ area * town + log(age)")
    (band,), (dots,), (line,) = parts(lw.plots.effect(model, column="age"))
    rows = typical(table, age=line.x)
    assert line.x == tuple(range(table.age.min(), table.age.max() + 1))
    assert line.y == pytest.approx(model.predict(rows), abs=0.01)
    lower, upper = model.predict_interval(rows, kind="mean")
    assert band.y == pytest.approx([*lower, *upper[::-1]], abs=0.01)
    expected = model.predict(typical(table, age=table.age)) + table.price - model.predict(table)
    assert dots.x == tuple(table.age)
    assert dots.y == pytest.approx(expected.to_numpy(), abs=0.01)


def test_an_interaction_has_a_line_for_each_level_with_its_own_rows(table):
    model = lw.fit(table, "log(price) ~ area * town + age")
    _, dots, lines = parts(lw.plots.effect(model, column="area"))
    assert [line.name for line in lines] == ["Bay", "Hill", "Port"]
    for own, line in zip(dots, lines, strict=True):
        expected = model.predict(typical(table, area=line.x, town=line.name))
        assert line.y == pytest.approx(expected, abs=np.ptp(table.price) / 1e4)
        assert len(own.x) == (table.town == line.name).sum()
    assert len(lw.plots.effect(model, column="age").data) == 3
    assert len(lw.plots.effect(model, column="age", by="town").data) == 9


def test_levels_and_absorbed_effects_are_dots_and_a_date_has_its_axis(table):
    for formula in ("price ~ area + town + sold", "price ~ area + sold | town"):
        model = lw.fit(table, formula)
        figure = lw.plots.effect(model, column="town")
        assert figure.layout.yaxis.ticktext == ("Bay", "Hill", "Port")
        expected = model.predict(typical(table, town=["Bay", "Hill", "Port"]))
        assert figure.data[-1].x == pytest.approx(expected, abs=0.1)
    figure = lw.plots.effect(model, column="sold")
    days = pd.to_datetime(figure.data[-1].x, unit="ms")
    assert figure.layout.xaxis.type == "date"
    assert (days[0], days[-1]) == (table.sold.min(), table.sold.max())


def test_a_loaded_model_takes_a_table_and_a_penalty_has_the_band_of_new_rows(table, tmp_path):
    lw.fit(table, "price ~ bs(area, df=4) + town", ridge=1.0).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    (band,), _, (line,) = parts(lw.plots.effect(model, table, column="area"))
    lower, upper = model.predict_interval(typical(table, area=line.x))
    assert band.y == pytest.approx([*lower, *upper[::-1]], abs=0.2)


def test_an_estimator_shows_its_strongest_column_unless_another_is_named(diabetes):
    X, y = diabetes
    model = Lasso(0.1).fit(X, y)
    figure = lw.plots.effect(model, X, y)
    assert figure.layout.xaxis.title.text == X.columns[np.abs(model.coef_).argmax()]
    line = lw.plots.effect(model, X, y, column="BP").data[-1]
    assert np.polyfit(line.x, line.y, 1)[0] == pytest.approx(model.coef_[3], rel=1e-3)
    with pytest.raises(ValueError, match="bmi"):
        lw.plots.effect(model, X, y, column="bmii")
    with pytest.raises(ValueError, match="another column"):
        lw.plots.effect(model, X, y, column="bmi", by="bmi")


def test_the_page_shows_the_strongest_and_draws_another_when_it_is_picked(ames_page):
    page, cards = ames_page, ames_page.locator("#effects .card")
    names = cards.locator("h3").all_text_contents()
    assert len(names) == 6
    assert {"Overall Qual", "Neighborhood"} <= set(names)
    resize(page, 360)
    page.select_option("#effect-picker", label="Roof Style")
    cards.first.scroll_into_view_if_needed()
    cards.first.locator(".ytick").first.wait_for()
    assert "Gable" in cards.first.locator(".ytick").all_text_contents()
    assert_sensible(page)
    resize(page, 1280)


def test_captions_keep_a_small_effect_and_large_numbers_readable():
    table = pd.DataFrame({"budget": np.arange(-20, 80) * 1_000_000})
    table["pressure"] = 1_013_250 + table.budget / 1e9 + np.sin(np.arange(100)) / 1e6
    data = lw.fit(table, "pressure ~ budget").report_data()
    packed = ByColumn(data.by_column, data.target, 10**6).effects.text
    (effect,) = unpacked(packed)
    assert effect["caption"] == "It rises by 0.099 from −20,000,000 to 79,000,000."
