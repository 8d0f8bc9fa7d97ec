"""Fitting a line by hand, and watching descent fit it, in a real browser."""

import re

import pandas as pd
import pytest

import leastwise as lw
from tests.reporting.reader import assert_sensible, choose, html_for, number, press, readings, shown


@pytest.fixture
def lab(page):
    page.select_option("#learn-feature", label="bmi")
    page.locator("#learn-settings").evaluate(
        "form => ['standardised', 'constant', 'good'].forEach("
        "value => form.querySelector(`[value=${value}]`).click())"
    )
    page.fill("[name=seed]", "1")


def test_fitting_by_hand_gives_the_textbook_scores(page, diabetes):
    X, y = diabetes
    page.select_option("#hand-feature", label="bmi")
    page.fill("#hand-slope-value", "1000")
    page.fill("#hand-intercept-value", "100")
    assert readings(page, "hand", "mae", "mse", "rmse") == [64.93, 6614.14, 81.33]
    assert readings(page, "hand", "total") == pytest.approx(
        [abs(1000 * X.bmi + 100 - y).sum()], abs=0.01
    )

    drawn = page.get_attribute("#hand .errors", "d")
    page.press("#hand-slope", "ArrowRight")
    page.locator("#hand-intercept").click()
    slope, intercept = (float(page.input_value(f"#hand-{p}-value")) for p in ("slope", "intercept"))
    assert slope > 1000
    assert intercept != 100
    r2 = lw.metrics.r2_score(y, slope * X.bmi + intercept)
    assert readings(page, "hand", "r2") == pytest.approx([r2], abs=1e-4)
    assert page.get_attribute("#hand .errors", "d") != drawn

    page.fill("#hand-slope-value", "")
    assert readings(page, "hand", "r2") == pytest.approx([r2], abs=1e-4)
    page.select_option("#hand-feature", label="bp")
    page.click("#hand-best")
    best = lw.LinearRegression().fit(X[["bp"]], y)
    assert float(page.input_value("#hand-slope-value")) == pytest.approx(best.coef_[0], abs=0.1)
    assert shown(page, "hand", "verdict").startswith("This is the best line")


def test_houses8_reaches_the_textbook_cost(visit, reference_data):
    houses = pd.read_csv(reference_data / "tutorial" / "houses8.csv")
    page = visit(html_for(houses[["size_sqft"]], houses.price))
    choose(page, "raw")
    page.fill("[name=rate]", "")
    page.locator("[name=rate]").press_sequentially("8e-7")
    press(page, "Step", 50)
    assert readings(page, "batch", "steps", "rows", "cost") == [50, 400, 922.01]
    assert "919.37" in shown(page, "learn", "race")
    assert "valley" in shown(page, "batch", "status")


@pytest.mark.usefixtures("lab")
def test_running_playing_and_seeding(page):
    page.get_by_text("Run 100").click()
    assert readings(page, "batch", "steps", "rows") == [100, 44200]
    assert readings(page, "stochastic", "steps", "rows") == [100, 100]
    first = shown(page, "stochastic", "line")
    page.click("#learn-reset")
    assert readings(page, "batch", "steps") == [0]
    press(page, "Run 100")
    assert shown(page, "stochastic", "line") == first
    page.fill("[name=seed]", "2")
    press(page, "Run 100")
    assert shown(page, "stochastic", "line") != first

    press(page, "Run 2,000")
    assert shown(page, "batch", "status") == "Arrived at the best line."
    batch, stochastic = re.findall(
        r"(?:evaluated|stochastic descent) ([\d,]+)", shown(page, "learn", "race")
    )
    assert number(batch) > 100 * number(stochastic)

    box = page.locator("#batch .map .marks")
    size = box.bounding_box()
    box.click(position={"x": size["width"] / 2, "y": size["height"] / 2})
    assert readings(page, "stochastic", "steps", "cost") == pytest.approx([0, 1945.2], abs=5)

    page.press("#learn-play", "Enter")
    page.wait_for_selector('#batch [data-show=steps]:text-matches("^([3-9]|\\\\d\\\\d)")')
    page.get_by_text("Pause", exact=True).click()
    paused = shown(page, "batch", "steps")
    page.wait_for_timeout(250)
    assert shown(page, "batch", "steps") == paused


@pytest.mark.usefixtures("lab")
def test_each_preset_does_what_it_says(page):
    for scale in ["standardised", "raw"]:
        choose(page, scale)
        choose(page, "constant")
        try_presets(page)


def try_presets(page):
    for preset, steps, word in [("slow", 100, "Creeping"), ("oscillating", 5, "Oscillating")]:
        choose(page, preset)
        press(page, "Step", steps)
        assert shown(page, "batch", "status").startswith(word)
    choose(page, "diverging")
    press(page, "Run 2,000")
    assert shown(page, "batch", "status").startswith("Diverged")
    assert page.locator("#batch .ytitle").last.text_content() == "Cost (log scale)"
    assert_sensible(page)

    page.fill("[name=rate]", "1e99")
    press(page, "Run 2,000")
    assert shown(page, "stochastic", "status").startswith("Diverged")
    assert_sensible(page)

    page.press("[name=slider]", "Home")
    choose(page, "decaying")
    press(page, "Run 100")
    assert shown(page, "batch", "status").startswith("Creeping")
