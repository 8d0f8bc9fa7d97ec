"""The coefficients' figure and table, and the ridge card, on a wide model."""

import re

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from tests.reporting.reader import (
    assert_labels_whole,
    assert_sensible,
    choose,
    number,
    readings,
    resize,
)


def open_table(page):
    page.locator("#coefficients details").evaluate("details => details.open = true")
    page.fill("#coefficient-table input", "")


def column(page, place):
    cells = page.locator(f"#coefficient-table tbody tr:not([hidden]) > :nth-child({place})")
    return cells.all_text_contents()


def test_no_label_leaves_its_figure_on_a_phone(ames_page):
    open_table(ames_page)
    for width in (360, 430, 1280):
        resize(ames_page, width)
        for scale in ("units", "standardised"):
            choose(ames_page, scale)
            assert_sensible(ames_page)


def test_long_names_stay_apart(visit):
    rng = np.random.default_rng(0)
    start, end = "Average monthly household spending on ", " in the last year, before any tax"
    X = pd.DataFrame({f"{start}{what}{end}": rng.normal(size=99) for what in ("tea", "gas", "oil")})
    y = 4e9 + X @ [0.000106, 50_469, 3] + rng.normal(size=99) / 1e6
    page = visit(lw.report(lw.LinearRegression().fit(X, y), X, y).html, width=360)
    choose(page, "units")
    names = page.locator("#coefficients-plot .ytick").all_text_contents()
    assert all(what in name for what, name in zip(["gas", "oil", "tea"], names, strict=True))
    values = page.locator("#coefficients-plot .textpoint").all_text_contents()
    assert values == ["50,469", "3", "0.000106"]
    assert len(set(page.locator("#hand-feature option").all_text_contents())) == 3
    assert_sensible(page)


def test_the_table_is_searched_and_sorted(ames_page, ames):
    open_table(ames_page)
    ames_page.fill("#coefficient-table input", "neighborhood")
    names = column(ames_page, 1)
    assert len(names) == sum(name.startswith("Neighborhood") for name in ames.coefficients)
    assert "Neighborhood=Landmrk only 1 row" in names
    for is_descending in (True, False):
        ames_page.get_by_role("button", name="Coefficient", exact=True).click()
        values = [*map(number, column(ames_page, 2))]
        assert values == sorted(values, reverse=is_descending)

    ames_page.fill("#coefficient-table input", "overall qual")
    (percent,) = column(ames_page, 3)
    expected = 100 * np.expm1(ames.coefficients["Overall Qual"])
    assert number(percent.removesuffix("%")) == pytest.approx(expected, abs=0.01)


def test_a_cut_list_opens(ames_page):
    warning = ames_page.locator(".warnings li", has_text="Levels with under")
    more = int(warning.get_by_role("button").inner_text().removesuffix(" more"))
    before = len(re.findall(r"\(\d\)", warning.inner_text()))
    warning.get_by_role("button").click()
    assert len(re.findall(r"\(\d\)", warning.inner_text())) == before + more


def test_the_ridge_card_starts_at_the_model(ames_page, ames, reference_data):
    path = reference_data / "tables" / "AmesHousing.csv"
    misses = np.log(pd.read_csv(path).SalePrice / ames.predict(path))
    alpha, rmse = readings(ames_page, "ridge", "alpha", "rmse")
    assert alpha == pytest.approx(ames.to_dict()["method"]["alpha"], rel=0.005)
    assert rmse == pytest.approx(misses.std(ddof=0), rel=1e-3)
    assert "The error is in log(SalePrice)" in ames_page.inner_text("#ridge-units")
    choose(ames_page, "standardised")
    on_bars = ames_page.locator("#ridge-bars .annotation").all_text_contents()
    assert on_bars == ames_page.locator("#coefficients-plot .textpoint").all_text_contents()[:10]


def test_a_level_keeps_the_words_that_tell_it_from_the_others():
    rng = np.random.default_rng(0)
    levels = [f"Manchester Central {line} Line, northern entrance" for line in ("Red", "Blue")]
    table = pd.DataFrame({"stop": levels * 20, "x": rng.normal(size=40), "y": rng.normal(size=40)})
    model = lw.fit(table, "y ~ x * stop")
    ticks = lw.plots.effect(model, column="stop").layout.yaxis.ticktext
    lines = {trace.name for trace in lw.plots.effect(model, column="x", by="stop").data}
    assert len(set(ticks)) == len(lines) == 2


def test_on_paper_no_figure_covers_another(visit, insurance):
    page = visit(insurance.report().html)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print", color_scheme="dark")
    resize(page, 688)  # A4, less its margins
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(30, 35, 43)"
    assert page.locator("#misses .scroll").evaluate("e => getComputedStyle(e).maxHeight") == "none"
    assert_labels_whole(page)
    boxes = [svg.bounding_box() for svg in page.locator(".plot .main-svg:first-child").all()]
    starts = np.array([[box["x"], box["y"]] for box in boxes])
    ends = starts + [[box["width"], box["height"]] for box in boxes]
    shared = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
    assert len(boxes) == page.locator(".plot").count()
    np.testing.assert_array_equal((shared > 1).all(axis=2), np.eye(len(boxes)))
