"""A searched equation is an ordinary model, and an honest one."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app


def sales(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.lognormal(4, 0.5, rows).round(1), rng.uniform(-5, 80, rows).round(1)
    town = rng.choice(["Bay", "Old Hill", 'The "Oaks"', None], rows, p=[0.2, 0.4, 0.3, 0.1])
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1200, rows), "D")
    y = area * np.where(town == "Bay", 3, 1) + 4 * np.maximum(age - 40, 0) + 40 * pd.isna(town)
    y += 30 * (day.day_of_week > 4) + 0.2 * np.maximum((day - pd.Timestamp("2021-06-01")).days, 0)
    table = pd.DataFrame({"floor area": area, "age": age, "town": town, "day": day})
    for name in ("floor area", "age", "day"):
        table.loc[rng.random(rows) < 0.03, name] = None
    return table.assign(y=(y + rng.normal(100, 5, rows)).round(2))


def auto(table, **options):
    return lw.fit(table, target="y", auto=True, **options)


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize("options", [{}, {"log": "y"}, {"drop": "day", "poly": {"age": 2}}])
def test_the_formula_and_the_printed_penalty_refit_it(is_file, options, tmp_path):
    table = sales()
    if is_file:
        sales().to_csv(table := tmp_path / "sales.csv", index=False, na_rep="NA")
    model = auto(table, **options)
    printed = float(re.search(r"alpha ([^ ]+),", repr(model))[1].replace(",", ""))
    again = lw.fit(table, model.formula, ridge=printed)
    assert again.coefficients == pytest.approx(model.coefficients, rel=1e-7)
    assert again.predict(table) == pytest.approx(model.predict(table), rel=1e-9)


def test_it_saves_and_updates_with_its_terms_fixed_and_no_p_values(tmp_path):
    model = auto(sales(), ridge=0)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert repr(loaded) == repr(model)
    page = model.report().html
    assert all(step.what in page for step in model.results.search.steps)
    assert "the same rows chose the terms" in page
    updated = loaded.update(sales(seed=1))
    assert updated.results.rows.used == 1800
    for each in (model, loaded, updated):
        assert (each.formula, each.results.search) == (model.formula, model.results.search)
        assert each.to_dict()["inference"] is None
        assert "std err" not in repr(each)
        with pytest.raises(ValueError, match="chosen by looking"):
            each.predict_interval(sales(), method="classical")


def test_the_steps_lead_from_the_plain_model_to_the_held_out_score():
    model = auto(sales(), drop="day")
    search = model.results.search
    assert search.held_out == model.results.test.rows
    assert search.mean_rmse == pytest.approx(model.results.test.baseline_rmse)
    assert [s.before for s in search.steps] == [
        search.plain_rmse,
        *(s.after for s in search.steps[:-1]),
    ]
    assert search.steps[-1].after == pytest.approx(model.results.test.rmse, rel=0.01)


def test_the_latest_rows_have_no_say():
    table = sales()
    late = table.day > table.day.quantile(0.85)
    changed = table.assign(y=table.y + late * 500 * np.cos(table.age.fillna(0) / 20) ** 2)
    model, other = auto(table), auto(changed)
    assert other.formula == model.formula
    assert other.to_dict()["method"] == model.to_dict()["method"]
    assert other.results.test.rmse > 5 * model.results.test.rmse


@pytest.mark.parametrize("options", [{"drop": "day"}, {"drop": "day", "log": "y"}, {"log": "y"}])
def test_no_value_of_a_held_out_row_reaches_the_equation(options):
    table = sales()
    is_held = table.day > table.day.quantile(0.85)
    if "drop" in options:
        is_held, options = table.index >= 750, options | {"split": "last"}
    changed = table.copy()
    changed.loc[is_held, ["floor area", "age", "y"]] *= [-30, 50, 7]
    changed.loc[is_held, "day"] += pd.Timedelta(days=900)
    model, other = auto(table, **options), auto(changed, **options)
    assert other.formula == model.formula
    assert other.to_dict()["method"] == model.to_dict()["method"]
    assert other.results.rows.used == 900
    assert other.results.search.steps[-1].after == pytest.approx(other.results.test.rmse, rel=0.02)


@pytest.mark.parametrize("is_date", [False, True])
def test_what_drifts_with_time_runs_on_past_the_searched_rows(is_date):
    rng, time = np.random.default_rng(0), np.arange(1100)
    x = np.datetime64("2020-01-01") + time if is_date else time + rng.normal(0, 5, 1100)
    table = pd.DataFrame({"x": x, "y": np.exp(time / 300 + rng.normal(0, 0.02, 1100))})
    model = auto(table[:1000], log="y", split="last")
    assert model.results.test.r2 > 0.9
    assert model.predict(table[1000:]) == pytest.approx(table.y[1000:], rel=0.1)


def test_a_date_orders_the_rows_even_if_no_term_needs_it(tmp_path):
    table = sales().dropna()
    table["y"] = table.age + np.random.default_rng(1).normal(size=len(table))
    model = auto(table, cv=3)
    assert "day" not in model.formula
    assert model.results.test.rows == lw.fit(table, target="y").results.test.rows
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").predict(table.drop(columns="day")).shape == (
        len(table),
    )


def test_each_fold_has_its_own_search():
    """Columns that were chosen with a fold's help would seem to predict this noise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 80))).add_prefix("x")
    table["y"] = table.x0 + rng.normal(size=150)
    model = auto(table, cv=3, test_size=0)
    assert len(model.results.cv.folds) == 3
    assert model.results.cv.overall.rows == 150
    assert model.results.cv.overall.rmse >= (table.y - table.x0).std()

    folds = lw.cross_validate(auto(sales()), sales(), cv=3, return_estimator=True)["estimator"]
    assert folds[0].formula == auto(sales()[300:]).formula != folds[1].formula


