"""Advice is followed, and must do what it promised."""

import datetime
import pickle
import shlex

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIGNALS = {
    "square": lambda t, e: 3 * t["b"] ** 2 + t["a"] + e,
    "log": lambda t, e: 8 * np.log(t["a"]) + t["b"] + e,
    "hinge": lambda t, e: 6 * np.maximum(t["b"] - 0.5, 0) + t["a"] + e,
    "product": lambda t, e: 2 * t["b"] * (t["year"] - 2000) + e,
    "slopes": lambda t, e: t["b"] * np.where(t["shop"] == "elm", 6, 1) + e,
    "cells": lambda t, e: 9 * (t["shop"] == "elm") * (t["open late"] == "yes") + e,
    "growth": lambda t, e: np.exp(0.5 * t["b"] + 0.1 * (t["year"] - 2000) + 0.05 * e),
    "years": lambda t, e: 0.05 * (t["year"] - 2001) ** 3 + e,
    "bend in a level": lambda t, e: 5 * (t["shop"] == "elm") * (t["b"] + 1) ** 2 + e,
    "line": lambda t, e: 50 + t["a"] + 2 * t["b"] + e,
}
FORMULA = "y ~ a + b + year + shop + `open late`"


def planted(signal, rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = {
        "a": rng.lognormal(size=rows),
        "b": rng.normal(size=rows),
        "year": rng.uniform(1990, 2010, rows),
        "shop": rng.choice(["ash", "elm", "oak"], rows),
        "open late": rng.choice(["no", "yes"], rows),
    }
    return pl.DataFrame(table | {"y": SIGNALS[signal](table, rng.normal(size=rows))})


def follow(table, tolerance=1e-4, **options):
    """The advice, once each piece has given its promised held-out error."""
    model = lw.fit(table, **options)
    for advice in model.advice:
        found = lw.fit(table, **options | advice.options).results.test.rmse
        assert found == pytest.approx(advice.expected_rmse, rel=tolerance), advice
        assert found < advice.rmse == model.results.test.rmse
    assert list(model.advice) == sorted(model.advice, key=lambda advice: advice.expected_rmse)
    return [advice.options for advice in model.advice]


@pytest.mark.parametrize(
    ("signal", "options", "added"),
    [
        ("square", {"poly": {"b": 2}}, "I(b^2)"),
        ("log", {"log": "a"}, "log(a)"),
        ("hinge", {"poly": {"b": 3}}, "hinge(b, 0.5)"),
        ("product", {"interact": "b:year"}, "b:year"),
        ("slopes", {"interact": "b:shop"}, "b:shop"),
        ("cells", {"interact": "shop:open late"}, "shop:`open late`"),
        ("years", {"poly": {"year": 3}}, "I(year^2) + I(year^3)"),
        ("growth", {"log": "y"}, None),
    ],
)
def test_the_planted_remedy_comes_first_and_keeps_its_promise(signal, options, added):
    table = planted(signal)
    assert follow(table, target="y")[0] == options
    formula = f"{FORMULA} + {added}" if added else f"log(y){FORMULA[1:]}"
    assert follow(table, formula=FORMULA, test_size=0.2)[0] == {"formula": formula}


@pytest.mark.parametrize("signal", ["log", "slopes", "growth"])
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"weight": "w"}, 1e-4),
        ({"split": "last"}, 1e-4),
        ({"poly": {"a": 2}, "interact": "a:shop", "log": "year"}, 1e-3),
        ({"ridge": 10}, 0.02),
        ({"ridge": "auto"}, 0.1),
        ({"lasso": "auto"}, 0.15),
    ],
)
def test_promises_hold_beside_other_options(signal, options, tolerance):
    table = planted(signal).with_columns(w=1.0 + pl.int_range(pl.len()) % 3)
    assert follow(table, tolerance, target="y", **options)


@pytest.mark.parametrize("signal", ["log", "square"])
def test_promises_hold_with_gaps(signal):
    has_value = pl.int_range(pl.len()) % 40 > 0
    table = planted(signal).with_columns(pl.when(has_value).then(c).alias(c) for c in "ab")
    assert follow(table, target="y")


def test_promises_hold_without_an_intercept():
    assert follow(planted("square"), formula="y ~ a + b - 1", test_size=0.2)


@pytest.mark.parametrize("signal", ["square", "slopes", "growth"])
def test_a_sample_stands_for_a_long_table(signal):
    assert follow(planted(signal, 40_000), 0.2, target="y")


