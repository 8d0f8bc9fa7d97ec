"""What the search finds, and what it leaves alone."""

import warnings

import numpy as np
import pandas as pd
import pytest

import leastwise as lw


def normal_table(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns)), columns=[f"x{i}" for i in range(columns)])


def auto(table, **options):
    return lw.fit(table, target="y", auto=True, **options)


def steps(model):
    return [step["what"] for step in model.to_dict()["search"]["steps"]]


def test_a_constant_is_left_out_even_where_nothing_is_pruned():
    rng = np.random.default_rng(4)
    table = normal_table(rng, 12, 3)
    model = auto(table.assign(k=3.1, y=table.sum(axis=1) + rng.normal(size=12)))
    assert model.formula == "y ~ x0 + x1 + x2"


def test_a_column_that_is_constant_only_once_clipped():
    (x, _, noise), rows = np.random.default_rng(40).normal(size=(3, 40)), np.arange(40)
    k = np.where(rows == 2, 1e9, 1 + 1e-15 * rows)
    model = auto({"x": x, "k": k, "y": np.exp(1 + x + noise / 5)})
    assert steps(model) == ["the logarithm of y is fitted", "no plain term for k"]


def test_gaps_that_only_held_out_rows_have_are_no_term():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    model = auto({"x": x, "k": [2.0] * 36 + [np.nan] * 4, "y": x + noise / 5}, split="last")
    assert (model.formula, steps(model)) == ("y ~ x", [])


@pytest.mark.usefixtures("uncompiled")
def test_a_small_search_needs_no_numba():
    table = normal_table(np.random.default_rng(0), 300, 3)
    assert "hinge(" in auto(table.assign(y=table.x0.abs() + table.x1)).formula


@pytest.mark.parametrize(("rows", "slope"), [(200, 0), (200, 1), (1500, 0), (1500, 1)])
def test_linear_data_and_noise_get_no_curve_or_product(rows, slope):
    plain = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table = normal_table(rng, rows, 6)
        table["y"] = 30 + slope * (table @ rng.normal(size=6)) + rng.normal(size=rows)
        table["count"], table["town"] = rng.integers(0, 9, rows), rng.choice([*"abc"], rows)
        model = auto(table)
        is_plain = not any("(" in name or ":" in name for name in model.coefficients)
        plain += is_plain and model.formula.startswith("y ~")
    assert plain >= 19


def test_a_hinge_is_found_at_its_knot():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"bmi": rng.uniform(15, 50, 1000), "idle": rng.normal(size=1000)})
    table["y"] = 3 * np.maximum(table.bmi - 30, 0) + rng.normal(size=1000)
    model = auto(table)
    assert model.formula == "y ~ hinge(bmi, 30)"
    assert steps(model)[0] == "bmi bends at 30"
    assert "The search left out idle." in model.notes


def test_a_hinge_is_found_within_one_level():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"bmi": rng.uniform(15, 50, 2000), "smoker": rng.choice(["no", "yes"], 2000)}
    )
    table["y"] = np.maximum(table.bmi - 30, 0) * (table.smoker == "yes") + rng.normal(size=2000)
    assert steps(auto(table))[0] == "bmi bends at 30 where smoker is yes"


def test_a_product_is_found_whose_factors_say_nothing_alone():
    rng = np.random.default_rng(2)
    table = normal_table(rng, 1500, 40)
    table["y"] = table.x7 * table.x31 + table.x0 + rng.normal(size=1500)
    model = auto(table)
    assert steps(model)[0] == "the effect of x7 depends on x31"
    assert model.results.test.rmse < 1.1


def test_seasons_are_found():
    rng = np.random.default_rng(3)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 26_000, 5000), "h")
    y = 3 * np.sin(when.month / 2) + 2 * (when.day_of_week > 4) + rng.normal(size=24)[when.hour]
    model = auto(pd.DataFrame({"when": when, "y": y + rng.normal(0, 0.5, 5000)}))
    assert all(f"{part}(when)" in model.formula for part in ("month", "weekday", "hour"))
    assert model.results.split == "last"
    assert model.results.test.rmse < 0.55


def test_codes_become_a_category():
    rng = np.random.default_rng(4)
    place = rng.integers(0, 40, 2000)
    y = rng.normal(0, 2, 40)[place] + rng.normal(size=2000)
    model = auto({"area": 9000 + 7 * place, "y": y})
    assert steps(model)[0] == "area is a category"
    assert model.results.test.rmse < 1.1