def test_every_door_gives_the_same_equation(tmp_path):
    table = sales()
    table.to_csv(path := tmp_path / "sales.csv", index=False)
    table.to_parquet(tmp_path / "sales.parquet")
    output = CliRunner().invoke(app, ["fit", str(path), "--target", "y", "--auto", "--json"])
    estimator = lw.TableRegressor(auto=True, test_size=0.2).fit(table.drop(columns="y"), table.y)
    assert {
        auto(pl.from_pandas(table)).formula,
        auto(tmp_path / "sales.parquet").formula,
        json.loads(output.stdout)["formula"],
        estimator.model_.formula,
    } == {auto(table).formula}


@pytest.mark.parametrize(
    ("spellings", "others"),
    [(["Bay", "bay", "BAY "], ["Hill", "Oaks"]), (["Yes", "yes"], ["no"]), (["V"], ["u", "v"])],
)
def test_a_product_has_every_spelling_of_its_level_and_no_other(spellings, others, tmp_path):
    rng = np.random.default_rng(0)
    x, is_steep = rng.uniform(1, 10, 900), rng.random(900) < 0.4
    town = np.where(is_steep, rng.choice(spellings, 900), rng.choice(others, 900))
    y = 4 * x * is_steep + rng.normal(0, 0.3, 900)
    pd.DataFrame({"x": x, "town": town, "y": y}).to_csv(path := tmp_path / "t.csv", index=False)
    model = auto(path)
    assert model.results.test.rmse < 0.35
    again = lw.fit(path, model.formula, ridge=model.to_dict()["method"]["alpha"])
    assert again.predict(path) == pytest.approx(model.predict(path))


@pytest.mark.filterwarnings("error")
def test_a_clipped_timestamp_is_a_stretch_only_outside_its_range():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(1, 10, (2, 500))
    table = {"t": (1.7e18 + x * 1e9).astype(np.int64), "z": z, "y": x * z + rng.normal(size=500)}
    model = auto(table)
    assert "clip(t" in model.formula
    model.predict(table)
    with pytest.warns(UserWarning, match="'t' is well outside"):
        model.predict(table | {"t": table["t"] + 10**11})