@pytest.mark.parametrize("signal", ["hinge", "slopes"])
def test_without_a_hold_out_the_promise_is_for_new_rows(signal):
    table, new = planted(signal, 2000), planted(signal, 5000, seed=1)
    best = lw.fit(table, FORMULA).advice[0]
    for formula, promised in [(FORMULA, best.rmse), (best.options["formula"], best.expected_rmse)]:
        errors = lw.fit(table, formula).predict(new) - new["y"].to_numpy()
        assert errors.std() == pytest.approx(promised, rel=0.07)


@pytest.mark.parametrize("rows", [90, 150])
def test_a_crowded_model_is_offered_a_penalty(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 80))
    table = pl.from_numpy(X).with_columns(y=0.2 * X.sum(axis=1) + 2 * rng.normal(size=rows))
    assert {"ridge": "auto"} in follow(table, 0.05, target="y")


def test_a_line_gets_no_advice_even_when_its_errors_fan_out():
    for seed in range(5):
        table = planted("line", seed=seed)
        table = table.with_columns(y=60 + 5 * pl.col("b") + pl.col("a").log() * (pl.col("b") + 4))
        model = lw.fit(table, "y ~ b + year")
        assert model.results.checks["unequal_variance"].status == "warning"
        assert not model.advice
        assert "logarithm" not in f"{model} {model.warnings} {lw.diagnose(model)}"


def test_a_product_that_the_model_has_is_not_asked_for():
    table = planted("bend in a level")
    model = lw.fit(table, "y ~ a + b * shop")
    assert set(model.results.checks["interaction"].terms) != {"shop=elm", "b:shop=elm"}
    best = follow(table, formula=model.formula, test_size=0.2)[0]
    assert best == {"formula": f"{model.formula} + I(b^2) + I(b^2):shop"}


def test_no_power_of_a_redundant_term():
    table = planted("square").with_columns(twice=2 * pl.col("b"))
    model = lw.fit(table, target="y")
    assert model.results.checks["curvature"].status == "warning"
    assert not model.advice
    X, y = table.select("a", "b", "twice"), table["y"]
    assert not lw.diagnose(lw.LinearRegression().fit(X, y), X, y).advice


def test_no_logarithm_of_a_column_with_a_zero_outside_the_sample():
    table = planted("log", 40_000)
    table[12_345, "a"] = 0.0
    assert all("log" not in advice.options for advice in lw.fit(table, target="y").advice)


def test_a_curve_that_fails_in_the_future_is_not_offered():
    day = np.arange(600)
    noise = np.random.default_rng(0).normal(size=600)
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(each)) for each in day]
    table = pl.DataFrame({"day": dates, "y": 4 * np.sin(day / 60) + noise})
    assert follow(table, target="y", split="random")
    assert not follow(table, target="y")


def test_it_is_shown_and_kept(tmp_path):
    model = lw.fit(table := planted("slopes"), target="y")
    model.save(tmp_path / "model.json")
    best = model.advice[0]
    for copy in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.advice == model.advice
        assert str(best) in " ".join(str(copy).split())
        assert copy.to_dict()["advice"][0]["action"] == "Use interact='b:shop'"
    assert str(best) in lw.diagnose(model, table)["interaction"].advice
    assert not lw.diagnose(model, planted("slopes", seed=1)).advice
    assert "Use <code>interact=&#39;b:shop&#39;</code>" in model.report().html
    assert not model.update(planted("slopes", seed=1)).advice


def test_the_command_line_can_type_it(tmp_path):
    planted("cells").write_csv(path := tmp_path / "shops.csv")
    command = ["fit", str(path), "--target", "y", "--interact", "a:b"]
    text = " ".join(CliRunner().invoke(app, command).stdout.split())
    typed, promised = text.split("- Use ")[1].split(": expect an RMSE of about ")
    assert typed == "--interact a:b --interact 'shop:open late'"
    followed = CliRunner().invoke(app, [*command, *shlex.split(typed)]).stdout
    assert promised.split(",")[0] in followed.split("Held out")[1]


def test_an_estimator_gets_advice_that_was_tried():
    table = planted("log")
    X, y = table.select("a", "b"), table["y"]
    best = lw.diagnose(lw.LinearRegression().fit(X, y), X, y).advice[0]
    assert best.action == "Add the logarithm of a as a feature"
    assert best.expected_rmse == pytest.approx(1, rel=0.1)
    assert not lw.diagnose(lw.Lasso(alpha=0.1).fit(X, y), X, y).advice
