"""The page as a reader meets it, in a real browser."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.reporting.page import Report
from tests.reporting.reader import (
    HOSTILE,
    assert_sensible,
    choose,
    html_for,
    number,
    press,
    readings,
    shown,
)


def test_the_figures(page, diabetes):
    plot = page.locator("[data-figure=predicted]")
    dots = plot.evaluate("({data}) => data.flatMap(({name, x}) => x.map(() => name))")
    assert (dots.count("Other rows"), dots.count("Held-out rows")) == (353, 89)
    assert plot.locator(".scatterlayer .point").count() == 442
    plot.locator(".scatterlayer .point").last.hover(force=True)
    hover = plot.locator(".hovertext").text_content()
    assert re.search(r"row \d+Missed by [\d.]+Actual \d+Predicted unseen \d", hover)
    titles = page.eval_on_selector_all(
        ".plot:not(.effects *)", "all => all.map(p => p.layout.xaxis.title.text)"
    )
    assert len(titles) == 10
    assert all(titles)

    assert page.locator("#coefficients-plot .textpoint").first.text_content() == "−37.7"
    choose(page, "units")
    assert page.locator("#coefficients-plot .textpoint").first.text_content() == "−792"

    page.locator("#scores .term").last.focus()
    assert page.inner_text("#tip").startswith("R squared")
    page.keyboard.press("Escape")
    assert page.is_hidden("#tip")
    explained = "terms => terms.every(term => byId(term.getAttribute('aria-describedby')))"
    assert page.eval_on_selector_all(".term", explained)


def test_the_ridge_slider_matches_the_estimator(page, diabetes):
    X, y = diabetes
    Z = (X - X.mean()) / X.std(ddof=0)
    before = readings(page, "ridge", "norm", "rmse")
    page.fill("#ridge-slider", "50")
    page.press("#ridge-slider", "ArrowRight")
    alpha, norm, rmse = readings(page, "ridge", "alpha", "norm", "rmse")
    model = lw.Ridge(alpha=alpha).fit(Z, y)
    assert norm == pytest.approx(np.linalg.norm(model.coef_), abs=0.006)
    assert rmse == pytest.approx(lw.evaluate(model, Z, y).rmse, abs=0.006)
    assert norm < before[0]
    assert rmse > before[1]


def test_names_stay_text(visit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = X @ [5, 4, 3, 2, 1] + X[:, 0] ** 2 + rng.normal(size=200)
    data = lw.report(
        lw.LinearRegression().fit(X, y), X, y, feature_names=HOSTILE, target=HOSTILE[1]
    ).data
    page = visit(
        Report(
            replace(data, source=HOSTILE[0], notes=HOSTILE[:2], cautions=HOSTILE, method=HOSTILE[2])
        ).html
    )

    assert not page.locator("main img, main a, .plot [style*=bold]").count()
    assert page.title() == "Predicting <b>bold</b> · leastwise"
    assert page.inner_text(".eyebrow") == f"{HOSTILE[2]} · {HOSTILE[0]}"
    assert f"along {HOSTILE[0]}" in page.inner_text(".warnings")
    assert page.locator(".notes li + li").all_text_contents() == HOSTILE[:2]
    for listing in [
        "#coefficient-table tbody th",
        "#learn-feature option",
        ".warnings h3:text('Take care') + p",
    ]:
        assert sorted(page.locator(listing).all_text_contents()) == sorted(HOSTILE)
    for plot in ["#coefficients-plot", "#ridge-bars"]:
        assert page.locator(f"{plot} .ytick").all_text_contents()[1:] == HOSTILE[1:]
    assert page.text_content("[data-figure=predicted] .xtitle") == "Actual <b>bold</b>"
    page.select_option("#hand-feature", label=HOSTILE[3])
    assert page.text_content("#hand .xtitle") == HOSTILE[3]
    page.locator("#coefficients-plot .point").first.hover(force=True)
    assert page.text_content("#coefficients-plot .hovertext").startswith(HOSTILE[0])


def test_the_command_line_writes_the_scores_that_it_prints(visit, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.normal(size=100), "kind": ["plain"] * 70 + ["</script>"] * 30}
    )
    table["price"] = 3 * table["size"] + rng.normal(size=100)
    table["salary"] = 987654 + rng.integers(1000, size=100)
    source, output = tmp_path / "a&amp;b.csv", tmp_path / "page.html"
    table.to_csv(source, index=False)
    options = ["--target", "price", "--drop", "salary", "--json", "--report", output]
    printed = json.loads(
        subprocess.check_output([sys.executable, "-m", "leastwise", "fit", source, *options])
    )

    page = visit(output.read_text("utf-8"))
    expected = [printed[rows][key] for rows in ("test", "train") for key in ("rmse", "mae", "r2")]
    scores = [number(text) for text in page.locator("#scores tbody td").all_text_contents()]
    assert scores == pytest.approx(expected, rel=1e-3)
    assert source.name in page.inner_text(".eyebrow")
    assert "kind=</script>" in page.locator("#coefficients-plot .ytick").all_text_contents()
    assert page.locator("#hand-feature option").all_text_contents() == ["size"]
    assert "salary" not in page.text_content("main") + page.text_content("#data")


def awkward(kind):
    rng = np.random.default_rng(1)
    X, noise = rng.normal(size=(60, 2)), rng.normal(size=60)
    wide = rng.normal(size=(700, 300))
    return {
        "300 features": (wide, wide.sum(axis=1) + rng.normal(size=700)),
        "three rows": (X[:3], noise[:3]),
        "no numeric feature": (X > 0, (X[:, 0] > 0) + noise),
        "constant target": (X, np.full(60, 0.1)),
        "one feature, a timestamp": (1.7e9 + 100 * X[:, :1], 1e-9 * (X[:, 0] + noise)),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "phrase"),
    [
        ("300 features", "The 15 strongest of 300 features"),
        ("three rows", "with so few it could not have missed"),
        ("no numeric feature", "needs a numeric feature"),
        ("constant target", "y is 0.1 in every row"),
        ("one feature, a timestamp", "from 1 feature\n"),
    ],
)
def test_awkward_data_gives_a_sensible_page_on_a_phone(visit, kind, phrase):
    X, y = awkward(kind)
    page = visit(html_for(X, y, target="y"), width=360)
    assert phrase in page.inner_text("main")
    if kind != "no numeric feature":
        page.press("#hand-slope", "ArrowRight")
        press(page, "Show the best line")
        assert shown(page, "hand", "standing") == "At the best line."
        press(page, "Run 2,000")
        assert shown(page, "batch", "standing") == "At the best line."
        choose(page, "raw")
        press(page, "Run 2,000")
    assert_sensible(page)


def test_a_notebook_shows_the_page_inline(visit, diabetes):
    model = lw.GradientDescentRegressor().fit(*diabetes)
    frame = visit(lw.report(model, *diabetes)._repr_html_()).frames[1]
    assert frame.locator("[data-figure=loss] .js-line").count() == 1
    frame.get_by_role("link", name="Learning").click()
    frame.get_by_text("Run 100").click()
    assert shown(frame, "batch", "steps") == "100"


@pytest.mark.parametrize(
    ("formula", "other_rows"),
    [
        ("y ~ 0 + x + town", False),
        ("log(y) ~ bs(x, df=5) + poly(day, 3)", False),
        ("log(y) ~ 0 + town + poly(day, 3)", True),
        ("y ~ 1", False),
        ("y ~ 1", True),
    ],
)
def test_the_page_of_a_formula(visit, formula, other_rows):
    rng = np.random.default_rng(0)
    x, t = rng.uniform(1, 9, 300), np.arange(300)
    table = pd.DataFrame({"x": x, "town": rng.choice(["a", "b"], 300)})
    table["day"] = pd.date_range("2024-01-01", periods=300)
    table["y"] = 20 + 3 * x + ((t - 150) / 60) ** 3 + rng.normal(size=300)
    model = lw.fit(table[::2], formula)
    page = visit(lw.report(model, table[1::2] if other_rows else None).html)
    assert not re.search(r"\b(NaN|nan|undefined|Infinity)\b", page.inner_text("main"))