@pytest.mark.filterwarnings("error")
def test_a_long_tail_that_was_learned_is_no_stretch():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 1000)
    table = {"x": x, "y": np.exp(np.minimum(x, 3) + rng.normal(0, 0.1, 1000))}
    model = auto(table, log="y")
    model.predict(table)
    with pytest.warns(UserWarning, match="'x' is well outside"):
        model.predict({"x": [10 * x.max()]})


def test_the_steps_average_a_new_level_as_the_fit_does():
    rng = np.random.default_rng(0)
    town = np.append(rng.choice(3, 400, p=[0.5, 0.25, 0.25]), [3] * 100)
    x = rng.uniform(0, 10, 500)
    y = np.array([0, 20, 30, 12])[town] + np.abs(x - 5) + rng.normal(0, 0.3, 500)
    model = auto({"town": np.array([*"abcd"])[town], "x": x, "y": y}, split="last")
    assert model.results.search.steps[-1].after == pytest.approx(model.results.test.rmse, rel=0.02)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_column_that_gives_the_target_away_is_pointed_out(gaps):
    table = sales()
    assert not any("gives the target" in warning for warning in auto(table).warnings)
    table["tax"] = (table.y**3 / 1e4).round().mask(np.random.default_rng(1).random(900) < gaps)
    assert any("'tax'" in w and "gives the target" in w for w in auto(table).warnings)


def test_the_users_choices_stay():
    table = sales().assign(idle=np.arange(900) % 7, spare=np.cos(np.arange(900.0)))
    model = auto(table, categories="idle", interact="spare:town", drop="age", ridge=2.5)
    assert {"idle=3", "spare", "spare:town=Bay"} <= model.coefficients.keys()
    assert "age" not in model.formula
    assert repr(model).startswith("Ridge (alpha 2.5)")
    assert "floor area" not in auto(table, features=["age", "town"]).formula
    assert repr(auto(table, lasso="auto")).startswith("Lasso")
    assert "fill(" not in auto(table, missing="drop").formula.replace('"fill"', "")


def test_weights_decide_which_rows_matter():
    rng = np.random.default_rng(0)
    x, matters = rng.uniform(0, 10, 2000), np.arange(2000) % 2 == 0
    y = np.maximum(x - np.where(matters, 3, 7), 0) + rng.normal(0, 0.1, 2000)
    model = auto({"x": x, "y": y, "w": np.where(matters, 1e4, 1)}, weight="w")
    assert model.predict({"x": [2, 5, 9]}) == pytest.approx([0, 2, 6], abs=0.05)


def test_a_long_table_is_searched_on_a_sample_and_fitted_whole():
    rng, told = np.random.default_rng(0), set()
    x = rng.uniform(1, 100, 60_000)
    y = np.log(x) + rng.normal(0, 0.1, 60_000)
    x[-1] = np.nan
    model = auto({"x": x, "y": y}, progress=lambda what, *_: told.add(what))
    assert model.results.search.rows < 25_000
    assert model.results.rows.used == 60_000
    assert model.results.test.rmse < 0.105
    assert {"Sampling", "Searching", "Fitting"} <= told


def test_codes_that_became_a_category_are_not_called_quantities():
    rng = np.random.default_rng(0)
    zone = rng.integers(1, 9, 600)
    table = {
        "zone": zone,
        "y": np.array([0, 9, 1, 7, -4, 8, 0, 6, -3])[zone] + rng.normal(size=600),
    }
    assert "may be codes" in repr(lw.fit(table, target="y"))
    assert "C(zone" in (model := auto(table)).formula
    assert "codes" not in repr(model)


def test_refusals():
    with pytest.raises(ValueError, match="takes True or False, not 'no'"):
        lw.fit(sales(), target="y", auto="no")
    with pytest.raises(ValueError, match="takes no auto=True"):
        lw.fit(sales(), "y ~ age", auto=True)
    with pytest.raises(ValueError, match="3 rows to search"):
        auto({"x": [1, 5, 2], "y": [1, 2, 3]})
