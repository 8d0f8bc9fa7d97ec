"""Try a row: the page's arithmetic is the model's."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.reporting.by_column import ByColumn
from tests.reporting.reader import html_for, number, press, resize, shown, unpacked

ROWS = 240


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    hours = pd.to_timedelta(rng.integers(0, 9000, ROWS), "h")
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, ROWS),
            "age": rng.integers(1, 60, ROWS),
            "rooms": rng.integers(1, 5, ROWS),
            "yard": np.where(rng.random(ROWS) < 0.15, np.nan, rng.gamma(2, 30, ROWS)),
            "town": rng.choice(["Bay", "Hill", "Port", None], ROWS, p=[0.3, 0.3, 0.3, 0.1]),
            "sold": pd.Timestamp("2021-01-01", tz="America/New_York") + hours,
            "agent": rng.integers(100, 112, ROWS),
            "w": rng.uniform(1, 3, ROWS),
        }
    )
    signal = 200 + frame.area * (2 + (frame.town == "Bay")) + 4 * np.maximum(frame.age - 30, 0)
    noise = rng.gamma(2, 0.1, ROWS) * frame.area
    return frame.assign(price=signal + noise + frame.agent, both=frame.area + frame.age)


def cell(column, value):
    """What a control's value is in a frame."""
    if column["kind"] == "level":
        return column["cells"][value] or None
    if column["kind"] == "date":
        return pd.Timestamp(int(column["origin"] * 86_400e6 + value), unit="us", tz="UTC")
    return np.nan if value is None else value + column["origin"]


def answers(page, data):
    """Of the rows that the page holds, and of the same with each number moved out of its range."""
    packed = ByColumn(data.by_column, data.target, 10**6)
    model, held = unpacked(packed.model.text), unpacked(packed.rows.text)
    columns, rows = model["columns"], [*map(list, zip(*held["values"], strict=True))][:40]
    for place, column in enumerate(columns):
        if column["kind"] == "number":
            rows[place][place] = 2 * column["range"][1]
    found = page.evaluate(
        """([model, rows]) => rows.map((row) => new Calculator(model).answer(row.map(orGap)))""",
        [model, rows],
    )
    names = [column["name"] for column in columns]
    return pd.DataFrame([[*map(cell, columns, row)] for row in rows], columns=names), found


@pytest.mark.parametrize(
    ("formula", "options", "method"),
    [
        (None, {"target": "price", "drop": ["both", "w"]}, "calibrated"),
        (None, {"target": "price", "drop": ["both", "w"], "auto": True}, "calibrated"),
        ("log(price) ~ bs(area, df=4) * town + log(age) + C(rooms)", {}, "classical"),
        ("price ~ hinge(age, 30):area + C(month(sold)) + hour(sold) + sold", {}, "classical"),
        ("price ~ I(area / rooms) + I(town == 'Bay') + area^2", {"cov": "HC1"}, "classical"),
        ("price ~ area + age + both", {"weight": "w"}, "classical"),
        ("price ~ area + age | agent", {}, "classical"),
        ("price ~ area | agent + rooms", {}, "calibrated"),
        ("price ~ area + town", {"quantile": 0.8}, "calibrated"),
        ("price ~ age | area ~ both", {}, None),
    ],
)
def test_the_page_agrees_with_predict_predict_interval_and_explain(
    page, table, formula, options, method
):
    with warnings.catch_warnings(action="ignore"):
        model = lw.fit(table, formula, **options)
        frame, found = answers(page, model.report_data())
        predictions, parts = model.predict(frame), model.explain(frame)
        bounds = np.transpose(model.predict_interval(frame)) if method else np.empty((40, 0))
    assert (model.results.intervals and model.results.intervals.method) == method
    assert [row["prediction"] for row in found] == pytest.approx(predictions, rel=1e-10)
    np.testing.assert_allclose([row["bounds"] for row in found], bounds, rtol=1e-6, atol=1e-3)
    expected = np.column_stack([parts[name] for name in frame])
    np.testing.assert_allclose([row["contributions"] for row in found], expected, atol=1e-7)
    assert found[0]["average"] == pytest.approx(parts["average"][0])


