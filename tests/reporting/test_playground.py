"""Fitting a line by hand, and watching descent fit it, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from tests.reporting.reader import (
    assert_sensible,
    choose,
    html_for,
    number,
    press,
    readings,
    resize,
    shown,
)


def start_afresh(page, feature):
    page.select_option("#learn-feature", label=feature)
    page.locator("#learn-settings").evaluate(
        "form => ['standardised', 'constant', 'good'].forEach("
        "value => form.querySelector(`[value=${value}]`).click())"
    )
    page.fill("[name=seed]", "1")


@pytest.fixture
def lab(page):
    start_afresh(page, "bmi")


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
    assert shown(page, "hand", "goal").startswith("No other has a smaller MSE")


def test_houses8_reaches_the_textbook_cost(visit, reference_data):
    houses = pd.read_csv(reference_data / "tutorial" / "houses8.csv")
    page = visit(html_for(houses[["size_sqft"]], houses.price))
    choose(page, "raw")
    page.fill("[name=rate]", "")
    page.locator("[name=rate]").press_sequentially("8e-7")
    press(page, "Step", 50)
    assert readings(page, "batch", "steps", "rows", "cost") == [50, 400, 922.01]
    assert "919.37" in shown(page, "learn", "yardsticks")
    assert "Oscillating" in shown(page, "batch", "motion")
    press(page, "Run 100")
    assert "valley" in shown(page, "batch", "motion")


@pytest.mark.usefixtures("lab")
def test_running_playing_and_seeding(page):
    page.get_by_text("Run 100").click()
    assert readings(page, "batch", "steps", "rows") == [100, 44200]
    assert readings(page, "stochastic", "steps", "rows") == [100, 100]
    first = readings(page, "stochastic", "slope", "intercept")
    page.click("#learn-reset")
    assert readings(page, "batch", "steps") == [0]
    press(page, "Run 100")
    assert readings(page, "stochastic", "slope", "intercept") == first
    page.fill("[name=seed]", "2")
    press(page, "Run 100")
    assert readings(page, "stochastic", "slope", "intercept") != first

    press(page, "Run 2,000")
    assert shown(page, "batch", "standing") == "At the best line."
    batch, stochastic = re.findall(r"([\d,]+) rows", shown(page, "learn", "lead"))
    assert number(batch) > 100 * number(stochastic)

    box = page.locator("#learn-map .marks")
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
        assert shown(page, "batch", "motion").startswith(word)
    choose(page, "diverging")
    press(page, "Run 2,000")
    assert shown(page, "batch", "standing") == "Diverged."
    assert page.text_content("#learn-costs .ytitle") == "Cost (log scale)"
    assert_sensible(page)

    page.fill("[name=rate]", "1e99")
    press(page, "Run 2,000")
    assert shown(page, "stochastic", "standing") == "Diverged."
    assert_sensible(page)

    page.press("[name=slider]", "Home")
    choose(page, "decaying")
    press(page, "Run 100")
    assert shown(page, "batch", "motion").startswith("Creeping")


def test_the_best_line_says_why_it_lengthens_the_misses(insurance_page):
    page = insurance_page
    assert "make the MSE as small as you can" in page.inner_text("#hand .intro")
    page.select_option("#hand-feature", label="age")
    page.fill("#hand-slope-value", "270")
    page.fill("#hand-intercept-value", "-3000")
    mse, mae = readings(page, "hand", "mse", "mae")
    assert shown(page, "hand", "aboutMae").startswith("Your MAE beats the best line’s")
    press(page, "Show the best line")
    best_mse, best_mae = readings(page, "hand", "mse", "mae")
    assert best_mse < mse
    assert best_mae > mae
    assert shown(page, "hand", "aboutMae").startswith(f"The MAE rose from {mae:,.2f}.")
    press(page, "Start over")
    assert shown(page, "hand", "standing") == "No better than guessing the mean."
    assert shown(page, "hand", "goal") == f"The least possible MSE is {best_mse:,.0f}."


def test_a_line_far_down_from_its_start_is_still_judged_against_the_mean(ames_page):
    page = ames_page
    start_afresh(page, "Overall Qual")
    press(page, "Step", 45)
    mean = number(re.search(r"costs (\S+),", shown(page, "learn", "yardsticks"))[1])
    [cost] = readings(page, "batch", "cost")
    assert cost > 5 * mean
    assert shown(page, "batch", "standing") == (
        f"Worse than guessing the mean: {cost / mean:.2g} times its cost."
    )
    assert not shown(page, "learn", "lead")


@pytest.mark.usefixtures("lab")
def test_a_decay_that_rescues_a_diverging_rate_gets_the_credit(page):
    choose(page, "decaying")
    choose(page, "diverging")
    press(page, "Step")
    assert shown(page, "batch", "motion").startswith("Overshooting")
    press(page, "Run 100")
    assert shown(page, "batch", "motion").startswith("The decay rescued it")


@pytest.mark.usefixtures("lab")
@pytest.mark.parametrize(
    ("box", "entry", "complaint"),
    [
        ("rate", "0", "must be above 0"),
        ("rate", "-0.1", "must be above 0"),
        ("seed", "1.5", "whole number"),
        ("slope", "", "Type a number"),
        ("intercept", "1e200", "too large"),
    ],
)
def test_nothing_runs_on_an_unusable_setting(page, box, entry, complaint):
    usable = page.input_value(f"#learn-{box}")
    press(page, "Play")
    page.fill(f"#learn-{box}", entry)
    assert complaint in page.inner_text(f"#learn-{box}-complaint")
    assert complaint in shown(page, "batch", "motion")
    assert page.locator(".transport :enabled").all_text_contents() == ["Reset"]
    assert page.text_content("#learn-play") == "Play"
    press(page, "Reset")
    assert page.input_value(f"#learn-{box}") == usable
    assert not page.locator(".transport :disabled, #learn .complaint:not(:empty)").count()


@pytest.mark.usefixtures("lab")
def test_up_and_down_step_to_scale(page):
    for box, entry, key, expected in [
        ("learn-rate", "0.0005", "ArrowUp", 0.0006),
        ("learn-rate", "0.001", "ArrowDown", 0.0009),
        ("learn-rate", "8e-12", "ArrowUp", 9e-12),
        ("learn-seed", "1", "ArrowUp", 2),
        ("learn-intercept", "0", "ArrowDown", -10),
        ("hand-slope-value", "950", "ArrowUp", 960),
    ]:
        page.fill(f"#{box}", entry)
        page.press(f"#{box}", key)
        assert float(page.input_value(f"#{box}")) == expected
    assert readings(page, "batch", "intercept") == [-10]


def test_dates_are_on_the_axis(visit):
    rng, t = np.random.default_rng(0), np.arange(60)
    table = pd.DataFrame({"day": pd.date_range("2019-01-01", periods=60, freq="30D")})
    table["hour"] = pd.Timestamp("2024-03-01", tz="Asia/Tokyo") + pd.to_timedelta(t % 9, "h")
    table["until"] = pd.to_datetime(["2020-01-01", "9999-12-31"] * 30).as_unit("s")
    table["y"] = 3 * t + rng.normal(size=60)
    page = visit(lw.report(lw.fit(table, "y ~ day + hour + until")).html, width=360)
    for feature, tick in [("hour", r"\d\d:00"), ("until", r"(Jan )?\d000"), ("day", r"202\d")]:
        page.select_option("#hand-feature", label=feature)
        for figure in ["#hand-plot", "#learn-rows"]:
            assert re.match(tick, page.text_content(f"{figure} .xtick"))
    assert "per day" in shown(page, "hand", "units")
    assert f"average date, {table.day.mean():%Y-%m-%d}" in shown(page, "learn", "units")
    press(page, "Show the best line")
    assert float(page.input_value("#hand-slope-value")) == pytest.approx(0.1, rel=0.01)
    assert_sensible(page)


def test_a_phone_shows_what_belongs_together_and_nothing_shifts(insurance_page):
    page = insurance_page
    start_afresh(page, "bmi")
    resize(page, 360)

    def boxes(selector):
        """Each element's top, bottom and left, measured from its section."""
        return page.eval_on_selector_all(
            selector,
            """all => all.map(element => {
                const own = element.getBoundingClientRect();
                const { top } = element.closest("section").getBoundingClientRect();
                return [own.top - top, own.bottom - top, own.left].map(Math.round);
            })""",
        )

    for together in [
        "#hand :is(.status, .stage, [type=range])",
        "#learn :is(.transport, .learner, #learn-rows)",
    ]:
        tops, bottoms, _ = zip(*boxes(together), strict=True)
        assert max(bottoms) - min(tops) < 580

    still = "#hand [type=range], .transport button, #learn .stage"
    before = boxes(still)
    for button in ["Show the best line", "Start over", "Play", "Pause"]:
        press(page, button)
        assert boxes(still) == before
    for setting in ["oscillating", "diverging", "decaying", "raw"]:
        choose(page, setting)
        for button in ["Step", "Run 100"]:
            press(page, button)
            assert boxes(still) == before
    assert_sensible(page)
    resize(page, 1280)


@pytest.mark.parametrize(
    ("options", "caveat"),
    [
        ({"loss": "huber"}, "minimises another loss"),
        ({"quantile": 0.9}, "minimises another loss"),
        ({"absorb": "town"}, "once the absorbed effects are taken out"),
        ({"ridge": 1.0}, "has a penalty"),
    ],
)
def test_another_kind_of_model_is_told_that_this_is_least_squares(options, caveat):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "town": list("abc") * 20})
    table["y"] = table.x + rng.normal(size=60)
    html = lw.report(lw.fit(table, "y ~ x", **options)).html
    said = re.search(r'class="hint caveats">(.*?)</p>', html, re.DOTALL)[1]
    assert "plain least squares on one feature" in said
    assert said.count(".") == 2
    assert caveat in said