def test_the_target_is_logged_where_that_predicts_it_better():
    rng = np.random.default_rng(5)
    table = normal_table(rng, 600, 6)
    table["y"] = np.exp(0.4 * table.sum(axis=1) + rng.normal(0, 0.1, 600))
    model = auto(table)
    assert model.formula.startswith("log(y) ~")
    assert "the logarithm of y is fitted" in steps(model)


def test_there_are_at_most_100_terms():
    rng = np.random.default_rng(6)
    table = normal_table(rng, 1000, 130)
    table["y"] = table.sum(axis=1) + rng.normal(size=1000)
    model = auto(table)
    assert len(model.coefficients) == 100
    assert any("100 terms" in warning for warning in model.warnings)


@pytest.mark.parametrize("is_multiplicative", [False, True])
def test_far_predictions_grow_no_faster_than_a_line(is_multiplicative):
    rng = np.random.default_rng(7)
    table = normal_table(rng, 800, 3)
    y = table.x0 * table.x1 + table.x2**2 + table.x0 + rng.normal(0, 0.1, 800)
    model = auto(table.assign(y=np.exp(y / 4) if is_multiplicative else y))
    for sign in (1, -1):
        far = sign * np.array([100.0, 200, 300])
        with pytest.warns(UserWarning, match="well outside"):
            first, second, third = model.predict({"x0": far, "x1": far, "x2": far})
        assert third - second == pytest.approx(second - first, abs=1e-9)


@pytest.mark.parametrize(
    "table",
    [
        {"x": [1.0, 2, 4, 8, 9, 3], "y": [2.0, 4, 8, 16, 18, 6]},
        {"x": np.arange(50) ** 0.5, "y": np.ones(50)},
        {"x": np.ones(50), "y": np.arange(50.0)},
        {"x": ["a", "b"] * 25, "y": np.arange(50.0) % 7},
        {"x": [1.5, None] * 25, "z": np.arange(50) ** 0.5, "y": np.arange(50.0)},
        {**{f"x{i}": np.cos(i * np.arange(20.0)) for i in range(1, 330)}, "y": np.arange(20.0)},
    ],
)
def test_odd_tables_are_fitted(table):
    model = auto(table)
    assert np.isfinite(model.predict(table)).all()
    assert "The plain model" in repr(model)


def loss_to_ridge(table, rows):
    """The search's RMSE on the later rows, as a share of the plain model's."""
    seen, unseen = table[:rows], table[rows:]
    models = auto(seen), lw.fit(seen, target="y", ridge="auto")
    with warnings.catch_warnings(action="ignore"):  # of values beyond the few that were seen
        ours, ridge = (np.mean((model.predict(unseen) - unseen.y) ** 2) for model in models)
    return (ours / ridge) ** 0.5


def test_a_sum_with_skewed_noise_keeps_its_own_units():
    logged = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = normal_table(rng, 600, 4)
        table["y"] = 20 + table.sum(axis=1) * (seed % 2) + rng.lognormal(size=600)
        logged += auto(table).formula.startswith("log(y)")
    assert logged <= 1


@pytest.mark.parametrize("side", [1, -1])
def test_a_lone_hinge_comes_without_its_line(side):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.uniform(15, 50, 1000)
        model = auto({"x": x, "y": np.maximum(side * (x - 30), 0) + rng.normal(size=1000)})
        assert ("hinge(x, 30)" if side > 0 else "hinge(30, x)") in model.coefficients
        assert "x" not in model.coefficients


def correlated_table(seed, rows, columns, noise):
    rng = np.random.default_rng(seed)
    table = normal_table(rng, rows, columns) + rng.normal(size=(rows, 1))
    signal = table @ rng.normal(size=columns)
    return table.assign(y=signal / signal.std() + rng.normal(0, noise, rows))


def test_luck_neither_adds_nor_prunes_terms_on_few_rows():
    losses = [loss_to_ridge(correlated_table(seed, 2000, 12, 1), 80) for seed in range(30)]
    assert np.mean(losses) < 1.01
    assert max(losses) < 1.1


@pytest.mark.parametrize(("columns", "most"), [(90, 1.03), (150, 1.12)])
def test_more_columns_than_rows_stay_near_the_ridge(columns, most):
    losses = [loss_to_ridge(correlated_table(seed, 1000, columns, 0.3), 60) for seed in range(5)]
    assert np.mean(losses) < most


@pytest.mark.parametrize("rows", [150, 300])
def test_a_curve_is_found_where_no_line_explains_anything(rows):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = normal_table(rng, 2300, 5)
        assert loss_to_ridge(table.assign(y=table.x0**2 + rng.normal(size=2300)), rows) < 0.75
