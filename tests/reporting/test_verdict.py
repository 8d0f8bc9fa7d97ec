"""The top of the page, for each kind of model."""

import re

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.wording import rounded
from tests.reporting.reader import assert_sensible, number


@pytest.fixture(scope="module")
def shops():
    """The price answers to a shock that also moves the sales, and the cost does not."""
    rng = np.random.default_rng(0)
    cost, shock, noise, wobble = rng.normal(size=(4, 400))
    shop, price = rng.integers(20, size=400), 5 + cost + shock + wobble
    sales = 40 + rng.normal(0, 8, 20)[shop] - 2 * price + 3 * shock + noise
    return pd.DataFrame({"shop": shop, "cost": cost, "price": price, "sales": sales})


def facts(page):
    titles, texts = (page.locator(f"#method {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return {title: text.split("\n")[0] for title, text in zip(titles, texts, strict=True)}


def assert_printed(page, model, *titles):
    """The page uses the terminal's sentences."""
    printed = " ".join(model.to_text().split())
    for title in titles:
        assert facts(page)[title] in printed
    assert_sensible(page)


def test_the_verdict_of_an_estimator(page, diabetes):
    X_train, X_test, y_train, y_test = lw.train_test_split(*diabetes, random_state=42)
    model = lw.LinearRegression().fit(X_train, y_train)
    scores = lw.evaluate(model, X_test, y_test, baseline=y_train.mean())
    lede = page.inner_text(".lede")
    assert lede.startswith("On 89 held-out rows")
    assert f"RMSE, the size of a typical miss, is {scores.rmse:.4g}" in lede
    assert f"the mean gives {scores.baseline_rmse:.4g}" in lede
    assert "442 rows used, 0 skipped" in page.inner_text(".notes")
    assert "Some features overlap" in page.inner_text(".warnings")


def test_each_number_has_one_name(insurance_page, insurance):
    text = insurance_page.text_content("main")
    assert not re.search("(?i)training rows|typical error|typically off", text)
    assert f"{rounded(insurance.to_dict()['train']['rmse'])} on all rows" in text
    assert_printed(insurance_page, insurance, "Coefficients’ intervals", "Predictions’ intervals")


def test_the_advice_has_the_option_to_type(insurance_page, insurance):
    assert insurance_page.inner_text("#advice code") == "interact='bmi:smoker'"
    expected = lw.diagnose(insurance).advice[0].expected_rmse
    assert insurance_page.inner_text("#advice b") == rounded(expected)


def test_huber_names_the_discounted_rows(visit, shops):
    table = shops.assign(sales=shops.sales.mask(shops.index == 7, 1e5))
    model = lw.fit(table, "sales ~ price + C(shop)", loss="huber")
    page = visit(lw.report(model).html, 360)
    median = np.median(np.abs(table.sales - model.predict(table)))
    assert f"median error is {rounded(median)}" in page.inner_text(".lede")
    assert page.inner_text("#scores tbody td") == rounded(median)
    assert "row 7" in facts(page)["Huber’s loss"]
    assert_printed(page, model, "Huber’s loss", "Coefficients’ intervals")


def test_a_quantile_is_judged_against_the_plain_one(visit, shops):
    model = lw.fit(shops.assign(sales=shops.sales * 1e9), target="sales", quantile=0.9)
    page = visit(lw.report(model).html, 360)
    assert "the 0.9 quantile of sales" in page.inner_text("h1")
    assert "guessing the plain 0.9 quantile" in page.inner_text(".lede")
    assert "RMSE" not in page.inner_text("#scores")
    assert_printed(page, model, "Predictions’ intervals")


def test_absorbed_effects_get_their_own_credit(visit, shops):
    model = lw.fit(shops, "sales ~ cost | shop", cov="cluster:shop")
    page = visit(lw.report(model).html, 360)
    alone = (shops.sales - shops.groupby("shop").sales.transform("mean")).std(ddof=0)
    assert f"The effects alone give {rounded(alone)}" in page.inner_text(".lede")
    errors = [*map(number, page.locator(".bar b").all_inner_texts())]
    assert errors[1:] == pytest.approx([alone, shops.sales.std(ddof=0)], rel=1e-3)
    assert_printed(page, model, "Effects", "Coefficients’ intervals")


def test_instruments_are_judged_by_their_strength(visit, shops):
    model = lw.fit(shops, "sales ~ 1 | shop | price ~ cost")
    page = visit(lw.report(model).html, 360)
    price, lede = model.summary()["price"], page.inner_text(".lede").replace("−", "-")
    assert f"at {rounded(price.coef)}, with a 95% interval of {rounded(price.lower)}" in lede
    assert "strong enough" in lede
    assert "guessing" not in page.inner_text("#verdict").lower()
    assert page.inner_text(".eyebrow").startswith("Two-stage least squares")
    assert_printed(page, model, "Instruments")

    weak = lw.fit(shops.assign(cost=shops.cost[::-1].to_numpy()), model.formula)
    assert "But they are <b>weak</b>" in lw.report(weak).html


def test_a_search_shows_its_steps_and_its_formula(visit, shops):
    table = shops.assign(sales=shops.price + 9 * shops.cost.abs()).drop(columns="shop")
    model = lw.fit(table, target="sales", auto=True)
    page = visit(lw.report(model).html, 360)
    assert facts(page)["Formula found"] == model.formula
    steps = page.locator("#steps tbody th").all_inner_texts()
    assert "cost" in steps[2]
    assert all(step in model.to_text() for step in steps)
    assert_sensible(page)
