import math
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import gmean

import leastwise as lw

ROWS = 90


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(3)
    a, g, h = rng.normal(5, 1, ROWS), rng.choice([*"pqr"], ROWS), rng.choice([*"uv"], ROWS)
    b, firm = a + rng.normal(2000, 2, ROWS) + (g == "p"), rng.integers(6, size=ROWS)
    y = 20 + a * (b - 2000) / 9 + 2 * (g == "q") * a + (h == "u") + firm + rng.normal(size=ROWS)
    gappy = np.where(rng.random(ROWS) < 0.2, np.nan, a + rng.normal(size=ROWS))
    columns = {"a": a, "b": b, "g": g, "h": h, "gappy": gappy, "firm": firm, "size": firm**2.0}
    return pl.DataFrame(columns | {"w": rng.uniform(1, 3, ROWS), "y": y})


def shapley(model, table, row, names, weights=None):
    """By the definition, from predictions for the training rows with some of this row's values."""

    def worth(chosen):
        mixed = table.with_columns(pl.lit(row[n], table[n].dtype).alias(n) for n in chosen)
        return np.average(model.predict(mixed), weights=weights)

    values, found = {}, dict.fromkeys(names, 0.0)
    for order in permutations(names):
        for i, name in enumerate(order):
            for chosen in {frozenset(order[:i]), frozenset(order[: i + 1])} - values.keys():
                values[chosen] = worth(chosen)
            gain = values[frozenset(order[: i + 1])] - values[frozenset(order[:i])]
            found[name] += gain / math.factorial(len(names))
    return {"average": worth(())} | found


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ a * b * g"},
        {"formula": "y ~ g * h + poly(a, 2) * g + a:log(a)", "weight": "w"},
        {"formula": "y ~ a * b + g", "ridge": 3.0},
        {"formula": "y ~ bs(a, df=4) + g + g:b - 1"},
        {"formula": "y ~ a * g | firm"},
        {"target": "y", "features": ["gappy", "g", "a"], "interact": [("gappy", "g")]},
    ],
    ids=str,
)
def test_contributions_are_shapley_values(table, options):
    model = lw.fit(table, **options)
    explained = model.explain(table)
    np.testing.assert_allclose(explained.sum_horizontal(), model.predict(table), rtol=1e-12)
    at = table["gappy"].is_nan().arg_max()
    weights = table["w"] if "weight" in options else None
    expected = shapley(model, table, table.row(at, named=True), explained.columns[1:], weights)
    assert explained.row(at, named=True) == pytest.approx(expected, abs=1e-8)


def test_a_logged_target_adds_up_in_its_own_units(table):
    model = lw.fit(table, "log(y) ~ a + g + I(b / w)")
    explained = model.explain(table)
    np.testing.assert_allclose(explained.sum_horizontal(), model.predict(table), rtol=1e-13)
    assert explained["average"][0] == pytest.approx(np.exp(table["y"].log().mean()))
    in_logs = lw.fit(table.with_columns(pl.col("y").log()), "y ~ a + g + I(b / w)").explain(table)
    np.testing.assert_allclose(explained["a"] / explained["g"], in_logs["a"] / in_logs["g"])
    assert explained["b"].equals(explained["w"])


@pytest.mark.parametrize("formula", ["y ~ a * g * h", "y ~ a + g + size | firm"])
def test_unknown_rows(table, formula):
    model = lw.fit(table, formula)
    new = table[:3].with_columns(
        g=pl.Series(["p", "new", "q"]), a=pl.Series([5, 5, None]), firm=pl.Series([1, 99, 2])
    )
    with pytest.warns(UserWarning, match="No prediction"):
        assert model.explain(new).null_count().row(0) == (2,) * model.explain(table).width
    with pytest.warns(UserWarning, match="Averages stand in"):
        explained, predicted = model.explain(new, "average"), model.predict(new, "average")
    np.testing.assert_allclose(explained.sum_horizontal(), predicted, rtol=1e-12)
    with pytest.raises(ValueError, match="No prediction"):
        model.explain(new, "error")


def test_the_frame_is_like_the_table(table, tmp_path):
    frame = table.rename({"a": "average"}).to_pandas().set_index(np.arange(ROWS)[::-1])
    lw.fit(frame, "y ~ average + g").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    explained = model.explain(frame)
    assert explained.columns.tolist() == ["average (2)", "average", "g"]
    pd.testing.assert_index_equal(explained.index, frame.index)
    np.testing.assert_allclose(explained.mean(), [frame["y"].mean(), 0, 0], atol=1e-12)
    assert model.explain(frame[:0]).shape == (0, 3)


@pytest.mark.parametrize("options", [{"solver": "sgd"}, {"loss": "huber"}, {"auto": True}], ids=str)
def test_every_kind_of_model_adds_up(table, options):
    model = lw.fit(table, target="y", **options)
    explained, predicted = model.explain(table), model.predict(table)
    np.testing.assert_allclose(explained.sum_horizontal(), predicted, rtol=1e-12)
    mean = gmean(predicted) if model.formula.startswith("log(") else predicted.mean()
    assert explained["average"][0] == pytest.approx(mean)