def test_an_estimator_is_tried_as_it_predicts(page, diabetes):
    X, y = diabetes
    model = lw.LinearRegression(fit_intercept=False).fit(X, y)
    frame, found = answers(page, lw.report(model, X, y, test_size=0).data)
    assert [row["prediction"] for row in found] == pytest.approx(model.predict(frame[X.columns]))
    bounds = np.transpose(model.predict_interval(frame[X.columns]))
    np.testing.assert_allclose([row["bounds"] for row in found], bounds, atol=1e-3)


def test_the_controls_change_the_prediction_and_warn_outside_the_range(insurance_page, insurance):
    page = insurance_page
    row = {"age": 40, "sex": "male", "bmi": 31.5, "children": 2, "smoker": "yes"}
    for name, value in (row := row | {"region": "northwest"}).items():
        field = page.locator("#try").get_by_label(name, exact=True).last
        field.select_option(value) if isinstance(value, str) else field.fill(str(value))
    frame = pd.DataFrame([row])
    assert number(shown(page, "try", "prediction")) == round(insurance.predict(frame)[0])
    bounds = [*map(number, shown(page, "try", "interval").split(" to "))]
    assert bounds == pytest.approx(np.ravel(insurance.predict_interval(frame)), abs=0.6)
    assert shown(page, "try", "caution") == ""
    page.get_by_role("spinbutton", name="age", exact=True).fill("65")
    assert "age is outside its training range of 18 to 64" in shown(page, "try", "caution")
    press(page, "Undo my changes")
    assert shown(page, "try", "caution") == ""


def test_on_a_phone_nothing_hides_a_warning_or_the_control_in_focus(ames_page):
    page = ames_page
    resize(page, 360)
    for name in ("Overall Qual", "Overall Cond"):
        page.get_by_role("spinbutton", name=name, exact=True).fill("11")
    assert page.locator(".caution p").evaluate("p => p.scrollHeight <= p.clientHeight")

    page.get_by_role("spinbutton", name="Garage Cars", exact=True).fill("")
    page.get_by_label("Garage Cars is missing").check()
    assert not page.locator("#try .complaint:not(:empty)").count()

    first = page.locator("#row-controls input").first
    first.evaluate("input => scrollBy(0, input.getBoundingClientRect().top - 60)")
    first.focus()
    answer = page.locator(".answer").bounding_box()
    assert first.bounding_box()["y"] > answer["y"] + answer["height"]
    press(page, "Undo my changes")
    resize(page, 1280)


def test_a_click_on_a_dot_starts_from_its_row(insurance_page, insurance, reference_data):
    page, table = insurance_page, pd.read_csv(reference_data / "tables" / "insurance.csv")
    dot = page.locator('[data-figure="residuals"] .point').first
    dot.scroll_into_view_if_needed()
    dot.click(force=True)
    row = table.iloc[[int(shown(page, "try", "notice").split()[-1]) - 2]]
    press(page, "Try it")
    assert number(shown(page, "try", "prediction")) == round(insurance.predict(row)[0])
    assert f"{row.charges.item():,.2f}" in shown(page, "try", "origin")
    page.select_option("#start-row", "")


def test_a_wide_model_stays_in_the_budget_and_the_footer_counts_its_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 450))
    html = html_for(X, X @ rng.normal(size=450) + rng.normal(size=600), test_size=0)
    held = unpacked(re.search(r'"packed":{.*?"rows":"(.*?)"', html)[1])
    assert len(html.encode()) < 6_000_000
    assert len(held["values"]) == 100
    assert f"{len(held['labels'])} rows with their values in 100 columns" in html
    assert "no room for the interval" in html
